"""The solver's tiles, as in `vectors`, and how they are read from arrays of any length."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import operator
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from meanfield_pde._support.jit import inlined
from meanfield_pde._support.vectors import (
    CACHE_LINE,
    Tile,
    TileType,
    broadcast,
    call,
    compiles,
    members,
    sum_of_lanes,
    zero_and_load,
)

# Two registers hide the latency of an operation, and more would leave too few for an elimination.
TILE = 16 if "+avx512f" in get_host_cpu_features() else 8
TERMS = 9  # of a weighted sum, which is unrolled

_TILE_TYPE = TileType(TILE)
_VECTOR = _TILE_TYPE.vector
_TERMS_TYPE, _TERMS = types.UniTuple(_TILE_TYPE, TERMS), ir.ArrayType(_VECTOR, TERMS)
_LANES = np.arange(TILE)
_INDICES = ir.VectorType(cgutils.intp_t, TILE)
_ALIGNMENT = ir.IntType(32)(8)

zero, load = zero_and_load(_TILE_TYPE)


def read(array: NDArray[Any], start: int) -> Tile:
    """Return the tile at `start` in the flattened array, with zeros beyond both its ends."""
    places = start + _LANES
    return np.where((places >= 0) & (places < array.size), array.take(places, mode="clip"), 0.0)


def read_inside(array: NDArray[Any], start: int) -> Tile:
    """Return the tile at `start` in the flattened array, which must hold every lane."""
    return array.ravel()[start + _LANES]


def write(array: NDArray[Any], start: int, tile: Tile) -> None:
    """Write the tile into the flattened array at `start` ≥ 0, as far as the array goes."""
    array.flat[start : start + TILE] = tile[: array.size - start]


@inlined
def add(array: NDArray[Any], start: int, count: int, tile: Tile) -> None:
    """Add the first `count` lanes of the tile to the flattened array at `start` ≥ 0."""
    write(array, start, read(array, start) + first(count, tile, zero()))


def first(count: int, tile: Tile, rest: Tile) -> Tile:
    """Return the first `count` lanes of `tile`, and the other lanes of `rest`."""
    return np.where(count > _LANES, tile, rest)


def prefetch(array: NDArray[Any], start: int) -> None:
    """Ask for the tile at `start` in the flattened array, or beyond it, to be fetched meanwhile."""


def total(tile: Tile) -> float:
    return float(tile.sum())


def numbers_at(array: NDArray[Any], start: int, step: int) -> tuple[Tile, ...]:
    """Return `TERMS` numbers of the flattened array, `step` apart, each as a whole tile."""
    return tuple(np.full(TILE, array.flat[start + m * step]) for m in range(TERMS))


def tiles_at(array: NDArray[Any], start: int, step: int) -> tuple[Tile, ...]:
    """Return `TERMS` tiles as `read` does, whose starts are `step` apart."""
    return tuple(read(array, start + m * step) for m in range(TERMS))


def weighted_sum(weights: tuple[Tile, ...], array: NDArray[Any], steps: tuple[int, int]) -> Tile:
    """Return the sum of the `tiles_at` a start and a step, times the `weights`."""
    return sum(map(operator.mul, weights, tiles_at(array, *steps)))


def _tile_at(builder, data, start):
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _fits(builder, start, span, size):
    """Return whether `span` numbers from `start` on lie within `size`, by one test in a loop."""
    count = builder.sub(size, builder.sub(span, span.type(1)))  # of the starts that fit
    count = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))
    return builder.icmp_unsigned("<", start, count)


def _window(context, builder, array_type, array, start):
    """Return a tile's address, whether it lies inside, and what gives a masked access instead."""
    assert array_type.dtype == types.float64
    data, size = members(context, builder, array_type, array, "data", "nitems")

    def masked():
        places = builder.add(broadcast(builder, start, TILE), _INDICES(_LANES.tolist()))
        lanes = builder.icmp_unsigned("<", places, broadcast(builder, size, TILE))
        # Some processors are very slow at an address that is not mapped, whatever the mask.
        reach = (builder.add(each, each.type(TILE)) for each in (start, size))
        near = builder.select(builder.icmp_unsigned("<", *reach), start, start.type(0))
        return _tile_at(builder, data, near), _ALIGNMENT, lanes

    return _tile_at(builder, data, start), _fits(builder, start, size.type(TILE), size), masked


def _read(context, builder, *array_and_start):
    pointer, is_inside, masked = _window(context, builder, *array_and_start)
    tile = cgutils.alloca_once(builder, _VECTOR)
    with builder.if_else(is_inside, likely=True) as (inside, at_an_end):
        with inside:
            builder.store(builder.load(pointer, align=8), tile)
        with at_an_end:
            given = *masked(), _VECTOR(None)
            builder.store(call(builder, f"llvm.masked.load.v{TILE}f64.p0", _VECTOR, *given), tile)
    return builder.load(tile)


@compiles(read, _TILE_TYPE)
def _(context, builder, signature, arguments):
    return _read(context, builder, signature.args[0], *arguments)


@compiles(read_inside, _TILE_TYPE)
def _(context, builder, signature, arguments):
    return builder.load(_window(context, builder, signature.args[0], *arguments)[0], align=8)


@compiles(write, types.void)
def _(context, builder, signature, arguments):
    pointer, is_inside, masked = _window(context, builder, signature.args[0], *arguments[:2])
    with builder.if_else(is_inside, likely=True) as (inside, at_an_end):
        with inside:
            builder.store(arguments[2], pointer, 8)
        with at_an_end:
            given = arguments[2], *masked()
            call(builder, f"llvm.masked.store.v{TILE}f64.p0", ir.VoidType(), *given)


@compiles(first, _TILE_TYPE)
def _(context, builder, signature, arguments):
    count, tile, rest = arguments
    lanes = builder.icmp_signed(">", broadcast(builder, count, TILE), _INDICES(_LANES.tolist()))
    return builder.select(lanes, tile, rest)


@compiles(prefetch, types.void)
def _(context, builder, signature, arguments):
    (data,) = members(context, builder, signature.args[0], arguments[0], "data")
    to_read_and_keep = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
    for lane in range(0, TILE, CACHE_LINE // 8):
        line = builder.gep(data, [builder.add(arguments[1], cgutils.intp_t(lane))])
        line = builder.bitcast(line, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *to_read_and_keep)


@compiles(total, types.float64)
def _(context, builder, signature, arguments):
    return sum_of_lanes(builder, arguments[0])


@compiles(numbers_at, _TERMS_TYPE)
def _(context, builder, signature, arguments):
    (data,) = members(context, builder, signature.args[0], arguments[0], "data")
    numbers = [builder.load(builder.gep(data, [at])) for at in _starts(builder, *arguments[1:])]
    return cgutils.pack_array(builder, [broadcast(builder, number, TILE) for number in numbers])


@compiles(tiles_at, _TERMS_TYPE)
def _(context, builder, signature, arguments):
    array, start, step = arguments
    tiles = cgutils.alloca_once(builder, _TERMS)
    for term, tile in _each_term(context, builder, signature.args[0], array, start, step):
        builder.store(tile, builder.gep(tiles, [step.type(0), term]))
    return builder.load(tiles)


@compiles(weighted_sum, _TILE_TYPE)
def _(context, builder, signature, arguments):
    weights, array, steps = arguments
    start, step = cgutils.unpack_tuple(builder, steps)
    data, size = members(context, builder, signature.args[1], array, "data", "nitems")
    span = builder.add(builder.mul(step, step.type(TERMS - 1)), step.type(TILE))
    out = cgutils.alloca_once_value(builder, _VECTOR(None))
    add, times = (partial(each, flags=["contract"]) for each in (builder.fadd, builder.fmul))
    # The branches must differ in form, or LLVM would merge their sums and spill every tile.
    with builder.if_else(_fits(builder, start, span, size), likely=True) as (inside, at_an_end):
        with inside:
            rows = [builder.gep(data, [at]) for at in _starts(builder, step.type(0), step)]
            tiles = (builder.load(_tile_at(builder, row, start), align=8) for row in rows)
            terms = map(times, cgutils.unpack_tuple(builder, weights), tiles)
            builder.store(reduce(add, terms), out)
        with at_an_end:
            kept = cgutils.alloca_once_value(builder, weights)
            for term, tile in _each_term(context, builder, signature.args[1], array, start, step):
                weight = builder.load(builder.gep(kept, [step.type(0), term]))
                builder.store(add(builder.load(out), times(weight, tile)), out)
    return builder.load(out)


def _each_term(context, builder, array_type, array, start, step):
    """Yield a term's index and its tile once, inside a compiled loop over the terms."""
    with cgutils.for_range(builder, step.type(TERMS)) as loop:
        at = builder.add(start, builder.mul(loop.index, step))
        yield loop.index, _read(context, builder, array_type, array, at)


def _starts(builder, start, step):
    return list(accumulate([step] * (TERMS - 1), builder.add, initial=start))
