"""Small sizes as constants of the compiler's, so that a kernel's short loops are unrolled."""

from typing import Any

from numba import types
from numba.extending import intrinsic

Size = tuple[int, ...]

_UNROLLED_UP_TO = 4


def unrolled(size: int) -> Size:
    """Return a tuple of this length if it is small, or else an empty one.

    The length of a tuple is part of its type, so a kernel that reads it with `constant` is
    compiled for this size, with its short loops unrolled.
    """
    return (0,) * size if size <= _UNROLLED_UP_TO else ()


@intrinsic  # type: ignore[untyped-decorator]
def constant(_: Any, size: Any, otherwise: Any) -> Any:
    """Return the length of the tuple `size` as a compile-time constant, or `otherwise` for 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.intp, len(size)) if len(size) else arguments[1]

    result = types.IntegerLiteral(len(size)) if len(size) else types.intp
    return result(size, types.intp), generate
