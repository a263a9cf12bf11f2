"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

from meanfield_pde._support.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let the compiler assume that no NaN occurs, and so hide a failed run.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it where a folder is writable.

    numba's cache misses an edit to a callee in another file. But it goes by the kernel's name, so
    the name carries a digest of the whole folder, and of those that it imports kernels from.
    """
    if not compiling():
        return function
    imported = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    folders = {Path(own.__code__.co_filename).parent for own in (function, *imported)}
    function.__qualname__ += "".join(f"_{_digest(folder)}" for folder in sorted(folders))
    # A callee that is not inlined rounds differently when it is fresh and when it is cached.
    options = {"fastmath": FAST_MATH, "error_model": "numpy", "forceinline": True}
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = KernelCache(cast(FunctionType, function))  # noqa: SLF001 (no public way)
    return cast(Function, compiled)


def compiling() -> bool:
    """False under NUMBA_DISABLE_JIT, where kernels run as plain Python."""
    return not numba.config.DISABLE_JIT


@cache
def _digest(folder: Path) -> str:
    files = [*sorted(folder.glob("*.py")), Path(__file__)]  # the last holds the compiler's options
    sources = b"".join(path.read_bytes() for path in files)
    return hashlib.sha256(sources).hexdigest()[:8]
