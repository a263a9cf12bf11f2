"""Q, R and E[x xᵀ], read off the densities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats, Integers
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.fokker_planck.stencils import ONE, PHI, X_PHI, X_SQUARED, X
from meanfield_pde.model.priors import Prior


class Moments(NamedTuple):
    Q: Floats  # (k, p)
    R: Floats  # (k, k)
    second: Floats  # (k, k)
    by_atom: Floats  # (atom, k, 1 + 2k), as `atom_moments` gives them

    @classmethod
    def pool(cls, prior: Prior, by_atom: Sequence[Floats]) -> "Moments":
        table = np.array(by_atom)
        k = table.shape[1]
        pooled = table.transpose(1, 2, 0) @ prior.weights
        Q = (table[:, :, 0].T * prior.weights) @ prior.atoms
        return cls(Q, pooled[:, 1 : k + 1], pooled[:, k + 1 :], table)

    def mean_and_spread(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of x given the atom, both (atom, k)."""
        mean = self.by_atom[:, :, 0].copy()
        squares = self.by_atom[:, :, len(self.Q) + 1 :].diagonal(axis1=1, axis2=2)
        return mean, np.sqrt(abs(squares - mean**2))


@kernel
def atom_moments(shape: Integers, integrals: Floats, masses: Floats) -> Floats:
    """E[x], E[x φ(x)ᵀ] and E[x xᵀ] given the atom, side by side in a (k, 1 + 2k) array."""
    k, functions = integrals.shape[:2]
    table = masses
    for axis in range(k - 1, -1, -1):
        # Integrate out the last axis; the choice of function becomes the new first axis.
        lines = table.reshape(len(table) // shape[axis], shape[axis])
        table = np.empty(functions * len(lines))
        for line in range(len(lines)):
            one = x = phi = x_phi = x_squared = 0.0
            for cell in range(shape[axis]):
                mass = lines[line, cell]
                one += mass
                x += mass * integrals[axis, X, cell]
                phi += mass * integrals[axis, PHI, cell]
                x_phi += mass * integrals[axis, X_PHI, cell]
                x_squared += mass * integrals[axis, X_SQUARED, cell]
            table[ONE * len(lines) + line] = one
            table[X * len(lines) + line] = x
            table[PHI * len(lines) + line] = phi
            table[X_PHI * len(lines) + line] = x_phi
            table[X_SQUARED * len(lines) + line] = x_squared
    out, stride_i = np.empty((k, 1 + 2 * k)), len(table)
    for i in range(k):
        stride_i, stride_j = stride_i // functions, len(table)
        out[i, 0] = table[X * stride_i]
        for j in range(k):
            stride_j //= functions
            out[i, 1 + j] = table[X_PHI * stride_i if i == j else X * stride_i + PHI * stride_j]
            out[i, 1 + k + j] = table[X_SQUARED * stride_i if i == j else X * (stride_i + stride_j)]
    return out
