"""Ψ and C of the scores x, x² and x³, from the cumulants of v = Q c + g.

`kappa[r, l]` is the r-th cumulant of source l, and K_ab = Σ_l κ_{l,a+b} Q_il^a Q_jl^b is the joint
cumulant of a copies of v_i and b copies of v_j. With the sources' variances 1 + ω, the covariance
of v is S = I + Q diag(ω) Qᵀ. If the noise g has `independent` entries, as in the paper, S has
(QQᵀ)_ij more off the diagonal.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel


@kernel
def _covariance(Q: Floats, kappa: Floats, independent: bool) -> Floats:
    k, p = Q.shape
    S = np.empty((k, k))
    for i in range(k):
        for j in range(i + 1):
            entry, removed = 1.0 if i == j else 0.0, 0.0 if independent and i != j else 1.0
            for m in range(p):
                entry += (kappa[2, m] - removed) * Q[i, m] * Q[j, m]
            S[i, j] = S[j, i] = entry
    return S


@kernel
def linear_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool
) -> tuple[Floats, Floats]:
    k, p = Q.shape
    psi = np.empty((k, p))
    for i in range(k):
        for m in range(p):
            psi[i, m] = sign * (kappa[2, m] - 1) * Q[i, m]
    return psi.T, _covariance(Q, kappa, independent)


@kernel
def square_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool
) -> tuple[Floats, Floats]:
    k, p = Q.shape
    psi, C, S = np.empty((k, p)), np.empty((k, k)), _covariance(Q, kappa, independent)
    for i in range(k):
        for m in range(p):
            psi[i, m] = sign * kappa[3, m] * Q[i, m] ** 2
        for j in range(i + 1):
            K22 = 0.0
            for m in range(p):
                K22 += kappa[4, m] * (Q[i, m] * Q[j, m]) ** 2
            C[i, j] = C[j, i] = S[i, i] * S[j, j] + 2 * S[i, j] ** 2 + K22
    return psi.T, C


@kernel
def cube_moments(Q: Floats, sign: float, kappa: Floats, independent: bool) -> tuple[Floats, Floats]:
    k, p = Q.shape
    psi, C, S = np.empty((k, p)), np.empty((k, k)), _covariance(Q, kappa, independent)
    for i in range(k):
        for m in range(p):
            q = Q[i, m]
            psi[i, m] = sign * (kappa[4, m] * q**3 + 3 * S[i, i] * (kappa[2, m] - 1) * q)
        for j in range(i + 1):
            K30 = K03 = K21 = K12 = K22 = K31 = K13 = K33 = 0.0
            for m in range(p):
                a, b = Q[i, m], Q[j, m]
                ab = a * b
                K30 += kappa[3, m] * a * a * a
                K03 += kappa[3, m] * b * b * b
                K21 += kappa[3, m] * ab * a
                K12 += kappa[3, m] * ab * b
                K22 += kappa[4, m] * ab * ab
                K31 += kappa[4, m] * ab * a * a
                K13 += kappa[4, m] * ab * b * b
                K33 += kappa[6, m] * ab * ab * ab
            r = S[i, j]
            gaussian = 9 * S[i, i] * S[j, j] * r + 6 * r**3
            fourth = 3 * (K31 * S[j, j] + K13 * S[i, i]) + 9 * r * K22
            C[i, j] = C[j, i] = gaussian + fourth + K33 + K30 * K03 + 9 * K21 * K12
    return psi.T, C
