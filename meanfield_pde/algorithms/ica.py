"""Online ICA, whose update is the score of each projection: g = f(v).

    Ψ = E[c f(v)ᵀ] − Qᵀ diag E[f′(v)]        C = E[f(v) f(v)ᵀ]        v = Q c + z

Its orthogonalization keeps S = I, so z ~ N(0, I − QQᵀ), and cancels J = diag E[f′(v)].
The facts about its scores that the analyses of the long run use are here too.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from meanfield_pde._support.arrays import Floats, for_a_kernel
from meanfield_pde.algorithms.algorithm import Algorithm, Expectations
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.algorithms.lone_estimate import LoneEstimate
from meanfield_pde.algorithms.scores.general import GeneralScore
from meanfield_pde.algorithms.scores.polynomial import PolynomialScore
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source

ScoreMoments = PolynomialScore | GeneralScore

_zeros = cache(np.zeros)

# At equal overlaps these two leave the law of v as it is, and their Ψ is linear however large.
_PROBES = tuple(Source(spread=1.0, shape="gaussian").with_variance(each) for each in (1.5, 0.5))
_NO_SLOPE = 1e-8  # an E f′ that is only rounding, beside the size of f


class ICA(Algorithm):
    keeps_zero_overlap = True

    def __init__(self, problem: Problem, sources: tuple[Source, ...] | None = None) -> None:
        sources = sources or problem.sources
        self.score_moments = score_moments(score_of(problem), sources, problem.noise)
        self.is_closed_form = not isinstance(self.score_moments, GeneralScore)

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        psi, C = self.score_moments(Q)
        return Expectations(_zeros(C.shape), for_a_kernel(psi.T), C)


THEORY = ICA


def score_moments(score: Score, sources: tuple[Source, ...], noise: str = "exact") -> ScoreMoments:
    """Return the map from Q (k, p) to Ψ (p, k) and C (k, k)."""
    kind = PolynomialScore if score.cubic else GeneralScore
    return kind(score, sources, independent=noise == "paper")


def lone_estimate(problem: Problem, sources: Sequence[int]) -> LoneEstimate:
    """Return the equation of an estimate that overlaps only with the sources of these indices."""
    algorithm = ICA(problem, tuple(problem.sources[index] for index in sources))
    return LoneEstimate(algorithm, Constraint.of(problem))


def has_zero_mean_update(problem: Problem) -> bool:
    """Return whether E f(v) = 0 at every Q, since the score is odd and the sources symmetric."""
    is_odd = problem.score is not None and problem.score.is_odd
    return is_odd and all(source.is_symmetric for source in problem.sources)


def linear_pulls(problem: Problem, source: int = 0) -> Callable[[float], Floats]:
    """Return the map from an overlap with `source` to each source's Ψ/q (p,), as q → 0.

    A source of variance 1 + ω has Ψ = ω E[f′(v)] q there. So Q = 0 need not be stable, and neither
    need a state that holds one source while another pulls harder. The overlap must be below 1 in
    size, and the entry of `source` itself holds only at 0.
    """
    omega: Floats = np.array([each.variance - 1 for each in problem.sources])
    if not omega.any():
        return lambda _: omega
    moments = score_moments(score_of(problem), (problem.sources[source], *_PROBES))

    def pulls(overlap: float) -> Floats:
        probe = (1 - overlap**2) ** 0.5 / 2
        psi, C = moments(np.array([[overlap, probe, probe]]))
        slope = float(psi[1, 0] - psi[2, 0]) / probe
        return omega * (slope if abs(slope) > _NO_SLOPE * C[0, 0] ** 0.5 else 0.0)

    return pulls


def largest_sixth_moment(m4: Floats, sign: float, tau: float) -> Floats:
    """Return the m₆ at which the score ±x³ has the critical rate `tau`, without a penalty.

    With κ₄ = m₄ − 3 and ξ = m₆ − 15 − 15 κ₄, that rate is the maximum over q in (0, 1) of
    ±2 κ₄ q (1 − q) / (15 + 15 κ₄ q² + ξ q³).
    """
    kappa, q = m4[:, None] - 3, np.linspace(1e-3, 1, 2000)
    xi = (2 * sign * kappa * q * (1 - q) / tau - 15 - 15 * kappa * q**2) / q**3
    return np.array(xi.max(axis=1) + 15 + 15 * (m4 - 3))
