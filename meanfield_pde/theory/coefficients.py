"""The drift and the diffusion as functions of the moments Q and R."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source
from meanfield_pde.theory.general_scores import GeneralScore
from meanfield_pde.theory.polynomial_scores import cube_moments, square_moments

ScoreMoments = Callable[[Floats], tuple[Floats, Floats]]

_CLOSED_FORMS = {"x^2": square_moments, "x^3": cube_moments}


class Coefficients(NamedTuple):
    """Of ∂P/∂t = −∇·[(A x + B u − τ φ(x)) P] + Σ D_ij ∂_i ∂_j P."""

    A: Floats  # (k, k)
    B: Floats  # (k, p): τ Ψᵀ
    D: Floats  # (k, k): τ² C / 2


def score_moments(score: Score, sources: tuple[Source, ...], noise: str = "exact") -> ScoreMoments:
    """The map from Q (k, p) to Ψ (p, k) and C (k, k)."""
    independent = noise == "paper"
    if score.name not in _CLOSED_FORMS:
        return GeneralScore(score, sources, independent)
    closed_form, sign = _CLOSED_FORMS[score.name], float(score.sign)
    kappa = np.array([source.cumulants(6) for source in sources]).T.copy()
    # A fresh copy has one layout and is writable, so that the kernel compiles once.
    return lambda Q: closed_form(np.array(Q, float, order="C"), sign, kappa, independent)


class MeanField:
    """The map from the moments to the coefficients, for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.score_moments = score_moments(problem.score, problem.sources, problem.noise)
        self._symmetric = problem.orthogonalization == "lowdin"

    def coefficients(
        self, Q: Floats, R: Floats | float = 0.0, tau: float | None = None
    ) -> Coefficients:
        """The coefficients at Q (k, p) and R (k, k), at the problem's τ unless `tau` is given."""
        Q = np.array(Q, float, order="C")
        psi, C = self.score_moments(Q)
        penalty = np.empty(C.shape)
        penalty[:] = R
        rate = float(self.problem.tau if tau is None else tau)
        B = np.ascontiguousarray(psi.T)
        return Coefficients(*_assemble(Q, penalty, B, C, rate, self._symmetric))

    def overlap_velocity(self, Q: Floats, tau: float | None = None) -> Floats:
        """dQ/dt without a penalty, (k, p)."""
        A, B, _ = self.coefficients(Q, tau=tau)
        return A @ Q + B

    def forgetting_rate(self, tau: float) -> float:
        """D at Q = 0, the rate at which a small overlap decays: the slowest in the dynamics."""
        rate = float(self.coefficients(np.zeros((1, self.problem.p)), tau=tau).D[0, 0])
        if not rate > 0:
            raise InputError("score is zero everywhere, so nothing moves: give another.")
        return rate


@kernel
def _assemble(
    Q: Floats, R: Floats, psi_transposed: Floats, C: Floats, tau: float, symmetric: bool
) -> tuple[Floats, Floats, Floats]:
    """A = −T(D + Q Bᵀ − τR), where T folds each entry onto the lower triangle or shares it."""
    k, p = Q.shape
    A, B, D = np.zeros((k, k)), np.empty((k, p)), np.empty((k, k))
    for j in range(k):
        for m in range(p):
            B[j, m] = tau * psi_transposed[j, m]
        for i in range(k):
            D[i, j] = tau * tau / 2 * C[i, j]
            entry = D[i, j] - tau * R[i, j]
            for m in range(p):
                entry += Q[i, m] * B[j, m]
            if symmetric:
                A[i, j] -= entry / 2
                A[j, i] -= entry / 2
            else:
                A[max(i, j), min(i, j)] -= entry
    return A, B, D
