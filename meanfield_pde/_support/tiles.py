"""A tile: `TILE` numbers that compiled code treats as one.

A tile is an LLVM vector, so its arithmetic is SIMD on any processor. A loop over tiles has no
scalar remainder and no test for aliasing, so it compiles far faster than one that numba must
vectorize, and runs faster on short rows. Tiles take abs, and +, −, × and ÷ with tiles and floats.

Each operation below is stated in NumPy, where a tile is an array, and then in LLVM's instructions.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any

import operator
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from meanfield_pde._support.jit import inlined

TILE = 16
CACHE_LINE = 64  # in bytes
VECTOR = ir.VectorType(ir.DoubleType(), TILE)

Tile = Any

_LANES = np.arange(TILE)
_INDICES = ir.VectorType(cgutils.intp_t, TILE)
_ALIGNMENT = ir.IntType(32)(8)


class _TileType(types.Type):
    def __init__(self):
        super().__init__("Tile")


TILE_TYPE = _TileType()


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, VECTOR)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros aligned to cache lines: no tile straddles two, and no threads share one."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


def zero() -> Tile:
    return np.zeros(TILE)


def load(array: NDArray[Any], index: tuple[int, ...]) -> Tile:
    """Return `array[index]`, where the last axis is `TILE` long. A float32 is widened."""
    return array[index].astype(float)


def store(array: NDArray[Any], index: tuple[int, ...], tile: Tile) -> None:
    array[index] = tile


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
    old = read(array, start)
    write(array, start, first(count, old + tile, old))


def first(count: int, tile: Tile, rest: Tile) -> Tile:
    """Return the first `count` lanes of `tile`, and the other lanes of `rest`."""
    return np.where(count > _LANES, tile, rest)


def total(tile: Tile) -> float:
    return float(tile.sum())


def compiles(function, result):
    """Register the builder of a function's instructions, which takes numba's four arguments."""

    def register(generate):
        templates = {0: lambda: result, 1: lambda a: result, 2: lambda a, b: result}
        template = templates.get(function.__code__.co_argcount, lambda a, b, c: result)
        type_callable(function)(lambda _: template)
        function.is_inlined = True  # so that the cache of its callers follows this file
        return lower_builtin(function, types.VarArg(types.Any))(generate)

    return register


def shuffle(builder, vector, lanes):
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def broadcast(builder, value):
    if isinstance(value.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, TILE)(ir.Undefined)
    return shuffle(builder, builder.insert_element(vector, value, ir.IntType(32)(0)), [0] * TILE)


def sum_of_lanes(builder, vector):
    while (half := vector.type.count // 2) > 0:
        halves = range(half), range(half, 2 * half)
        vector = builder.fadd(*[shuffle(builder, vector, lanes) for lanes in halves])
    return builder.extract_element(vector, ir.IntType(32)(0))


def address(context, builder, signature, arguments, length):
    """Return a pointer to the row of the contiguous array arguments[0] at index arguments[1]."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [*cgutils.unpack_tuple(builder, arguments[1]), cgutils.intp_t(0)]
    shape = [*cgutils.unpack_tuple(builder, array.shape)[:-1], cgutils.intp_t(length)]
    start = cgutils.get_item_pointer2(context, builder, array.data, shape, shape, "C", index)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), length)
    return builder.bitcast(start, vector.as_pointer())


def _window(context, builder, signature, arguments):
    """Return a tile's address in an array, whether all its lanes lie inside, and which do."""
    array_type, start = signature.args[0], arguments[1]
    assert (array_type.layout, array_type.dtype) == ("C", types.float64)
    array = context.make_array(array_type)(context, builder, arguments[0])
    count = builder.sub(array.nitems, cgutils.intp_t(TILE - 1))  # of the starts that fit
    count = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))

    def lanes():
        places = builder.add(broadcast(builder, start), _INDICES(_LANES.tolist()))
        return builder.icmp_unsigned("<", places, broadcast(builder, array.nitems))

    pointer = builder.bitcast(builder.gep(array.data, [start]), VECTOR.as_pointer())
    return pointer, builder.icmp_unsigned("<", start, count), lanes


def _call(builder, name, result, *arguments):
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@compiles(zero, TILE_TYPE)
def _(context, builder, signature, arguments):
    return VECTOR(None)


@compiles(load, TILE_TYPE)
def _(context, builder, signature, arguments):
    tile = builder.load(address(context, builder, signature, arguments, TILE), align=4)
    return tile if tile.type == VECTOR else builder.fpext(tile, VECTOR)


@compiles(store, types.void)
def _(context, builder, signature, arguments):
    builder.store(arguments[2], address(context, builder, signature, arguments, TILE), 8)


@compiles(read, TILE_TYPE)
def _(context, builder, signature, arguments):
    pointer, is_inside, lanes = _window(context, builder, signature, arguments)
    tile = cgutils.alloca_once(builder, VECTOR)
    with builder.if_else(is_inside, likely=True) as (inside, at_an_end):
        with inside:
            builder.store(builder.load(pointer, align=8), tile)
        with at_an_end:
            masked = pointer, _ALIGNMENT, lanes(), VECTOR(None)
            builder.store(_call(builder, "llvm.masked.load.v16f64.p0", VECTOR, *masked), tile)
    return builder.load(tile)


@compiles(read_inside, TILE_TYPE)
def _(context, builder, signature, arguments):
    return builder.load(_window(context, builder, signature, arguments)[0], align=8)


@compiles(write, types.void)
def _(context, builder, signature, arguments):
    pointer, is_inside, lanes = _window(context, builder, signature, arguments)
    with builder.if_else(is_inside, likely=True) as (inside, at_an_end):
        with inside:
            builder.store(arguments[2], pointer, 8)
        with at_an_end:
            masked = arguments[2], pointer, _ALIGNMENT, lanes()
            _call(builder, "llvm.masked.store.v16f64.p0", ir.VoidType(), *masked)


@compiles(first, TILE_TYPE)
def _(context, builder, signature, arguments):
    count, tile, rest = arguments
    lanes = builder.icmp_signed(">", broadcast(builder, count), _INDICES(_LANES.tolist()))
    return builder.select(lanes, tile, rest)


@compiles(total, types.float64)
def _(context, builder, signature, arguments):
    return sum_of_lanes(builder, arguments[0])


def _define(symbol, instruction):
    @type_callable(symbol)
    def _(context):
        return lambda a, b: TILE_TYPE if TILE_TYPE in (a, b) else None

    def generate(context, builder, signature, arguments):
        a, b = (broadcast(builder, x) for x in arguments)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    for operands in (TILE_TYPE,) * 2, (TILE_TYPE, types.float64), (types.float64, TILE_TYPE):
        lower_builtin(symbol, *operands)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(abs)(lambda _: lambda a: TILE_TYPE if a == TILE_TYPE else None)
lower_builtin(abs, TILE_TYPE)(
    lambda _, builder, __, x: _call(builder, "llvm.fabs.v16f64", VECTOR, *x)
)
