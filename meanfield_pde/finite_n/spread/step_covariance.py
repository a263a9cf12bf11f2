"""The covariance of one step of SGD, without a penalty.

A step moves Q by Δ/n. With h = τ f(v), v = Q c + S z and S Sᵀ = I − Q Qᵀ,

    Δ = h cᵀ − (T′(v hᵀ) + T(h hᵀ)/2) Q

where T and T′ are those of `algorithms.constraints`. For the cubic score Cov(Δ) holds E v¹², which
comes from one sample in a thousand. So Sobol's points are drawn from a mixture: the law of (c, z)
itself, and that law tilted by exp(±θ v_i) for each estimate i. A tilt misses the rare large values
of a source that v hardly overlaps, so those are made common first. The weights undo both. The
points double in number until the two halves of them agree.

Δ is of first order in 1/n. The whole step divides each row by its new length, so it saturates for a
large sample. With heavy tails that cuts off the very samples that make Cov(Δ), even at an n of
thousands.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.quadrature import gauss_rules
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.sources import Source
from meanfield_pde.model.start import noise_root

_POINTS = 4096  # of the plain law at first, and about as many for all the tilts together
_FEWEST_POINTS = 256  # of one tilt
_MOST_POINTS, _MOST_NUMBERS = 2**17, 2**22  # the latter over all the points' Δ
_HALVES_APART = 0.08  # in a variance. The spread from both is then right to about 2%
_FAINT = 1e-4  # of the largest variance
_TILTS = np.geomspace(0.1, 4, 16)
_DIVERGENCE = 5.0  # Kullback–Leibler's, of a tilt: it moves a normal v to the peak of v¹⁰
_PANELS, _TAIL = 24, 1e-14
_HEAVY = 3.5  # a kurtosis, safely above a Gaussian's
_ORDERS = np.array([2, 4, 8])  # of the moments whose values are made common
_LARGE_AT_ONCE = 2  # sources, since f² may come from one and c² from another


class _Term(NamedTuple):
    """A discrete law. Each source is the sum of one or two."""

    source: int
    values: Floats
    probabilities: Floats  # with which the values are drawn
    ratios: Floats  # of their true probabilities to those


class Steps(NamedTuple):
    """Weighted samples of n times a step of Q, (k p, point), less the mean of Δ."""

    first_order: Floats  # Δ
    whole: Floats
    weights: Floats


class StepCovariance:
    """Cov(Δ) as a function of Q and τ, (k p, k p), for steps in dimension n."""

    def __init__(self, problem: Problem, n: float) -> None:
        self._score, self._k, self._n = score_of(problem), problem.k, n
        self._constraint = Constraint.of(problem)
        terms = [term for m, law in enumerate(problem.sources) for term in _terms(m, law)]
        self._terms = _with_common_extremes(terms)
        self._draw_points(_POINTS)

    def __call__(self, Q: Floats, tau: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Return Cov(Δ), and the deviation (k p,) of the whole step at Q ± `spread` over Δ's."""
        while True:
            steps = self.steps(Q, tau)
            weights, squares = steps.weights, steps.first_order**2
            variance, half = squares @ weights, squares @ (weights * self._is_first_half)
            is_settled = abs(4 * half - 2 * variance) <= _HALVES_APART * variance
            is_settled |= variance <= _FAINT * variance.max()
            if is_settled.all() or 2 * len(weights) > min(_MOST_POINTS, _MOST_NUMBERS / Q.size):
                break
            self._draw_points(2 * int(self._counts[0]))
        nearby = [self.steps(Q + x, tau) for x in (spread, -spread)] if spread.any() else [steps]
        whole = np.mean([(moves - (moves @ w)[:, None]) ** 2 @ w for _, moves, w in nearby], axis=0)
        kept = np.divide(whole, variance, out=np.ones(Q.size), where=variance > 0)
        scaled = steps.first_order * np.sqrt(weights)
        return scaled @ scaled.T, np.sqrt(kept)

    def steps(self, Q: Floats, tau: Floats) -> Steps:
        c, v, weights = self._sample(Q)
        n, h = self._n, tau[:, None] * self._score(v.flatten()).reshape(v.shape)
        vh, hc = v[:, None] * h, h[:, None] * c
        L, drift_L = ((L * (1 - np.eye(self._k)))[..., None] for L in self._constraint.shares)
        # What the other rows add to each, and what it loses of itself, as it is orthogonalized.
        others = drift_L * (vh + vh.swapaxes(0, 1)) + L * (h[:, None] * h)
        first_order = hc - Q.T @ others - Q[..., None] * (h * v + h * h / 2)[:, None]

        # |y|²/n − 1 matters only for a large sample, which has a large value or a large v.
        excess = np.maximum((c * c).sum(0) - len(c), v * v - 1) / n
        removed = self._constraint.is_tangent * v
        growth = 2 * h * (v - removed) + h * h * (1 + excess - removed**2 / n)  # n (|row|² − 1)
        length = np.sqrt(1 + growth / n)
        itself = h * removed + growth / (1 + length)
        whole = (hc - Q.T @ (others / length**2) - Q[..., None] * itself[:, None]) / length[:, None]
        mean = (first_order @ weights)[..., None]
        return Steps(
            (first_order - mean).reshape(Q.size, -1), (whole - mean).reshape(Q.size, -1), weights
        )

    def _draw_points(self, plain: int) -> None:
        k = self._k
        each = max(plain >> (2 * k - 1).bit_length(), _FEWEST_POINTS * plain // _POINTS)
        self._counts = np.array([plain, *[each] * (2 * k)])
        self._is_first_half = np.concatenate([np.arange(m) < m // 2 for m in self._counts])
        sobol = qmc.Sobol(k + len(self._terms), seed=0)
        uniform = sobol.random_base2(int(self._counts.sum() - 1).bit_length()) + 2.0**-31
        uniform = uniform[: self._counts.sum()].T.copy()
        self._z, self._uniform = special.ndtri(uniform[:k]), uniform[k:]

    def _sample(self, Q: Floats) -> tuple[Floats, Floats, Floats]:
        """Return c (p, point), v (k, point), and weights with sum 1."""
        S = noise_root(Q)
        rays = np.vstack([np.eye(len(Q)), -np.eye(len(Q))])
        _, divergence = self._generating(_TILTS[:, None, None] * rays, Q, S)
        lengths = [np.interp(_DIVERGENCE, along, _TILTS) for along in divergence.T]
        tilts = np.vstack([np.zeros(len(Q)), rays * np.array(lengths)[:, None]])

        c, ends = np.zeros((Q.shape[1], self._counts.sum())), self._counts.cumsum()
        ratios = np.ones(ends[-1])
        for term, uniform in zip(self._terms, self._uniform, strict=True):
            below = _tilted(term, tilts @ Q[:, term.source])[1].cumsum(-1)[:, :-1]
            for cumulative, first, last in zip(below, ends - self._counts, ends, strict=True):
                drawn = cumulative.searchsorted(uniform[first:last])
                c[term.source, first:last] += term.values[drawn]
                ratios[first:last] *= term.ratios[drawn]
        v = Q @ c + S @ (self._z + np.repeat(S @ tilts.T, self._counts, axis=1))
        exponents = tilts @ v - self._generating(tilts, Q, S)[0][:, None]
        weights = ratios / (self._counts @ np.exp(exponents.clip(max=500)))
        return c, v, weights / weights.sum()

    def _generating(self, tilts: Floats, Q: Floats, S: Floats) -> tuple[Floats, Floats]:
        """Return log E exp(θ·v) for each θ in `tilts` (..., k), and the tilted law's divergence."""
        logarithm = divergence = ((tilts @ S) ** 2).sum(-1) / 2
        for term in self._terms:
            slope = tilts @ Q[:, term.source]
            summand, probabilities = _tilted(term, slope)
            logarithm = logarithm + summand
            divergence = divergence + slope * (probabilities @ term.values) - summand
        return logarithm, divergence


def _terms(index: int, source: Source) -> list[_Term]:
    laws = [(np.array(source.values), np.array(source.probabilities))]
    if source.spread:
        shape = SHAPES[source.shape]
        low, high = shape.quantile(np.array([_TAIL, 1 - _TAIL]))
        points, weights = gauss_rules(shape.density, np.linspace(low, high, _PANELS + 1))
        laws.append((source.spread * points, weights / weights.sum()))
    laws = [(values[masses > 0], masses[masses > 0]) for values, masses in laws]
    return [_Term(index, x, masses, np.ones(len(x))) for x, masses in laws if x.any()]


def _with_common_extremes(terms: list[_Term]) -> list[_Term]:
    """Draw each heavy-tailed term partly in proportion to the values' shares of its moments."""
    masses = [t.probabilities * (t.values / abs(t.values).max()) ** _ORDERS[:, None] for t in terms]
    heavy = [i for i, m in enumerate(masses) if m[1].sum() > _HEAVY * m[0].sum() ** 2]
    share, terms = min(0.5, _LARGE_AT_ONCE / max(len(heavy), 1)), list(terms)
    for i in heavy:
        true, extreme = terms[i].probabilities, (masses[i].T / masses[i].sum(1)).mean(1)
        drawn = (1 - share) * true + share * extreme
        terms[i] = terms[i]._replace(probabilities=drawn, ratios=true / drawn)
    return terms


def _tilted(term: _Term, slopes: Floats) -> tuple[Floats, Floats]:
    """Return log E exp(slope x), and the probabilities (..., value) of the law tilted by that."""
    exponents = slopes[..., None] * term.values
    largest = exponents.max(-1, keepdims=True)
    masses = np.exp(exponents - largest) * term.probabilities
    total = masses.sum(-1, keepdims=True)
    return (largest + np.log(total))[..., 0], masses / total
