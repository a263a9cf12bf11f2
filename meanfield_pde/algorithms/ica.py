"""Online ICA, whose update is the score of each projection: g = f(v).

    Ψ = E[c f(v)ᵀ] − Qᵀ diag E[f′(v)]        C = E[f(v) f(v)ᵀ]        v = Q c + z

Its orthogonalization keeps S = I, so z ~ N(0, I − QQᵀ), and cancels J = diag E[f′(v)].
"""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.algorithm import Expectations
from meanfield_pde.algorithms.scores.general import GeneralScore
from meanfield_pde.algorithms.scores.polynomial import cube_moments, linear_moments, square_moments
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source

ScoreMoments = Callable[[Floats], tuple[Floats, Floats]]

_CLOSED_FORMS = {"x": linear_moments, "x^2": square_moments, "x^3": cube_moments}


class ICA:
    finds_the_sign = False

    def __init__(self, problem: Problem) -> None:
        self.score_moments = score_moments(score_of(problem), problem.sources, problem.noise)

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        psi, C = self.score_moments(Q)
        return Expectations(np.zeros(C.shape), np.ascontiguousarray(psi.T), C)

    def excess_loss(self, Q: Floats, S: Floats) -> None:
        return None


THEORY = ICA


def cumulants(sources: tuple[Source, ...]) -> Floats:
    """Return the cumulants (order, source), as the closed forms take them."""
    kappa = np.array([source.cumulants(6) for source in sources]).T.copy()
    kappa[2] = [source.variance for source in sources]  # exactly, so that ω = 0 where it should
    return kappa


def score_moments(score: Score, sources: tuple[Source, ...], noise: str = "exact") -> ScoreMoments:
    """Return the map from Q (k, p) to Ψ (p, k) and C (k, k)."""
    independent = noise == "paper"
    if score.name not in _CLOSED_FORMS:
        return GeneralScore(score, sources, independent)
    closed_form, sign = _CLOSED_FORMS[score.name], float(score.sign)
    kappa = cumulants(sources)

    def moments(Q: Floats) -> tuple[Floats, Floats]:
        # A fresh copy has one layout and is writable, so that the kernel compiles once.
        Q = np.array(Q, float, order="C")
        psi, C = np.empty(Q.shape), np.empty((len(Q), len(Q)))
        closed_form(Q, sign, kappa, independent, psi, C)
        return psi.T, C

    return moments
