"""LLVM's vectors as a type of numba's: a tile of numbers that compiled code treats as one.

Its arithmetic is SIMD on any processor. A loop over tiles has no scalar remainder and no test for
aliasing, so it compiles far faster than one that numba must vectorize, and runs faster on short
rows. Tiles take abs, and +, −, × and ÷ with floats and with tiles of their width.

Each operation is stated in NumPy, where a tile is an array, and then in LLVM's instructions.
"""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64  # in bytes

Tile = Any


class TileType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes, self.vector = lanes, ir.VectorType(ir.DoubleType(), lanes)
        super().__init__(f"Tile{lanes}")


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager, numba_type):
        super().__init__(manager, numba_type, numba_type.vector)


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros aligned to cache lines: no tile straddles two, and no threads share one."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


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


def broadcast(builder, value, lanes):
    if isinstance(value.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, lanes)(ir.Undefined)
    return shuffle(builder, builder.insert_element(vector, value, ir.IntType(32)(0)), [0] * lanes)


def sum_of_lanes(builder, vector):
    while (half := vector.type.count // 2) > 0:
        halves = range(half), range(half, 2 * half)
        vector = builder.fadd(*[shuffle(builder, vector, lanes) for lanes in halves])
    return builder.extract_element(vector, ir.IntType(32)(0))


def address(context, builder, signature, arguments, length):
    """Return a pointer to the row of the contiguous array arguments[0] at index arguments[1]."""
    array_type = signature.args[0]
    data, shape = members(context, builder, array_type, arguments[0], "data", "shape")
    row, *others = cgutils.unpack_tuple(builder, arguments[1])
    for axis, index in enumerate(others, 1):
        row = builder.add(builder.mul(row, builder.extract_value(shape, axis)), index)
    start = builder.gep(data, [builder.mul(row, cgutils.intp_t(length))])
    vector = ir.VectorType(context.get_data_type(array_type.dtype), length)
    return builder.bitcast(start, vector.as_pointer())


def members(context, builder, array_type, array, *names):
    """Return members of an array. numba's own way copies it all, which is slow to compile."""
    assert array_type.layout == "C"
    return [context.data_model_manager[array_type].get(builder, array, name) for name in names]


def call(builder, name, result, *arguments):
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def zero_and_load(kind: TileType) -> tuple[Callable[[], Tile], Callable[..., Tile]]:
    """Return the two functions that make a tile of this kind."""

    def zero() -> Tile:
        return np.zeros(kind.lanes)

    def load(array: NDArray[Any], index: tuple[int, ...]) -> Tile:
        """Return `array[index]`, where the last axis is a tile. A float32 is widened."""
        return array[index].astype(float)

    def build_load(context, builder, signature, arguments):
        tile = builder.load(address(context, builder, signature, arguments, kind.lanes), align=4)
        return tile if tile.type == kind.vector else builder.fpext(tile, kind.vector)

    compiles(zero, kind)(lambda *_: kind.vector(None))
    compiles(load, kind)(build_load)
    return zero, load


def store(array: NDArray[Any], index: tuple[int, ...], tile: Tile) -> None:
    array[index] = tile


@compiles(store, types.void)
def _(context, builder, signature, arguments):
    row = address(context, builder, signature, arguments, signature.args[2].lanes)
    builder.store(arguments[2], row, 8)


def _define(symbol, instruction):
    @type_callable(symbol)
    def _(context):
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, TileType)), None)

    def generate(context, builder, signature, arguments):
        a, b = (broadcast(builder, x, signature.return_type.lanes) for x in arguments)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    for operands in (TileType, TileType), (TileType, types.float64), (types.float64, TileType):
        lower_builtin(symbol, *operands)(generate)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.isub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
type_callable(abs)(lambda _: lambda a: a if isinstance(a, TileType) else None)


@lower_builtin(abs, TileType)
def _absolute(context, builder, signature, arguments):
    kind = signature.return_type
    return call(builder, f"llvm.fabs.v{kind.lanes}f64", kind.vector, *arguments)
