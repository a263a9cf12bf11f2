"""Online ICA, whose update is the score of each projection: g = f(v).

    Ψ = E[c f(v)ᵀ] − Qᵀ diag E[f′(v)]        C = E[f(v) f(v)ᵀ]        v = Q c + z

Its orthogonalization keeps S = I, so z ~ N(0, I − QQᵀ), and cancels J = diag E[f′(v)].
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.algorithm import Expectations
from meanfield_pde.algorithms.scores.general import GeneralScore
from meanfield_pde.algorithms.scores.polynomial import CLOSED_FORMS, PolynomialScore
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source

ScoreMoments = PolynomialScore | GeneralScore


class ICA:
    finds_the_sign = has_loss = False

    def __init__(self, problem: Problem) -> None:
        self.score_moments = score_moments(score_of(problem), problem.sources, problem.noise)
        self.is_closed_form = not isinstance(self.score_moments, GeneralScore)

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        psi, C = self.score_moments(Q)
        return Expectations(np.zeros(C.shape), np.ascontiguousarray(psi.T), C)

    def excess_loss(self, Q: Floats, S: Floats) -> None:
        return None


THEORY = ICA


def score_moments(score: Score, sources: tuple[Source, ...], noise: str = "exact") -> ScoreMoments:
    """Return the map from Q (k, p) to Ψ (p, k) and C (k, k)."""
    kind = PolynomialScore if score.name in CLOSED_FORMS else GeneralScore
    return kind(score, sources, independent=noise == "paper")
