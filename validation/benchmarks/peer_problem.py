"""`sparse-l1` as the peers solve it: on N × N cells of [−L, L]², with N a multiple of 100."""

import numpy as np
from scipy.special import ndtr

from validation.reference.solution import Array, Solution

U = np.array([[2**0.5, 0.0], [0.0, 0.3**-0.5], [0.0, 0.0]])
W = np.array([0.5, 0.3, 0.2])
K4, K6 = np.array([-2.0, -1.2]), np.array([16.0, 48 / 7])
TAU, STRENGTH, OVERLAP, L, TIMES = 0.01, 0.1, 0.6, 5.0, (100.0, 200.0)


def coefficients(Q: Array, R: Array) -> tuple[Array, Array, Array]:
    """A, B and D of ∂P/∂t = −∇·[(A x + B u − τ φ) P − D ∇P]."""
    Q3 = Q * Q * Q
    B = -TAU * K4 * Q3
    C = (K6 * Q3) @ Q3.T + 3 * ((K4 * Q3) @ Q.T + (K4 * Q) @ Q3.T)
    for i in range(2):
        C[i, i] = 15 + np.sum(15 * K4 * Q[i] * Q3[i] + K6 * Q3[i] * Q3[i])
    D = TAU**2 / 2 * C
    M = TAU * R - D - Q @ B.T
    return np.array([[M[0, 0], 0.0], [M[0, 1] + M[1, 0], M[1, 1]]]), B, D


def start_masses(cells: int) -> Array:
    """(atom, x1, x2)."""
    z = (np.linspace(-L, L, cells + 1) - OVERLAP * U[..., None]) / np.sqrt(1 - OVERLAP**2)
    mass = np.diff(ndtr(z))
    mass /= mass.sum(-1, keepdims=True)
    return mass[:, 0, :, None] * mass[:, 1, None, :]


def density_error(masses: Array) -> float:
    """The weighted L1 distance of the masses (time, atom, x1, x2) from the reference."""
    per_bin = masses.shape[-1] // 100
    binned = masses.reshape(2, 3, 100, per_bin, 100, per_bin).sum((3, 5))
    return float((abs(binned - Solution.stored("sparse-l1").mass).sum((2, 3)) @ W).max())
