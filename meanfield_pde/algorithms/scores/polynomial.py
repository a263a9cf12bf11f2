"""Ψ and C of a score that is a cubic, from the cumulants of v = Q c + z.

`kappa[r, l]` is the r-th cumulant of source l, and K_ab = Σ_l κ_{l,a+b} Q_il^a Q_jl^b is the joint
cumulant of a copies of v_i and b copies of v_j. With the sources' variances 1 + ω, the covariance
of v is S = I + Q diag(ω) Qᵀ. If the noise z has `independent` entries, as in the paper, S has
(QQᵀ)_ij more off the diagonal.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, for_a_kernel
from meanfield_pde._support.jit import inlined, lean_kernel
from meanfield_pde.model.scores import Cubic, Score
from meanfield_pde.model.sources import Source


class PolynomialScore:
    """Ψ and C as functions of Q, for one cubic and one set of sources."""

    def __init__(self, score: Score, sources: tuple[Source, ...], independent: bool) -> None:
        cubic = score.cubic
        assert cubic is not None
        self._f, self._independent = cubic, independent
        self._kappa = np.array([source.cumulants(6) for source in sources]).T.copy()
        self._kappa[2] = [source.variance for source in sources]  # so that ω = 0 where it should

    def __call__(self, Q: Floats) -> tuple[Floats, Floats]:
        """Return Ψ (p, k) and C (k, k)."""
        psi, C = np.empty(Q.shape), np.empty((len(Q), len(Q)))
        _fill(for_a_kernel(Q), self._f, self._kappa, self._independent, psi, C)
        return psi.T, C

    def stacked(self, Q: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Ψᵀ (run, k, p), C (run, k, k) and E f′(v) (run, k), for Q (run, k, p)."""
        psi, C = np.empty(Q.shape), np.empty((*Q.shape[:2], Q.shape[1]))
        rows = [M.reshape(-1, M.shape[2]) for M in (Q, psi, C)]
        _fill(rows[0], self._f, self._kappa, self._independent, rows[1], rows[2])
        return psi, C, self._f[1] + 3 * self._f[3] * (1 + (Q * Q * (self._kappa[2] - 1)).sum(2))


@inlined
def _covariance(Q: Floats, kappa: Floats, independent: bool, i: int, j: int) -> float:
    entry, removed = 1.0 * (i == j), 0.0 if independent and i != j else 1.0
    for m in range(Q.shape[1]):
        entry += (kappa[2, m] - removed) * Q[i, m] * Q[j, m]
    return entry


@lean_kernel
def _fill(Q: Floats, f: Cubic, kappa: Floats, independent: bool, psi: Floats, C: Floats) -> None:
    """Fill in `psi` (k, p) with Ψᵀ, and `C` (k, k). The rows of many runs may follow each other."""
    k, p = C.shape[1], Q.shape[1]
    for i in range(len(Q)):
        S_ii = _covariance(Q, kappa, independent, i, i)
        for m in range(p):
            q = Q[i, m]
            linear = (f[1] + 3 * f[3] * S_ii) * (kappa[2, m] - 1)
            psi[i, m] = q * (linear + q * (f[2] * kappa[3, m] + q * f[3] * kappa[4, m]))
        for j in range(i - i % k, i + 1):
            K30 = K03 = K21 = K12 = K22 = K31 = K13 = K32 = K23 = K33 = 0.0
            for m in range(p):
                a, b = Q[i, m], Q[j, m]
                ab, third, fourth, fifth = a * b, kappa[3, m], kappa[4, m], kappa[5, m]
                K30 += third * a * a * a
                K03 += third * b * b * b
                K21 += third * ab * a
                K12 += third * ab * b
                K22 += fourth * ab * ab
                K31 += fourth * ab * a * a
                K13 += fourth * ab * b * b
                K32 += fifth * ab * ab * a
                K23 += fifth * ab * ab * b
                K33 += kappa[6, m] * ab * ab * ab
            S_jj = _covariance(Q, kappa, independent, j, j)
            S_ij = _covariance(Q, kappa, independent, i, j)
            # M_ab = E[v_i^a v_j^b], as a sum over the partitions of its factors.
            M22 = S_ii * S_jj + 2 * S_ij * S_ij + K22
            M31, M13 = 3 * S_ii * S_ij + K31, 3 * S_jj * S_ij + K13
            M32 = K32 + 3 * S_ii * K12 + 6 * S_ij * K21 + S_jj * K30
            M23 = K23 + 3 * S_jj * K21 + 6 * S_ij * K12 + S_ii * K03
            M33 = S_ij * (9 * S_ii * S_jj + 6 * S_ij * S_ij + 9 * K22)
            M33 += 3 * (K31 * S_jj + K13 * S_ii) + K33 + K30 * K03 + 9 * K21 * K12
            C[i, j % k] = C[j, i % k] = (
                f[0] * (f[0] + f[2] * (S_ii + S_jj) + f[3] * (K30 + K03))
                + f[1] * (f[1] * S_ij + f[2] * (K21 + K12) + f[3] * (M31 + M13))
                + f[2] * (f[2] * M22 + f[3] * (M32 + M23))
                + f[3] * f[3] * M33
            )
