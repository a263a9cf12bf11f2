"""The drift and the diffusion as functions of the moments Q and R."""

from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.model.problem import Problem


class Coefficients(NamedTuple):
    """Of ∂P/∂t = −∇·[(A x + B u − τ φ(x)) P] + Σ D_ij ∂_i ∂_j P."""

    A: Floats  # (k, k)
    B: Floats  # (k, p): τ Ψᵀ
    D: Floats  # (k, k): τ² C / 2


class MeanField:
    """The map from the moments to the coefficients, for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._kappa = np.array([source.cumulants(6) for source in problem.sources]).T

    def score_moments(self, Q: Floats) -> tuple[Floats, Floats]:
        """Ψ (p, k) and C (k, k)."""
        score, kappa, eye = self.problem.score, self._kappa, np.eye(len(Q))
        Q2, Q3 = Q * Q, Q * Q * Q
        K22 = (kappa[4] * Q2) @ Q2.T
        if score.name == "x^2":
            return score.sign * (kappa[3] * Q2).T, 1 + 2 * eye + K22
        if score.name != "x^3":
            raise NotImplementedError(score.name)
        K31, K21, K30 = (kappa[4] * Q3) @ Q.T, (kappa[3] * Q2) @ Q.T, Q3 @ kappa[3]
        C = (kappa[6] * Q3) @ Q3.T + 3 * (K31 + K31.T) + np.outer(K30, K30) + 9 * K21 * K21.T
        return score.sign * (kappa[4] * Q3).T, C + eye * (15 + 9 * K22)

    def coefficients(self, Q: Floats, R: Floats | float = 0.0) -> Coefficients:
        tau = self.problem.tau
        psi, C = self.score_moments(Q)
        B, D = tau * psi.T, tau**2 / 2 * C
        E = D + Q @ B.T - tau * R
        if self.problem.orthogonalization == "lowdin":
            return Coefficients(-(E + E.T) / 2, B, D)
        return Coefficients(np.diag(np.diag(E)) - np.tril(E + E.T), B, D)
