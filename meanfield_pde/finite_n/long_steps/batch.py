"""The samples of a step: how far their sums f cᵀ, f zᵀ and f fᵀ stray from the means.

A sample has the sources c and a part z ~ N(0, I) along the estimates, so f = f(Q c + S z). Of the
N samples in a step, m ≤ N are drawn, and their excess is scaled by √(N/m). That has the exact
covariance, with no need of the score's fourth moments, and where m = N the exact law.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.finite_n.long_steps.factors import outside_root
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.kernels.rows import (
    STRIP,
    tiles_for,
)
from meanfield_pde.finite_n.long_steps.kernels.samples import (
    add_discrete,
    fill_gaussians,
    fill_uniforms,
    part_sums,
    project,
)
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.sources import Source
from meanfield_pde.sgd.generator import Keys, subkeys
from meanfield_pde.sgd.tiles import TILE, aligned_zeros

_PARTS = 8  # of a batch, whose sums give the path within the step
_LEAST_SIZE, _MOST_SIZE = 512, 2**16


class Batch(NamedTuple):
    """The excess over n of [f cᵀ, f zᵀ, f fᵀ], summed up to each of the `shares` of the step."""

    excess: Floats  # (run, part, k, p + 2k)
    shares: Floats  # (run, part), from 0 to 1
    frame: Floats  # [Q, S]


def batch_size(problem: Problem, coordinates: int) -> int:
    """The largest m: enough that a few steps see their fair share of the tail of f².

    That takes about as many as its kurtosis, which is 2900 for the cube of a Gaussian. It is judged
    for a Gaussian v, and for each source alone.
    """
    grid, kurtosis = np.linspace(-1, 1, 401), 0.0
    for source in {Source(spread=1.0, shape="gaussian"), *problem.sources}:
        shape = SHAPES[source.shape]
        z = shape.reach * grid if source.spread else np.zeros(1)
        weights = np.outer(source.probabilities, shape.density(z)).ravel()
        with np.errstate(all="ignore"):
            f4 = problem.score(np.add.outer(source.values, source.spread * z).ravel()) ** 4
            kurtosis = np.fmax(kurtosis, weights.sum() * (weights @ f4**2) / (weights @ f4) ** 2)
    return int(min(max(kurtosis / 3, coordinates / 8, _LEAST_SIZE), _MOST_SIZE))


class Sampler:
    """It has room for the batches of so many runs."""

    def __init__(self, problem: Problem, dynamics: Dynamics, size: int, runs: int) -> None:
        self._problem, self._dynamics, self._size = problem, dynamics, size
        self._rows = aligned_zeros(runs, problem.p + problem.k, tiles_for(size), TILE)
        self._laws = [
            (np.array(source.values, float), np.cumsum(source.probabilities, dtype=float))
            for source in problem.sources
        ]

    def draw(self, field: Field, samples: Integers, keys: Keys) -> Batch:
        """For steps of so many `samples`, with the overlaps of `field`."""
        k, p, drawn = self._problem.k, self._problem.p, np.minimum(samples, self._size)
        tiles, rows = tiles_for(drawn), self._rows[: len(keys)]
        streams = subkeys(keys, np.arange(2 * p + 1)[:, None])
        for row in range(p):
            self._draw_source(rows, row, tiles, streams[2 * row], streams[2 * row + 1])
        fill_gaussians(rows, p, p + k, streams[-1], tiles)
        frame = np.concatenate([field.Q, outside_root(field.Q)[0]], axis=2)
        v = project(rows, frame, tiles)
        f = np.require(self._problem.score(v.ravel()), float, ["C", "W"]).reshape(v.shape)
        bounds = tiles[:, None] * np.arange(_PARTS + 1) // (_PARTS * STRIP) * STRIP
        sums = part_sums(rows, f, drawn, bounds).cumsum(1)

        mean = np.concatenate([self._dynamics.mean_slope(field.Q)[..., None] * frame, field.C], 2)
        mean[..., :p] += field.psi  # by Stein's lemma
        counts = np.minimum(bounds * TILE, drawn[:, None])
        sums -= counts[..., None, None] * mean[:, None]
        sums *= (np.sqrt(samples / drawn) / self._dynamics.n)[:, None, None, None]
        return Batch(sums, counts / drawn[:, None], frame)

    def _draw_source(self, rows: Floats, row: int, tiles: Integers, *keys: Keys) -> None:
        source = self._problem.sources[row]
        used = rows[:, row, : tiles.max()]
        if source.spread and source.shape == "gaussian":
            fill_gaussians(rows, row, row + 1, keys[0], tiles)
        elif source.spread:
            fill_uniforms(rows, row, keys[0], tiles.max())
            used[:] = SHAPES[source.shape].quantile(used)
        add_discrete(rows, row, keys[1], tiles, source.spread, *self._laws[row])
