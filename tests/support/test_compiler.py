"""The package's shorter instructions and its tiles, against Python and NumPy on the same code."""

import itertools
import math

import numba
import numpy as np
import pytest

from meanfield_pde._support import tiles
from meanfield_pde._support.lowering import BriefCompiler
from meanfield_pde._support.tiles import TERMS, TILE

brief = numba.njit(pipeline_class=BriefCompiler)


def index(table, i, j):
    row = table[i]
    row[j, -1] = i
    table[j, i, 0] += row[-1][j] + table[i, j][1]
    return row, table[i, j, j]


def count(start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = 3 * total + i
    return total


def extremes(x, y, i):
    return min(x, y), max(x, y), min(x, i, y), max(i, 1), x // 2 + i % 3 - x**2


def on_tiles(source, start, step, out):
    weights = tiles.tiles_at(source, start, 1)
    sums = tiles.weighted_sum(weights, source, (start, step))
    tiles.write(out, 0, tiles.first(TILE - 3, abs(sums), 2.0 * tiles.read(source, start)))
    return tiles.total(sums)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_indices_count_from_either_end_and_views_share_their_array(layout):
    compiled = brief(index)
    for i, j in itertools.product([-3, -1, 0, 2], repeat=2):
        ours, theirs = (np.arange(60.0).reshape(3, 4, 5).copy(layout) for _ in range(2))
        np.testing.assert_equal(compiled(ours, i, j), index(theirs, i, j))
        np.testing.assert_equal(ours, theirs)


def test_ranges_run_both_ways_and_may_be_empty():
    compiled = brief(count)
    for bounds in itertools.product([-4, 0, 5], [-4, 0, 5], [-3, -1, 1, 2]):
        assert compiled(*bounds) == count(*bounds)


def test_min_and_max_keep_a_nan_that_comes_first():
    compiled = brief(extremes)
    for numbers in itertools.product([-1.5, 2.0, math.nan], [0.5, math.nan], [-2, 3]):
        np.testing.assert_equal(compiled(*numbers), extremes(*numbers))


def test_tiles_read_zeros_beyond_both_ends_and_write_nothing_there():
    compiled, source = brief(on_tiles), np.random.default_rng(0).normal(size=3 * TERMS + TILE)
    for start, step in itertools.product(range(-2 * TILE, len(source) + 2), [1, 3]):
        ours, theirs = np.zeros((2, TILE))
        total = compiled(source, start, step, ours[:-1])
        assert total == pytest.approx(on_tiles(source, start, step, theirs[:-1]), abs=1e-13)
        np.testing.assert_allclose(ours, theirs, atol=1e-14)
