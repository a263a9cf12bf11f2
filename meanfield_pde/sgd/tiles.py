"""The simulators' arrays as tiles, and the operations on them that only they need.

Numba vectorizes a loop only if it knows how many sums the loop keeps, and ours depends on k.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from meanfield_pde._support.vectors import (
    CACHE_LINE,
    TileType,
    address,
    aligned_zeros,
    broadcast,
    shuffle,
    sum_of_lanes,
    zero_and_load,
)

TILE = 16  # on every processor, since a seed's draws are laid out by it
LANES = 8  # a sum over tiles is kept as this many partial sums
_REGISTERS = 256  # holds either scratch array of the full chain, at every unrolled k
_TILE_TYPE = TileType(TILE)
_VECTOR = _TILE_TYPE.vector

zero, load = zero_and_load(_TILE_TYPE)


def tiled(rows: NDArray[Any]) -> NDArray[Any]:
    """Return (row, n) as (tile, row, TILE), with zeros past coordinate n."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % TILE)])
    return aligned(padded.reshape(len(rows), -1, TILE).swapaxes(0, 1))


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


def untiled(tiles: NDArray[Any], n: int) -> NDArray[Any]:
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1)[:, :n]


@intrinsic
def add_dot(_, sums, index, a, b):
    """Add a · b to the `LANES` partial sums in `sums[index]`."""

    def generate(context, builder, signature, arguments):
        sums = address(context, builder, signature, arguments, LANES)
        total = builder.load(sums, align=8)
        for first in range(0, TILE, LANES):
            parts = [shuffle(builder, x, range(first, first + LANES)) for x in arguments[2:]]
            product = builder.fmul(*parts, flags=["contract"])
            total = builder.fadd(total, product, flags=["contract"])
        builder.store(total, sums, 8)

    return types.void(sums, index, a, b), generate


@intrinsic
def take(_, sums, index):
    """Return the total of the partial sums in `sums[index]`, and set them to zero."""

    def generate(context, builder, signature, arguments):
        sums = address(context, builder, signature, arguments, LANES)
        parts = builder.load(sums, align=8)
        builder.store(parts.type(None), sums, 8)
        return sum_of_lanes(builder, parts)

    return types.float64(sums, index), generate


@intrinsic
def registers(_):
    """Point to `_REGISTERS` zeros on the stack. Unlike an array, they can live in registers."""

    def generate(context, builder, signature, arguments):
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), _REGISTERS), zfill=True)
        room.align = CACHE_LINE
        return builder.bitcast(room, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(), generate


@intrinsic
def times_sign(_, size, x):
    """Return the number `size` times the sign of a tile, with sgn 0 = 0."""

    def generate(context, builder, signature, arguments):
        size, x = broadcast(builder, arguments[0], TILE), arguments[1]
        integers = ir.VectorType(ir.IntType(64), TILE)
        sign_bit = builder.and_(builder.bitcast(x, integers), integers([-(2**63)] * TILE))
        product = builder.bitcast(builder.xor(builder.bitcast(size, integers), sign_bit), _VECTOR)
        return builder.select(builder.fcmp_ordered("!=", x, _VECTOR(None)), product, _VECTOR(None))

    return _TILE_TYPE(types.float64, _TILE_TYPE), generate


@intrinsic
def shrunk(_, threshold, z):
    """Return sgn z · max(|z| − threshold, 0) for a tile. A NaN stays one."""

    def generate(context, builder, signature, arguments):
        high, z = broadcast(builder, arguments[0], TILE), arguments[1]
        low = builder.fneg(high)
        clipped = builder.select(builder.fcmp_ordered("<", z, high), z, high)
        clipped = builder.select(builder.fcmp_ordered(">", clipped, low), clipped, low)
        return builder.fsub(z, clipped)

    return _TILE_TYPE(types.float64, _TILE_TYPE), generate
