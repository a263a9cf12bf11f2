"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let the compiler assume that no NaN occurs, and so hide a failed run.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it where a folder is writable.

    numba's cache misses an edit to a callee in another file. But it goes by the kernel's name, so
    the name carries a digest of the whole folder.
    """
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    # A callee that is not inlined rounds differently when it is fresh and when it is cached.
    options = {"fastmath": FAST_MATH, "error_model": "numpy", "forceinline": True}
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # raised when no folder is writable
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
