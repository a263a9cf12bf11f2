"""The samples of a step: how far their sums f cᵀ, f zᵀ and f fᵀ stray from the means.

A sample has the sources c and a part z ~ N(0, I) along the estimates, so f = f(Q c + S z). Of the
N samples in a step, m ≤ N are drawn, and their excess is scaled by √(N/m). That has the exact
covariance, with no need of the score's fourth moments, and where m = N the exact law.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde._support.vectors import aligned_zeros
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.kernels.matrices import outside_root
from meanfield_pde.finite_n.long_steps.kernels.rows import STRIP, fill_gaussians, tiles_for
from meanfield_pde.finite_n.long_steps.kernels.samples import (
    add_discrete,
    fill_uniforms,
    part_sums,
    score_arguments,
)
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.sgd.generator import RandomKeys, subkeys
from meanfield_pde.sgd.tiles import TILE

_PARTS = 8  # of a batch, whose sums give the path within the step


class Batch(NamedTuple):
    """The excess over n of [f cᵀ, f zᵀ, f fᵀ], summed up to each of the `shares` of the step."""

    excess: Floats  # (run, part, k, p + 2k)
    shares: Floats  # (run, part), from 0 to 1
    frame: Floats  # [Q, S]


class Sampler:
    """Draws batches of up to `size` samples, for up to `runs` runs at once."""

    def __init__(self, problem: Problem, n: int, size: int, runs: int) -> None:
        self._problem, self._n, self._size = problem, n, size
        self._rows = aligned_zeros(runs, problem.p + problem.k, tiles_for(size), TILE)
        self._laws = [
            (np.array(source.values, float), np.cumsum(source.probabilities, dtype=float))
            for source in problem.sources
        ]

    def rows(self, count: Integers, keys: RandomKeys) -> Floats:
        """Draw c and z for so many samples of each run. The next draw overwrites them."""
        k, p = self._problem.k, self._problem.p
        tiles, rows = tiles_for(count), self._rows[: len(keys)]
        streams = subkeys(keys, np.arange(2 * p + 1)[:, None])
        for row in range(p):
            self._draw_source(rows, row, tiles, streams[2 * row], streams[2 * row + 1])
        fill_gaussians(rows, np.arange(len(rows)), p, p + k, streams[-1], tiles)
        return rows

    def batch(self, field: Field, samples: Integers, keys: RandomKeys) -> Batch:
        """Draw the batches of steps of so many `samples`, with the overlaps of `field`."""
        p, drawn = self._problem.p, np.minimum(samples, self._size)
        tiles, rows = tiles_for(drawn), self.rows(drawn, keys)
        frame = np.concatenate([field.Q, outside_root(field.Q)], axis=2)
        v = score_arguments(rows, frame, tiles)
        f = np.require(score_of(self._problem)(v.ravel()), float, ["C", "W"]).reshape(v.shape)
        bounds = tiles[:, None] * np.arange(_PARTS + 1) // (_PARTS * STRIP) * STRIP
        sums = part_sums(rows, f, drawn, bounds).cumsum(1)

        mean = np.concatenate([field.slope[..., None] * frame, field.C], 2)
        mean[..., :p] += field.psi  # by Stein's lemma
        counts = np.minimum(bounds * TILE, drawn[:, None])
        sums -= counts[..., None, None] * mean[:, None]
        sums *= (np.sqrt(samples / drawn) / self._n)[:, None, None, None]
        return Batch(sums, counts / drawn[:, None], frame)

    def _draw_source(self, rows: Floats, row: int, tiles: Integers, *keys: RandomKeys) -> None:
        source = self._problem.sources[row]
        used = rows[:, row, : tiles.max()]
        if source.spread and source.shape == "gaussian":
            fill_gaussians(rows, np.arange(len(rows)), row, row + 1, keys[0], tiles)
        elif source.spread:
            fill_uniforms(rows, row, keys[0], tiles.max())
            used[:] = SHAPES[source.shape].quantile(used)
        add_discrete(rows, row, keys[1], tiles, source.spread, *self._laws[row])
