"""The covariance of one step of SGD, without a penalty.

A step moves Q by Δ/n. With h = τ f(v), v = Q c + S z and S Sᵀ = I − Q Qᵀ,

    Δ = h cᵀ − (T′(v hᵀ) + T(h hᵀ)/2) Q

where T and T′ are those of `equations.online_ica`. For the cubic score Cov(Δ) holds E v¹², which
comes from one sample in a thousand. So Sobol's points are drawn from a mixture: the law of (c, z)
itself, and that law tilted by exp(±θ v_i) for each estimate i. Their weights undo the tilts.

Δ is of first order in 1/n. The exact normalization saturates for a large step, which divides Δ by
about 1 + (3|h|²/4 + 2|h·v|)/n. With heavy tails that cuts off the very samples that make Cov(Δ),
even at an n of thousands.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.quadrature import gauss_rules
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.equations.online_ica import symmetric_parts
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.sources import Source
from meanfield_pde.model.start import Start

_POINTS = 4096  # of the plain law, and about as many for all the tilts together
_FEWEST_POINTS = 256  # of one tilt
_TILTS = np.geomspace(0.1, 4, 16)
_DIVERGENCE = 5.0  # Kullback–Leibler's, of a tilt: it moves a normal v to the peak of v¹⁰
_PANELS, _TAIL = 24, 1e-14


class _Term(NamedTuple):
    """A discrete law. Each source is the sum of one or two."""

    source: int
    values: Floats
    probabilities: Floats


class StepCovariance:
    """Cov(Δ) as a function of Q and τ, (k p, k p), to about 1%."""

    def __init__(self, problem: Problem) -> None:
        self._score, k = problem.score, problem.k
        self._T = [_shares(k, symmetric) for symmetric in symmetric_parts(problem)]
        self._terms = [term for m, law in enumerate(problem.sources) for term in _terms(m, law)]
        each = max(_POINTS >> (2 * k - 1).bit_length(), _FEWEST_POINTS)
        self._counts = np.array([_POINTS, *[each] * (2 * k)])
        sobol = qmc.Sobol(k + len(self._terms), seed=0)
        uniform = sobol.random_base2(int(self._counts.sum() - 1).bit_length()) + 2.0**-31
        self._z = special.ndtri(uniform[: self._counts.sum(), :k])
        self._uniform = uniform[: self._counts.sum(), k:].T

    def __call__(self, Q: Floats, tau: Floats, n: float) -> tuple[Floats, Floats]:
        """Cov(Δ), and the share (k p,) of each entry's deviation that saturation leaves at n."""
        c, v, weights = self._sample(Q)
        h = tau * self._score(v.flatten()).reshape(v.shape)
        vh, hh = v[:, :, None] * h[:, None], h[:, :, None] * h[:, None]
        normalization = self._T[1] * (vh + vh.swapaxes(1, 2)) + self._T[0] * hh
        steps = (h[:, :, None] * c[:, None]).reshape(len(v), -1)
        steps -= (normalization.reshape(-1, len(Q)) @ Q).reshape(len(v), -1)
        steps -= weights @ steps
        steps *= np.sqrt(weights)[:, None]
        covariance = steps.T @ steps
        divisor = 1 + (0.75 * (h * h).sum(1) + 2 * abs((h * v).sum(1))) / n
        saturated, variance = divisor**-2 @ steps**2, covariance.diagonal()
        kept = np.divide(saturated, variance, out=np.ones(Q.size), where=variance > 0)
        return covariance, np.sqrt(kept)

    def _sample(self, Q: Floats) -> tuple[Floats, Floats, Floats]:
        """c (point, p), v (point, k), and weights with sum 1."""
        S = Start(Q.copy()).spread
        rays = np.vstack([np.eye(len(Q)), -np.eye(len(Q))])
        _, divergence = self._generating(_TILTS[:, None, None] * rays, Q, S)
        lengths = [np.interp(_DIVERGENCE, along, _TILTS) for along in divergence.T]
        tilts = np.vstack([np.zeros(len(Q)), rays * np.array(lengths)[:, None]])

        c, ends = np.zeros((len(self._z), Q.shape[1])), self._counts.cumsum()
        for term, uniform in zip(self._terms, self._uniform, strict=True):
            below = _tilted(term, tilts @ Q[:, term.source])[1].cumsum(-1)[:, :-1]
            for cumulative, first, last in zip(below, ends - self._counts, ends, strict=True):
                c[first:last, term.source] += term.values[
                    cumulative.searchsorted(uniform[first:last])
                ]
        v = c @ Q.T + (self._z + np.repeat(tilts @ S, self._counts, axis=0)) @ S
        exponents = v @ tilts.T - self._generating(tilts, Q, S)[0]
        weights = 1 / (np.exp(exponents.clip(max=500)) @ self._counts)
        return c, v, weights / weights.sum()

    def _generating(self, tilts: Floats, Q: Floats, S: Floats) -> tuple[Floats, Floats]:
        """log E exp(θ·v) for each θ in `tilts` (..., k), and the tilted law's divergence."""
        logarithm = divergence = ((tilts @ S) ** 2).sum(-1) / 2
        for term in self._terms:
            slope = tilts @ Q[:, term.source]
            own, probabilities = _tilted(term, slope)
            logarithm = logarithm + own
            divergence = divergence + slope * (probabilities @ term.values) - own
        return logarithm, divergence


def _shares(k: int, symmetric: bool) -> Floats:
    """T(E) is this times E + Eᵀ, entry by entry."""
    return np.full((k, k), 0.5) if symmetric else np.tri(k) - np.eye(k) / 2


def _terms(index: int, source: Source) -> list[_Term]:
    terms = [_Term(index, np.array(source.values), np.array(source.probabilities))]
    if source.spread:
        shape = SHAPES[source.shape]
        low, high = shape.quantile(np.array([_TAIL, 1 - _TAIL]))
        points, weights = gauss_rules(shape.density, np.linspace(low, high, _PANELS + 1))
        terms.append(_Term(index, source.spread * points, weights / weights.sum()))
    return [term for term in terms if term.values.any()]


def _tilted(term: _Term, slopes: Floats) -> tuple[Floats, Floats]:
    """log E exp(slope x), and the probabilities (..., value) of the law tilted by that."""
    exponents = slopes[..., None] * term.values
    largest = exponents.max(-1, keepdims=True)
    masses = np.exp(exponents - largest) * term.probabilities
    total = masses.sum(-1, keepdims=True)
    return (largest + np.log(total))[..., 0], masses / total
