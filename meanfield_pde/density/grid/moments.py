"""Q, R and E[x xᵀ], read off the densities."""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.stencils import ONE, PHI, X_PHI, X_SQUARED, X
from meanfield_pde.equations.protocol import Equation, Moments


def pooled(equation: Equation, by_atom: Floats) -> Moments:
    """The moments over all atoms, from each one's `atom_moments`."""
    k, p = by_atom.shape[1], equation.atoms.shape[1]
    table = _pool(by_atom, equation.atoms, equation.weights)
    return Moments(table[:, :p], table[:, p : p + k], table[:, p + k :])


@kernel
def _pool(by_atom: Floats, atoms: Floats, weights: Floats) -> Floats:
    """Q, R and E[x xᵀ] side by side, (k, p + 2k)."""
    k, p = by_atom.shape[1], atoms.shape[1]
    out = np.zeros((k, p + 2 * k))
    for a in range(len(weights)):
        for i in range(k):
            for m in range(p):
                out[i, m] += weights[a] * by_atom[a, i, 0] * atoms[a, m]
            for j in range(2 * k):
                out[i, p + j] += weights[a] * by_atom[a, i, 1 + j]
    return out


@kernel
def atom_moments(shape: Integers, integrals: Floats, masses: Floats) -> Floats:
    """E[x], E[x φ(x)ᵀ] and E[x xᵀ] given the atom, side by side in a (k, 1 + 2k) array.

    `shape` and `integrals` are those of the atom's `Grid`, and `masses` is flat.
    """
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
