"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let the compiler assume that no NaN occurs, and so hide a failed run.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it where a folder is writable.

    The cache misses edits to a callee in another file, so a kernel calls only its own file's.
    """
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # raised when no folder is writable
        compiled.enable_caching()
    return cast(Function, compiled)
