"""Ψ and C of the scores x² and x³, from the cumulants of v = Q c + g.

`kappa[r, l]` is the r-th cumulant of source l, and K_ab = Σ_l κ_{l,a+b} Q_il^a Q_jl^b is the joint
cumulant of a copies of v_i and b copies of v_j. The covariance of v_i and v_j is δ_ij, or
(QQᵀ)_ij off the diagonal if the noise g has `independent` entries, as in the paper.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel


@kernel
def square_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool
) -> tuple[Floats, Floats]:
    k, p = Q.shape
    psi, C = np.empty((k, p)), np.empty((k, k))
    for i in range(k):
        for m in range(p):
            psi[i, m] = sign * kappa[3, m] * Q[i, m] ** 2
        for j in range(i + 1):
            K11 = K22 = 0.0
            for m in range(p):
                ab = Q[i, m] * Q[j, m]
                K11 += ab
                K22 += kappa[4, m] * ab * ab
            r = 1.0 if i == j else K11 if independent else 0.0
            C[i, j] = C[j, i] = 1 + 2 * r * r + K22
    return psi.T, C


@kernel
def cube_moments(Q: Floats, sign: float, kappa: Floats, independent: bool) -> tuple[Floats, Floats]:
    k, p = Q.shape
    psi, C = np.empty((k, p)), np.empty((k, k))
    for i in range(k):
        for m in range(p):
            psi[i, m] = sign * kappa[4, m] * Q[i, m] ** 3
        for j in range(i + 1):
            K11 = K30 = K03 = K21 = K12 = K22 = K31_K13 = K33 = 0.0
            for m in range(p):
                a, b = Q[i, m], Q[j, m]
                ab = a * b
                K11 += ab
                K30 += kappa[3, m] * a * a * a
                K03 += kappa[3, m] * b * b * b
                K21 += kappa[3, m] * ab * a
                K12 += kappa[3, m] * ab * b
                K22 += kappa[4, m] * ab * ab
                K31_K13 += kappa[4, m] * ab * (a * a + b * b)
                K33 += kappa[6, m] * ab * ab * ab
            r = 1.0 if i == j else K11 if independent else 0.0
            gaussian = 9 * r + 6 * r**3
            C[i, j] = C[j, i] = (
                gaussian + K33 + 3 * K31_K13 + K30 * K03 + 9 * K21 * K12 + 9 * r * K22
            )
    return psi.T, C
