"""Kernels that call one another across the files of this folder."""

import hashlib
from pathlib import Path
from typing import cast

from numba.extending import register_jitable

from meanfield_pde._runtime.jit import _FAST_MATH, Function, kernel

Size = tuple[int, ...]

_UNROLLED_UP_TO = 3
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def linked(function: Function) -> Function:
    """A kernel whose cache entry, which goes by its name, expires with any edit to this folder."""
    function.__qualname__ += f"_{_DIGEST}"
    return kernel(function)


def inlined(function: Function) -> Function:
    """A piece that is compiled into each kernel that calls it. It may not allocate."""
    options = {"fastmath": _FAST_MATH, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(Function, register_jitable(**options)(function))


def unrolling(k: int, p: int) -> tuple[Size, Size]:
    """Tuples of length k and p if these are small, or else empty ones.

    The length of a tuple is part of its type, so a kernel that reads k and p from these is
    compiled for them, with its short loops unrolled.
    """
    return ((0,) * k, (0,) * p) if p <= _UNROLLED_UP_TO else ((), ())
