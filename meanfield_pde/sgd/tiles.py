"""A tile: `TILE` coordinates that compiled code treats as one number.

Numba vectorizes a loop only if it knows how many sums the loop keeps, and ours depends on k.
A tile is an LLVM vector, so its arithmetic is SIMD on any processor and for any k.
Tiles take +, −, × and ÷, among themselves and with floats, and the functions below.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any

import operator
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

TILE = 16
LANES = 8  # a sum over tiles is kept as this many partial sums
REGISTERS = 256  # holds either scratch array of the full chain, at every unrolled k

_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.DoubleType(), TILE)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Zeros on cache lines of their own: no tile straddles two, and no two threads share one."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def tiled(rows: NDArray[Any]) -> NDArray[Any]:
    """(row, n) as (tile, row, TILE), with zeros past coordinate n."""
    padded = np.pad(rows, [(0, 0), (0, -rows.shape[1] % TILE)])
    return aligned(padded.reshape(len(rows), -1, TILE).swapaxes(0, 1))


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    copy = aligned_zeros(*array.shape)
    copy[...] = array
    return copy


def untiled(tiles: NDArray[Any], n: int) -> NDArray[Any]:
    return tiles.swapaxes(0, 1).reshape(tiles.shape[1], -1)[:, :n]


class _TileType(types.Type):
    def __init__(self):
        super().__init__("Tile")


_TILE = _TileType()


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, _VECTOR)


def _address(context, builder, signature, arguments, length):
    """Of the last axis of the contiguous array arguments[0], at the index arguments[1]."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [*cgutils.unpack_tuple(builder, arguments[1]), cgutils.intp_t(0)]
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:-1], cgutils.intp_t(length)]
    first = cgutils.get_item_pointer2(context, builder, array.data, shape, shape, "C", index)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def _shuffle(builder, vector, lanes):
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def _as_tile(builder, value):
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * TILE)


@intrinsic
def zero(_):
    return _TILE(), lambda *_: _VECTOR(None)


@intrinsic
def load(_, array, index):
    """`array[index]`, widened if it is float32."""

    def generate(context, builder, signature, arguments):
        tile = builder.load(_address(context, builder, signature, arguments, TILE), align=4)
        return tile if tile.type == _VECTOR else builder.fpext(tile, _VECTOR)

    return _TILE(array, index), generate


@intrinsic
def store(_, array, index, tile):
    """`array[index] = tile`."""

    def generate(context, builder, signature, arguments):
        builder.store(arguments[2], _address(context, builder, signature, arguments, TILE), 8)

    return types.void(array, index, tile), generate


@intrinsic
def add_dot(_, sums, index, a, b):
    """Add a · b to the `LANES` partial sums in `sums[index]`."""

    def generate(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments, LANES)
        total = builder.load(address, align=8)
        for first in range(0, TILE, LANES):
            parts = [_shuffle(builder, x, range(first, first + LANES)) for x in arguments[2:]]
            product = builder.fmul(*parts, flags=["contract"])
            total = builder.fadd(total, product, flags=["contract"])
        builder.store(total, address, 8)

    return types.void(sums, index, a, b), generate


@intrinsic
def take(_, sums, index):
    """The total of the partial sums in `sums[index]`, which start again from zero."""

    def generate(context, builder, signature, arguments):
        address = _address(context, builder, signature, arguments, LANES)
        parts = builder.load(address, align=8)
        builder.store(parts.type(None), address, 8)
        while (half := parts.type.count // 2) > 0:
            halves = range(half), range(half, 2 * half)
            parts = builder.fadd(*[_shuffle(builder, parts, lanes) for lanes in halves])
        return builder.extract_element(parts, ir.IntType(32)(0))

    return types.float64(sums, index), generate


@intrinsic
def registers(_):
    """A pointer to `REGISTERS` zeros on the stack. Unlike an array, they can live in registers."""

    def generate(context, builder, signature, arguments):
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.DoubleType(), REGISTERS), zfill=True)
        room.align = _CACHE_LINE
        return builder.bitcast(room, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(), generate


def _entrywise(instruction):
    """The function of two tiles or floats that `instruction(builder, a, b)` builds."""

    @intrinsic
    def function(_, a, b):
        def generate(context, builder, signature, arguments):
            return instruction(builder, *[_as_tile(builder, x) for x in arguments])

        return _TILE(*[x if x == _TILE else types.float64 for x in (a, b)]), generate

    return function


def _signed(builder, size, x):
    integers = ir.VectorType(ir.IntType(64), TILE)
    sign_bit = builder.and_(builder.bitcast(x, integers), integers([-(2**63)] * TILE))
    product = builder.bitcast(builder.xor(builder.bitcast(size, integers), sign_bit), _VECTOR)
    return builder.select(builder.fcmp_ordered("!=", x, _VECTOR(None)), product, _VECTOR(None))


times_sign = _entrywise(_signed)  # a · sgn b, with sgn 0 = 0
minimum = _entrywise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _entrywise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(symbol, instruction):
    @type_callable(symbol)
    def _(context):
        return lambda a, b: _TILE if _TILE in (a, b) else None

    def generate(context, builder, signature, arguments):
        a, b = (_as_tile(builder, x) for x in arguments)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    for operands in (_TILE, _TILE), (_TILE, types.float64), (types.float64, _TILE):
        lower_builtin(symbol, *operands)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
