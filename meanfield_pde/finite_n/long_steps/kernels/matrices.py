"""Work on the small matrices, for each run in turn."""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.algorithms.fokker_planck import assemble_coefficients
from meanfield_pde.algorithms.scores.polynomial import cube_moments, linear_moments, square_moments

_ROUNDING = 1e-12


@kernel
def cholesky(M: Floats, scale: float) -> tuple[Floats, Floats]:
    """L with L Lᵀ = M for each semidefinite M, and L⁻¹.

    A pivot that is lost in rounding, against M's diagonal or the `scale`, gives L a column of zeros
    and L⁻¹ a row of them.
    """
    L, inverse = np.zeros(M.shape), np.zeros(M.shape)
    for run in range(len(M)):
        for i in range(M.shape[1]):
            for j in range(i + 1):
                rest = M[run, i, j]
                for m in range(j):
                    rest -= L[run, i, m] * L[run, j, m]
                if j == i and not rest <= _ROUNDING * max(M[run, i, i], scale):
                    inverse[run, i, i] = 1 / math.sqrt(rest)
                L[run, i, j] = rest * inverse[run, j, j]
            for j in range(i):
                for m in range(j, i):
                    inverse[run, i, j] -= inverse[run, i, i] * L[run, i, m] * inverse[run, m, j]
    return L, inverse


@kernel
def closed_forms(
    Q: Floats, power: int, sign: float, kappa: Floats, independent: bool
) -> tuple[Floats, Floats]:
    """Ψᵀ and C of the score sign · v^power."""
    runs, k, p = Q.shape
    psi, C = np.empty((runs, k, p)), np.empty((runs, k, k))
    for run in range(runs):
        if power == 3:
            cube_moments(Q[run], sign, kappa, independent, psi[run], C[run])
        elif power == 2:
            square_moments(Q[run], sign, kappa, independent, psi[run], C[run])
        else:
            linear_moments(Q[run], sign, kappa, independent, psi[run], C[run])
    return psi, C


@kernel
def stacked_coefficients(
    Q: Floats,
    R: Floats,
    psi: Floats,
    C: Floats,
    tau: Floats,
    strength: Floats,
    of_noise: Floats,
    of_drift: Floats,
) -> tuple[Floats, Floats, Floats, Floats]:
    """`assemble_coefficients` for each run."""
    A, B, D, c = np.zeros(C.shape), np.empty(Q.shape), np.empty(C.shape), np.empty(tau.shape)
    J = np.zeros(C.shape[1:])
    for r in range(len(Q)):
        assemble_coefficients(
            Q[r], R[r], J, psi[r], C[r], tau[r], strength[r], of_noise, of_drift,
            A[r], B[r], D[r], c[r],
        )  # fmt: skip
    return A, B, D, c
