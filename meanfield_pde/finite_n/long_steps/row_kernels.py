"""Sums and products of long rows.

Rows are arrays (run, row, tile, TILE), with zeros past the last coordinate. A kernel works on the
runs in `slots`, and its other arrays have an entry for each of those.
"""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.sgd.compilation import inlined
from meanfield_pde.sgd.generator import Keys, fill_normal
from meanfield_pde.sgd.nonlinearities import penalty
from meanfield_pde.sgd.tiles import LANES, TILE, add_dot, load, store, take, zero

_TILES_AT_ONCE = 16  # of all the rows, they stay in the first-level cache


@inlined
def weighted(total: Any, weights: Floats, rows: Floats, tile: int) -> Any:
    """total + weights · rows, on one tile."""
    for j in range(len(weights)):
        total = total + weights[j] * load(rows, (j, tile))
    return total


@inlined
def add_products(
    out: Floats, left: Floats, right: Floats, first: int, last: int, lanes: Any
) -> None:
    """Add left · rightᵀ over the tiles from `first` to `last`. `lanes` (1, LANES) are zeros."""
    for i in range(len(left)):
        for j in range(len(right)):
            total: Any = zero()
            for tile in range(first, last):
                total = total + load(left, (i, tile)) * load(right, (j, tile))
            add_dot(lanes, (0,), total, zero() + 1.0)
            out[i, j] += take(lanes, (0,))


@kernel
def products(U: Floats, rows: Floats, slots: Integers, first: int, last: int) -> Floats:
    """Of the rows from `first` to `last`, with U and with all the rows before `last`."""
    p, tiles = len(U), U.shape[1]
    out, lanes = np.zeros((len(slots), last - first, p + last)), np.zeros((1, LANES))
    for run in range(len(slots)):
        left, right = rows[slots[run], first:last], rows[slots[run], :last]
        for begin in range(0, tiles, _TILES_AT_ONCE):
            end = min(begin + _TILES_AT_ONCE, tiles)
            add_products(out[run, :, :p], left, U, begin, end, lanes)
            add_products(out[run, :, p:], left, right, begin, end, lanes)
    return out


@kernel
def combine(
    U: Floats,
    rows: Floats,
    slots: Integers,
    weights: Floats,
    out: Floats,
    x_at: int,
    phi_at: int,
    code: int,
    inverse_scale: float,
) -> None:
    """Put x = weights · [U; rows] into `out` from the row `x_at`, and φ(x) from the row `phi_at`.

    Either is left out if its row is negative. `out` may be `rows`. φ is the built-in `code`.
    """
    p, k = len(U), weights.shape[1]
    sums = np.empty((k, TILE))
    for run in range(len(slots)):
        own, target = rows[slots[run]], out[slots[run]]
        for tile in range(U.shape[1]):
            for i in range(k):
                x = weighted(zero(), weights[run, i, :p], U, tile)
                store(sums, (i,), weighted(x, weights[run, i, p:], own, tile))
            for i in range(k):
                x = load(sums, (i,))
                if x_at >= 0:
                    store(target, (x_at + i, tile), x)
                if phi_at >= 0:
                    store(target, (phi_at + i, tile), penalty(code, 1.0, inverse_scale, x))


@kernel
def fill_white(
    rows: Floats, slots: Integers, keys: Keys, tiles: Integers, first: int, last: int
) -> None:
    """Standard normals, in a run's first so many `tiles` of the rows from `first` to `last`."""
    singles = np.empty((rows.shape[2], TILE), np.float32)
    for run in range(len(slots)):
        own, count = rows[slots[run]], tiles[run] * TILE
        for row in range(first, last):
            fill_normal(keys[run], row * count, singles.ravel()[:count])
            for tile in range(tiles[run]):
                store(own, (row, tile), load(singles, (tile,)))
