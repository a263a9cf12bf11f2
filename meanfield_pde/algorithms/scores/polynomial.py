"""Ψ and C of the scores x, x² and x³, from the cumulants of v = Q c + g.

`kappa[r, l]` is the r-th cumulant of source l, and K_ab = Σ_l κ_{l,a+b} Q_il^a Q_jl^b is the joint
cumulant of a copies of v_i and b copies of v_j. With the sources' variances 1 + ω, the covariance
of v is S = I + Q diag(ω) Qᵀ. If the noise g has `independent` entries, as in the paper, S has
(QQᵀ)_ij more off the diagonal.

Each kernel fills in `psi` (k, p) with Ψᵀ, and `C` (k, k). The rows of many runs may follow each
other in Q, and then do in `psi` and `C` too.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, for_a_kernel
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source


class PolynomialScore:
    """Ψ and C as functions of Q, for one of the `CLOSED_FORMS` and one set of sources."""

    def __init__(self, score: Score, sources: tuple[Source, ...], independent: bool) -> None:
        self._power, self._fill = CLOSED_FORMS[score.name]
        self._sign, self._independent = float(score.sign), independent
        self._kappa = np.array([source.cumulants(6) for source in sources]).T.copy()
        self._kappa[2] = [source.variance for source in sources]  # so that ω = 0 where it should

    def __call__(self, Q: Floats) -> tuple[Floats, Floats]:
        """Return Ψ (p, k) and C (k, k)."""
        psi, C = np.empty(Q.shape), np.empty((len(Q), len(Q)))
        self._fill(for_a_kernel(Q), self._sign, self._kappa, self._independent, psi, C)
        return psi.T, C

    def stacked(self, Q: Floats) -> tuple[Floats, Floats, Floats]:
        """Return Ψᵀ (run, k, p), C (run, k, k) and E f′(v) (run, k), for Q (run, k, p)."""
        psi, C = np.empty(Q.shape), np.empty((*Q.shape[:2], Q.shape[1]))
        rows = [M.reshape(-1, M.shape[2]) for M in (Q, psi, C)]
        self._fill(rows[0], self._sign, self._kappa, self._independent, rows[1], rows[2])
        if self._power == 3:
            return psi, C, 3 * self._sign * (1 + (Q * Q * (self._kappa[2] - 1)).sum(2))
        return psi, C, np.full(Q.shape[:2], self._sign * (self._power == 1))


@inlined
def _covariance(Q: Floats, kappa: Floats, independent: bool, i: int, j: int) -> float:
    entry, removed = 1.0 * (i == j), 0.0 if independent and i != j else 1.0
    for m in range(Q.shape[1]):
        entry += (kappa[2, m] - removed) * Q[i, m] * Q[j, m]
    return entry


@kernel
def _linear_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool, psi: Floats, C: Floats
) -> None:
    k, p = C.shape[1], Q.shape[1]
    for i in range(len(Q)):
        for m in range(p):
            psi[i, m] = sign * (kappa[2, m] - 1) * Q[i, m]
        for j in range(i - i % k, i + 1):
            C[i, j % k] = C[j, i % k] = _covariance(Q, kappa, independent, i, j)


@kernel
def _square_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool, psi: Floats, C: Floats
) -> None:
    k, p = C.shape[1], Q.shape[1]
    for i in range(len(Q)):
        S_ii = _covariance(Q, kappa, independent, i, i)
        for m in range(p):
            psi[i, m] = sign * kappa[3, m] * Q[i, m] ** 2
        for j in range(i - i % k, i + 1):
            K22 = 0.0
            for m in range(p):
                K22 += kappa[4, m] * (Q[i, m] * Q[j, m]) ** 2
            S_jj = _covariance(Q, kappa, independent, j, j)
            S_ij = _covariance(Q, kappa, independent, i, j)
            C[i, j % k] = C[j, i % k] = S_ii * S_jj + 2 * S_ij**2 + K22


@kernel
def _cube_moments(
    Q: Floats, sign: float, kappa: Floats, independent: bool, psi: Floats, C: Floats
) -> None:
    k, p = C.shape[1], Q.shape[1]
    for i in range(len(Q)):
        S_ii = _covariance(Q, kappa, independent, i, i)
        for m in range(p):
            q = Q[i, m]
            psi[i, m] = sign * q * (kappa[4, m] * q * q + 3 * S_ii * (kappa[2, m] - 1))
        for j in range(i - i % k, i + 1):
            K30 = K03 = K21 = K12 = K22 = K31 = K13 = K33 = 0.0
            for m in range(p):
                a, b = Q[i, m], Q[j, m]
                ab, third, fourth = a * b, kappa[3, m], kappa[4, m]
                K30 += third * a * a * a
                K03 += third * b * b * b
                K21 += third * ab * a
                K12 += third * ab * b
                K22 += fourth * ab * ab
                K31 += fourth * ab * a * a
                K13 += fourth * ab * b * b
                K33 += kappa[6, m] * ab * ab * ab
            S_jj = _covariance(Q, kappa, independent, j, j)
            S_ij = _covariance(Q, kappa, independent, i, j)
            gaussian = S_ij * (9 * S_ii * S_jj + 6 * S_ij * S_ij)
            mixed = 3 * (K31 * S_jj + K13 * S_ii) + 9 * S_ij * K22
            C[i, j % k] = C[j, i % k] = gaussian + mixed + K33 + K30 * K03 + 9 * K21 * K12


CLOSED_FORMS = {"x": (1, _linear_moments), "x^2": (2, _square_moments), "x^3": (3, _cube_moments)}
