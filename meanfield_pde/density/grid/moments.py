"""Q, R and E[x xᵀ], read off the densities."""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import TILE, read, write, zero
from meanfield_pde.algorithms.equation import Equation, Moments
from meanfield_pde.density.grid.stencils import ONE, PHI, X_PHI, X_SQUARED, X

_FUNCTIONS = 5


def pooled(equation: Equation, by_atom: Floats) -> Moments:
    """Return the moments over all atoms, from each one's `atom_moments`."""
    k, p = by_atom.shape[1], equation.atoms.shape[1]
    moments = Moments(np.zeros((k, p)), np.zeros((k, k)), np.zeros((k, k)))
    _pool(by_atom, equation.atoms, equation.weights, *moments)
    return moments


@lean_kernel
def _pool(by_atom: Floats, u: Floats, w: Floats, Q: Floats, R: Floats, second: Floats) -> None:
    for a in range(len(w)):
        for i in range(len(Q)):
            for m in range(Q.shape[1]):
                Q[i, m] += w[a] * by_atom[a, i, 0] * u[a, m]
            for j in range(len(Q)):
                R[i, j] += w[a] * by_atom[a, i, 1 + j]
                second[i, j] += w[a] * by_atom[a, i, 1 + len(Q) + j]


def atom_moments(shape: Integers, integrals: Floats, masses: Floats) -> Floats:
    """Return E[x], E[x φ(x)ᵀ] and E[x xᵀ] given the atom, side by side in a (k, 1 + 2k) array.

    `shape` and `integrals` are those of the atom's `Grid`, and `masses` is flat.
    """
    out = np.empty((len(shape), 1 + 2 * len(shape)))
    fill_moments(shape, integrals, masses, np.empty(2 * len(masses)), out)
    return out


@lean_kernel
def fill_moments(
    shape: Integers, integrals: Floats, masses: Floats, scratch: Floats, out: Floats
) -> None:
    """Fill `out` with the `atom_moments`. `scratch`, twice as long as `masses`, is overwritten."""
    k, table, outer, inner = len(shape), masses, 1, len(masses)
    for axis in range(k):  # its cells give way to the five functions
        n, inner = shape[axis], inner // shape[axis]
        sums = scratch[(axis % 2) * len(masses) :][: outer * _FUNCTIONS * inner]
        for o in range(outer):
            # The last tile spills into the next function's row, so it goes first.
            for i in range(inner - 1 - (inner - 1) % TILE, -1, -TILE):
                one, x, phi, x_phi, x_squared = zero(), zero(), zero(), zero(), zero()
                for cell in range(n):
                    mass = read(table, (o * n + cell) * inner + i)
                    one += mass
                    x += mass * integrals[axis, X, cell]
                    phi += mass * integrals[axis, PHI, cell]
                    x_phi += mass * integrals[axis, X_PHI, cell]
                    x_squared += mass * integrals[axis, X_SQUARED, cell]
                start = o * _FUNCTIONS * inner + i
                write(sums, start + ONE * inner, one)
                write(sums, start + X * inner, x)
                write(sums, start + PHI * inner, phi)
                write(sums, start + X_PHI * inner, x_phi)
                write(sums, start + X_SQUARED * inner, x_squared)
        table, outer = sums, outer * _FUNCTIONS
    stride_i = outer
    for i in range(k):
        stride_i, stride_j = stride_i // _FUNCTIONS, outer
        out[i, 0] = table[X * stride_i]
        for j in range(k):
            stride_j //= _FUNCTIONS
            out[i, 1 + j] = table[X_PHI * stride_i if i == j else X * stride_i + PHI * stride_j]
            out[i, 1 + k + j] = table[X_SQUARED * stride_i if i == j else X * (stride_i + stride_j)]
