"""Shifted lattice rules, for more dimensions than a product of Gauss rules can cover."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.cubature.family import Frame, Levels
from meanfield_pde.model.sources import Source

_FEWEST, _FEWEST_FOR_A_VALUE = 6, 3  # binary logarithms of counts
_SEARCH, _FEWEST_TRIES = 2**23, 12  # the work spent on choosing a lattice
_ROUNDING = 2.0**-53


class Coordinates:
    """A sample as a function of standard normals, and of uniforms for its discrete parts."""

    def __init__(self, k: int, sources: Sequence[Source], reads_noise: bool) -> None:
        self._sources = dict(enumerate(sources, k))
        is_continuous = [*[True] * k, *(each.spread > 0 for each in sources), reads_noise]
        self._continuous, self._rows = np.flatnonzero(is_continuous), len(is_continuous)
        self._discrete = [row for row, each in self._sources.items() if len(each.values) > 1]
        self.normals, self.uniforms = len(self._continuous), len(self._discrete)

    def rule(self, normals: int, log_count: int, seed: int) -> tuple[Floats, Floats, Floats]:
        """Return a `_lattice_rule` with so many normals. A few discrete values are all taken."""
        chances = [np.array(self._sources[row].probabilities) for row in self._discrete]
        log_values = math.ceil(sum(math.log2(len(each)) for each in chances))
        if not 0 < log_values <= log_count - _FEWEST_FOR_A_VALUE:
            return _lattice_rule(normals, self.uniforms, log_count, seed)
        x, _, weights = _lattice_rule(normals, 0, log_count - log_values, seed)
        middles = np.meshgrid(*(each.cumsum() - each / 2 for each in chances))
        uniforms = np.reshape(middles, (len(chances), -1))
        shares = np.prod(np.meshgrid(*chances), axis=0).ravel()
        return np.tile(x, len(shares)), uniforms.repeat(len(weights), 1), np.kron(shares, weights)

    def samples(self, normals: Floats, uniforms: Floats) -> Floats:
        out = np.zeros((self._rows, normals.shape[1]))
        out[self._continuous] = normals
        for row, source in self._sources.items():
            if source.shape != "gaussian" and source.spread:
                chance = ndtr(out[row]).clip(_ROUNDING, 1 - _ROUNDING)
                out[row] = SHAPES[source.shape].quantile(chance)
            out[row] *= source.spread
        for row, chance in zip(self._discrete, uniforms, strict=True):
            source = self._sources[row]
            bounds = np.cumsum(source.probabilities[:-1])
            out[row] += np.take(source.values, bounds.searchsorted(chance))
        return out


def _lattice_rule(
    normals: int, uniforms: int, log_count: int, seed: int
) -> tuple[Floats, Floats, Floats]:
    """Return so many rows of normals and of uniforms, and the points' weights.

    The normals are drawn too wide and weighted back. Then the integrand vanishes on the cube's
    faces, and is periodic, as a lattice needs. A linear map then makes their mean and
    their covariance exact.
    """
    if not normals + uniforms:
        return np.zeros((0, 1)), np.zeros((0, 1)), np.ones(1)
    count, shift = 2**log_count, np.random.default_rng(seed).random((normals + uniforms, 1))
    cube = (np.outer(_generator(len(shift), count), np.arange(count)) % count / count + shift) % 1
    variance = 1 + 2 / max(normals, 1)
    x = np.sqrt(variance) * ndtri(cube[:normals].clip(_ROUNDING))
    weights = np.exp((1 / variance - 1) / 2 * ((x * x).sum(axis=0) - normals))
    weights /= weights.sum()
    if len(weights) > 4 * normals:
        x -= (x @ weights)[:, None]
        variances, axes = np.linalg.eigh((x * weights) @ x.T)
        x = (axes / np.sqrt(variances)) @ axes.T @ x
    return x, cube[normals:], weights


@lru_cache(maxsize=256)
def _generator(dimensions: int, count: int) -> Integers:
    """Return a lattice's generating vector, built component by component (Sloan and Reztsov, 2002).

    Each is the best of some odd numbers, by the worst error on periodic functions with a corner.
    """
    index, rng = np.arange(count // 2 + 1), np.random.default_rng(0)  # the rest mirror these
    x = np.arange(count) / count
    kernel = 1 + min(1, 3 / dimensions) * np.pi**2 * (x * x - x + 1 / 6)
    generator, product = [1], kernel[index] * np.where(index % (count // 2), 2, 1)
    tries = max(_FEWEST_TRIES, min(_SEARCH // (count * dimensions), count // 4))
    for _ in range(dimensions - 1):
        odd = 1 + 2 * rng.choice(count // 4, min(tries, count // 4), replace=False)
        best = min(odd.tolist(), key=lambda z: product @ kernel[index * z & count - 1])
        generator.append(best)
        product = product * kernel[index * best & count - 1]
    return np.array(generator)


class LatticeRules:
    """One axis, for the count. Each point has a twin with −z, which J needs where L is small."""

    lowest: Levels = (_FEWEST,)
    shifted_axis: int | None = 0

    def __init__(self, k: int, coordinates: Coordinates, seed: int) -> None:
        self._k, self._coordinates, self._seed = k, coordinates, seed
        self._rule = lru_cache(2)(self._twins)

    def finer(self, levels: Levels) -> list[Levels]:
        return [(levels[0] + 2,)]

    def size(self, levels: Levels) -> float:
        return 2.0 ** (levels[0] + 1)

    def rule(self, levels: Levels, frame: Frame) -> tuple[Floats, Floats]:
        return self._rule(*levels)

    def _twins(self, log_count: int) -> tuple[Floats, Floats]:
        coordinates = self._coordinates
        *points, weights = coordinates.rule(coordinates.normals, log_count, self._seed)
        samples = np.tile(coordinates.samples(*points), 2)
        samples[: self._k, len(weights) :] *= -1
        return samples, np.tile(weights / 2, 2)
