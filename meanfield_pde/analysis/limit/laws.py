"""The law of a number u, seen through Gaussian noise: y = u + σ z.

A law gives a rule for integrals over y, and at each y a rule for u given y. Both follow σ, so the
posterior's variance keeps its relative accuracy however small it is.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.polynomial.legendre import leggauss

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.row_laws import IndependentEntries
from meanfield_pde.model.sources import Source

_REACH = 10.0  # of the noise, in units of σ
_TAIL = 1e-15  # the probability that is cut off each end of a continuous law
_DECIMALS = 10  # to which two atoms that count as one agree
_FEW_ATOMS = 64  # which are not worth merging
_BLOCK = 1024  # values of y that are handled together
_NEGLIGIBLE = 30.0  # the logarithm of the ratio by which a pair's error may be left out

_gauss = cache(leggauss)


class Posterior(NamedTuple):
    """The law of u given each y."""

    log_density: Floats  # of y
    mean: Floats
    shift: Floats  # the mean less y, without their cancellation
    variance: Floats


class Law(Protocol):
    mean: float
    variance: float
    size: float  # of its largest atom, or of its scale

    def points(self, sigma: float, *, in_doubt: bool = False) -> tuple[Floats, Floats]:
        """Return y and dy. With `in_doubt`, they may leave out the y at which u is certain."""

    def posterior(self, y: Floats, sigma: float) -> Posterior: ...


def law_of_prior(prior: Prior, fineness: float) -> Law:
    """Return the law of a prior of one component. Its rules' spacing goes as 1/`fineness`."""
    if prior.law is None:
        return Atoms(prior.atoms[:, 0], prior.weights, fineness)
    if listed := prior.law.rows(2**62):
        return Atoms(listed[0][:, 0], listed[1], fineness)
    assert isinstance(prior.law, IndependentEntries)
    (entry,) = prior.law.entries
    return Slabs(entry.kind, entry.sparsity**-0.5, [(0.0, entry.sparsity)], fineness)


def law_of_source(source: Source, fineness: float) -> Law:
    if not source.spread:
        return Atoms(np.array(source.values), np.array(source.probabilities), fineness)
    centres, index = np.unique(source.values, return_inverse=True)
    places = zip(centres.tolist(), np.bincount(index, source.probabilities).tolist(), strict=True)
    return Slabs(source.shape, source.spread, list(places), fineness)


class Slabs:
    """Copies of a continuous `shape`, each with a centre and a weight. The rest is a spike at 0."""

    def __init__(
        self, shape: str, scale: float, copies: list[tuple[float, float]], fineness: float
    ) -> None:
        self._density, self._scale, self._fineness = SHAPES[shape].density, scale, fineness
        self._spike = 1 - sum(weight for _, weight in copies)
        self.mean, self.size = 0.0, scale + max(abs(centre) for centre, _ in copies)
        self.variance = sum(weight * (centre**2 + scale**2) for centre, weight in copies)
        low, high = SHAPES[shape].quantile(np.array([_TAIL, 1 - _TAIL]))
        cuts = np.array([low, 0, high] if shape == "laplace" else [low, high])  # at its corner
        self._pieces = [
            (centre, weight, centre + scale * cuts[i], centre + scale * cuts[i + 1])
            for centre, weight in copies
            for i in range(len(cuts) - 1)
        ]
        corners = cuts[self._density(cuts * (1 - 1e-9)) > 1e-6]
        edges = [centre + scale * corners for centre, _ in copies]
        self._features = np.unique(np.concatenate([*edges, [0.0] * (self._spike > 0)]))

    def points(self, sigma: float, *, in_doubt: bool = False) -> tuple[Floats, Floats]:
        near = sigma * np.linspace(-_REACH, _REACH, round(2.4 * _REACH * self._fineness) + 1)
        width = math.hypot(self._scale, sigma) / self._fineness
        parts = [(self._features[:, None] + near).ravel()]
        for *_, low, high in self._pieces:
            first, last = low - _REACH * sigma, high + _REACH * sigma
            parts.append(np.linspace(first, last, math.ceil((last - first) / width) + 1))
        cuts, (nodes, weights) = np.unique(np.concatenate(parts)), _gauss(8)
        radii = np.diff(cuts)[:, None] / 2
        return (cuts[:-1, None] + radii * (nodes + 1)).ravel(), (radii * weights).ravel()

    def posterior(self, y: Floats, sigma: float) -> Posterior:
        origin, (nodes, weights) = _origin(y, sigma), _gauss(round(48 * self._fineness))
        offsets, log_weights = [], []
        for centre, weight, low, high in self._pieces:
            nearest = y.clip(low, high)
            distance = abs(y - nearest)
            radius = (_REACH * sigma) ** 2 / (np.hypot(distance, _REACH * sigma) + distance)
            first = np.maximum(nearest - origin - radius, low - origin)
            half = (np.minimum(nearest - origin + radius, high - origin) - first)[:, None] / 2
            offsets.append(first[:, None] + half * (nodes + 1))
            density = self._density((offsets[-1] + (origin - centre)[:, None]) / self._scale)
            masses = weight / self._scale * half * weights * density
            log_weights.append(np.log(np.maximum(masses, 1e-300)))
        if self._spike > 0:
            offsets.append(-origin[:, None])
            log_weights.append(np.full((len(y), 1), math.log(self._spike)))
        return _posterior(y, sigma, np.hstack(offsets), np.hstack(log_weights))


class Atoms:
    """A discrete law, with any number of values."""

    def __init__(self, values: Floats, weights: Floats, fineness: float) -> None:
        values, weights = values[weights > 0], weights[weights > 0]
        index = np.unique(values.round(_DECIMALS), return_inverse=True)[1]
        self._weights: Floats = np.bincount(index, weights).astype(float)
        self._fineness = fineness
        self._values = np.bincount(index, weights * values) / self._weights
        self.mean, self.size = float(weights @ values), float(abs(values).max())
        self.variance = float(weights @ (values - self.mean) ** 2) * (len(self._values) > 1)

    def pair_errors(self, sigma: float) -> tuple[Floats, Floats]:
        """Return the gaps d between neighbours in units of σ, and the log of each one's error.

        For large d, taking one of the two for the other costs √(w w′) σ² d exp(−d²/8) √(π/2).
        """
        d, logs = np.diff(self._values) / sigma, np.log(self._weights)
        return d, (logs[1:] + logs[:-1] + math.log(np.pi / 2)) / 2 + np.log(sigma**2 * d) - d**2 / 8

    def points(self, sigma: float, *, in_doubt: bool = False) -> tuple[Floats, Floats]:
        centres, reach, gap = self._values, _REACH * sigma, 0.0
        if in_doubt:
            d, errors = self.pair_errors(sigma)
            gap = d[errors.argmax()]  # the posterior turns within σ/d of the middle of a gap
            kept = np.flatnonzero((errors > errors.max() - _NEGLIGIBLE) | (d < _REACH))
            centres = centres[np.union1d(kept, kept + 1)]
            reach += gap * sigma / 2
        # The trapezoidal rule, on the part of a lattice that lies near the atoms.
        step = sigma / (self._fineness * (4 + gap))
        first, last = np.floor((centres - reach) / step), np.ceil((centres + reach) / step)
        first[1:] = np.maximum(first[1:], last[:-1])
        counts = (last - first).astype(np.int64)
        index = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return step * index, np.full(len(index), step)

    def posterior(self, y: Floats, sigma: float) -> Posterior:
        return Posterior(*map(np.concatenate, zip(*self._in_blocks(y, sigma), strict=True)))

    def _in_blocks(self, all_y: Floats, sigma: float) -> Iterator[Posterior]:
        values, weights = self._merged(sigma / (6 * self._fineness**2))
        logs, last = np.log(weights), len(values) - 1
        for y in np.split(all_y, range(_BLOCK, len(all_y), _BLOCK)):
            sides = (values.searchsorted(y) - np.arange(2)[:, None]).clip(0, last)
            radius = np.hypot(abs(values[sides] - y).min(axis=0), _REACH * sigma)
            low = np.minimum(values.searchsorted(y - radius), sides[1])
            high = np.maximum(values.searchsorted(y + radius), sides[0] + 1)
            index = low[:, None] + np.arange((high - low).max())
            is_near, index = index < high[:, None], np.minimum(index, last)
            offsets = values[index] - _origin(y, sigma)[:, None]
            yield _posterior(y, sigma, offsets, np.where(is_near, logs[index], -np.inf))

    def _merged(self, width: float) -> tuple[Floats, Floats]:
        """Return the law with two Gauss points for the atoms in each cell that holds more."""
        values, weights = self._values, self._weights
        if len(values) <= _FEW_ATOMS:
            return values, weights
        cells = np.append(0, np.cumsum(np.diff(np.floor(values / width)) > 0))
        is_crowded = np.bincount(cells) > 2
        masses = np.bincount(cells, weights)
        means = np.bincount(cells, weights * values) / masses
        second, third = (
            (np.bincount(cells, weights * (values - means[cells]) ** order) / masses)[is_crowded]
            for order in (2, 3)
        )
        middle = third / second / 2
        radius, signs = np.sqrt(second + middle**2), np.array([[-1], [1]])
        is_kept = ~is_crowded[cells]
        values = np.append(values[is_kept], means[is_crowded] + middle + signs * radius)
        shares = second / (2 * radius * (radius + signs * middle))
        weights = np.append(weights[is_kept], masses[is_crowded] * shares)
        order = values.argsort()
        return values[order], weights[order]


def _origin(y: Floats, sigma: float) -> Floats:
    """Return the point from which u is measured: y, unless the noise is wider than the law."""
    return y if sigma < 1 else np.zeros(len(y))


def _posterior(y: Floats, sigma: float, offsets: Floats, log_weights: Floats) -> Posterior:
    """Return the posterior from a rule (y, point) for u, which is measured from its `_origin`."""
    origin, rows = _origin(y, sigma), np.arange(len(y))
    logs = log_weights - ((offsets + (origin - y)[:, None]) / sigma) ** 2 / 2
    mode = logs.argmax(axis=1)
    ratios = logs - logs[rows, mode, None]
    weights = np.exp(ratios, np.zeros(ratios.shape), where=ratios > -300)  # denormals are slow
    weights /= (total := weights.sum(axis=1))[:, None]
    from_mode = offsets - offsets[rows, mode, None]  # so that a certain u has no rounding error
    mean = (weights * from_mode).sum(axis=1)
    variance = (weights * (from_mode - mean[:, None]) ** 2).sum(axis=1)
    mean += offsets[rows, mode]
    log_density = logs[rows, mode] + np.log(total / (sigma * math.sqrt(2 * np.pi)))
    return Posterior(log_density, origin + mean, origin - y + mean, variance)
