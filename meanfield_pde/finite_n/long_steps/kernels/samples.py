"""Work on the samples of a batch, which are rows (run, row, tile, TILE) of c and then z."""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.finite_n.long_steps.kernels.rows import STRIP, add_inner_products, add_weighted
from meanfield_pde.sgd.generator import RandomKeys, fill_discrete, fill_uniform
from meanfield_pde.sgd.tiles import LANES, TILE

_FEW_VALUES = 16


@kernel
def fill_uniforms(rows: Floats, row: int, keys: RandomKeys, tiles: int) -> None:
    for run in range(len(rows)):
        fill_uniform(keys[run], rows[run, row, :tiles].ravel())


@kernel
def add_discrete(
    rows: Floats,
    row: int,
    keys: RandomKeys,
    tiles: Integers,
    spread: float,
    values: Floats,
    cumulative: Floats,
) -> None:
    """Turn a row of a source's shape into the source."""
    work = np.empty(rows.shape[2] * TILE)
    for run in range(len(rows)):
        out = rows[run, row, : tiles[run]].ravel()
        if len(values) > _FEW_VALUES:
            fill_discrete(keys[run], values, cumulative, work[: len(out)])
            for j in range(len(out)):
                out[j] = spread * out[j] + work[j]
            continue
        fill_uniform(keys[run], work[: len(out)])
        for j in range(len(out)):
            out[j] = spread * out[j] + values[0]
        for i in range(len(values) - 1):  # a pass for each step of the staircase vectorizes
            threshold, rise = cumulative[i], values[i + 1] - values[i]
            for j in range(len(out)):
                out[j] += rise if work[j] > threshold else 0.0


@kernel
def score_arguments(rows: Floats, frame: Floats, tiles: Integers) -> Floats:
    """Return v = [Q, S] [c; z] for each sample."""
    v = np.zeros((len(rows), frame.shape[1], tiles.max(), TILE))
    for run in range(len(rows)):
        for i in range(v.shape[1]):
            for tile in range(0, tiles[run], STRIP):
                add_weighted(v[run, i, tile:], frame[run, i], rows[run], tile)
    return v


@kernel
def part_sums(rows: Floats, f: Floats, drawn: Integers, bounds: Integers) -> Floats:
    """Return the sums of f [c, z, f]ᵀ over the `drawn` samples, between each two tile `bounds`."""
    k, size, lanes = f.shape[1], rows.shape[1], np.zeros((1, LANES))
    out = np.zeros((len(rows), bounds.shape[1], k, size + k))
    for run in range(len(rows)):
        for i in range(k):
            for spare in range(drawn[run], bounds[run, -1] * TILE):
                f[run, i, spare // TILE, spare % TILE] = 0.0
        for part in range(1, bounds.shape[1]):
            first, last = bounds[run, part - 1], bounds[run, part]
            add_inner_products(out[run, part, :, :size], f[run], rows[run], first, last, lanes)
            add_inner_products(out[run, part, :, size:], f[run], f[run], first, last, lanes)
    return out
