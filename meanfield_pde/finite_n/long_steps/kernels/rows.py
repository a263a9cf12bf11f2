"""Sums and products of long rows.

Rows are arrays (run, row, tile, TILE), with zeros past the last coordinate. A kernel works on the
runs in `slots`, and its other arrays have an entry for each of those.
"""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde._support.vectors import store
from meanfield_pde.sgd.compiled_functions import apply_loop
from meanfield_pde.sgd.generator import RandomKeys, fill_normal
from meanfield_pde.sgd.nonlinearities import COMPILED, L1
from meanfield_pde.sgd.tiles import LANES, TILE, add_dot, load, take, times_sign, zero

STRIP = 4  # tiles that are summed side by side, so that no sum waits for the one before

_TILES_AT_ONCE = 32  # of a few rows, they stay in the first-level cache


def tiles_for(count: Any) -> Any:
    """Return the number of tiles in the whole strips that hold `count` numbers."""
    return -(-count // (STRIP * TILE)) * STRIP


@inlined
def add_weighted(sums: Floats, weights: Floats, rows: Floats, tile: int) -> None:
    """Add weights · rows, on the strip from this tile, to `sums` (STRIP, TILE)."""
    a, b, c, d = load(sums, (0,)), load(sums, (1,)), load(sums, (2,)), load(sums, (3,))
    for j in range(len(weights)):
        w = weights[j]
        a, b = a + w * load(rows, (j, tile)), b + w * load(rows, (j, tile + 1))
        c, d = c + w * load(rows, (j, tile + 2)), d + w * load(rows, (j, tile + 3))
    for index, total in enumerate((a, b, c, d)):
        store(sums, (index,), total)


@inlined
def add_inner_products(
    out: Floats, left: Floats, right: Floats, first: int, last: int, lanes: Any
) -> None:
    """Add left · rightᵀ over the tiles from `first` to `last`. `lanes` (1, LANES) are zeros.

    Two rows meet two at a time, which halves the loads. An odd last row stands in for its partner.
    """
    for i in range(0, len(left), 2):
        next_i = min(i + 1, len(left) - 1)
        for j in range(0, len(right), 2):
            next_j = min(j + 1, len(right) - 1)
            a = b = c = d = zero()
            for tile in range(first, last):
                x, next_x = load(left, (i, tile)), load(left, (next_i, tile))
                y, next_y = load(right, (j, tile)), load(right, (next_j, tile))
                a, b, c, d = a + x * y, b + x * next_y, c + next_x * y, d + next_x * next_y
            for corner, total in enumerate((a, b, c, d)):
                row, column = i + corner // 2, j + corner % 2
                if row < len(left) and column < len(right):
                    add_dot(lanes, (0,), total, zero() + 1.0)
                    out[row, column] += take(lanes, (0,))


@kernel
def fill_gaussians(
    rows: Floats, slots: Integers, first: int, last: int, keys: RandomKeys, tiles: Integers
) -> None:
    """Draw standard normals into each run's first `tiles`, in the rows from `first` to `last`."""
    scratch = np.empty((rows.shape[2], TILE), np.float32)
    for run in range(len(slots)):
        out, singles = rows[slots[run], first:last], scratch[: tiles[run]]
        for row in range(len(out)):
            fill_normal(keys[run], row * singles.size, singles.ravel())
            for tile in range(len(singles)):
                store(out, (row, tile), load(singles, (tile,)))


@kernel
def combine_and_measure(
    U: Floats,
    rows: Floats,
    slots: Integers,
    weights: Floats,
    out: Floats,
    targets: tuple[int, int],
    phi: tuple[int, int, int],
    measured: tuple[int, int],
) -> Floats:
    """Store x = weights · [U; rows] and φ(x), and while they are in the cache, take products.

    Parameters
    ----------
    weights : (run, k, row)
        With k = 0 it only measures.
    out, targets
        The rows, which may be `rows`, and the first of them for x and for φ(x). Either is left out
        if its row is negative.
    phi
        φ's code, the address of its loop if it is COMPILED, and the number of coordinates.
    measured
        The first and the last of the rows of `out` whose products are returned: those with U, and
        with all rows before the last.
    """
    (first, last), p, tiles = measured, len(U), U.shape[1]
    products = np.zeros((len(slots), last - first, p + last))
    sums, lanes = np.zeros((weights.shape[1], STRIP, TILE)), np.zeros((1, LANES))
    for run in range(len(slots)):
        mine = out[slots[run]]
        _combine(U, rows[slots[run]], weights[run], mine, sums, targets[0], targets[1], phi)
        for begin in range(0, tiles, _TILES_AT_ONCE):
            end = min(begin + _TILES_AT_ONCE, tiles)
            add_inner_products(products[run, :, :p], mine[first:last], U, begin, end, lanes)
            add_inner_products(
                products[run, :, p:], mine[first:last], mine[:last], begin, end, lanes
            )
    return products


@inlined
def _combine(
    U: Floats,
    rows: Floats,
    weights: Floats,
    out: Floats,
    sums: Floats,
    x_at: int,
    phi_at: int,
    phi: tuple[int, int, int],
) -> None:
    code, address, coordinates = phi
    for first in range(0, U.shape[1], STRIP):
        for i in range(len(sums)):
            add_weighted(sums[i], weights[i, : len(U)], U, first)
            add_weighted(sums[i], weights[i, len(U) :], rows, first)
        for i in range(len(sums)):
            for index in range(STRIP):
                x, tile = load(sums, (i, index)), first + index
                store(sums, (i, index), zero())
                if x_at >= 0:
                    store(out, (x_at + i, tile), x)
                if phi_at >= 0:
                    store(out, (phi_at + i, tile), times_sign(1.0, x) if code == L1 else x)
            if phi_at >= 0 and code == COMPILED:  # beyond the coordinates, x = 0 stays
                count = min(STRIP * TILE, coordinates - first * TILE)
                apply_loop(address, out[phi_at + i, first], count)
