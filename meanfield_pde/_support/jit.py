"""How kernels are compiled."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from meanfield_pde._support.callers import collector_paused
from meanfield_pde._support.kernel_cache import KernelCache
from meanfield_pde._support.lowering import BriefCompiler
from meanfield_pde._support.source_files import code_in

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would let the compiler assume that no NaN occurs, and so hide a failed run.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_COMMON: dict[str, Any] = {"error_model": "numpy", "pipeline_class": BriefCompiler}
# A callee that is not inlined rounds differently when it is fresh and when it is cached.
_OPTIONS = _COMMON | {"fastmath": FAST_MATH, "forceinline": True}
_LEAN = _COMMON | {"_nrt": False, "no_rewrites": True}  # so it has no fast math
_IN_EVERY_KERNEL = tuple(map(Path(__file__).with_stem, ("jit", "lowering", "tiles", "vectors")))


def kernel(function: Function) -> Function:
    """Compile a serial function that releases the GIL, and cache it where a folder is writable."""
    return _compiled(function, _OPTIONS, optimization=3)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that makes no array. It counts no references, so it compiles faster.

    Its loops are neither unrolled nor vectorized, so a hot one should do its arithmetic on tiles.
    """
    return _compiled(function, _LEAN, optimization=1)


def inlined(function: Function) -> Function:
    """Mark a helper to be compiled for its constant arguments and inlined. It may make no array."""
    options = _OPTIONS | {"_nrt": False, "no_cfunc_wrapper": True}
    overload(function, options, strict=False, prefer_literal=True)(lambda *_: function)
    function.is_inlined = True  # type: ignore[attr-defined]
    return function


def spliced(function: Function) -> Function:
    """Mark a helper whose code replaces each call, so that it is never compiled separately."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def _compiled(function: Function, options: dict[str, Any], optimization: int) -> Function:
    if not compiling():
        return function
    function = getattr(function, "py_func", function)  # a spliced piece, for callers in Python
    # numba's cache misses an edit to a callee or a constant in another file. But it goes by the
    # kernel's name, so the name carries a digest of all that the kernel may be compiled from.
    inputs = "".join(_inputs(function.__globals__, set()))
    function.__qualname__ += "_" + hashlib.sha256(inputs.encode()).hexdigest()[:16]
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    compiled.compile = _settings(optimization)(compiled.compile)
    with suppress(RuntimeError, OSError):  # no folder is writable
        compiled._cache = KernelCache(cast(FunctionType, function))  # noqa: SLF001 (no public way)
    return cast(Function, compiled)


@contextmanager
def _settings(optimization: int) -> Iterator[None]:
    """Set LLVM's level, which numba has only as a global, while one kernel compiles."""
    with global_compiler_lock, collector_paused():
        level = numba.config.OPT
        numba.config.OPT = type(level)(min(level, optimization))
        try:
            yield
        finally:
            numba.config.OPT = level


def compiling() -> bool:
    """Return False under NUMBA_DISABLE_JIT, where kernels run as plain Python."""
    return not numba.config.DISABLE_JIT


def _inputs(module: dict[str, Any], seen: set[str]) -> Iterator[str]:
    """Yield a digest of a module's folder, and the values of its constants, imported ones too.

    It then does the same for each module whose compiled code this one imports, and so on.
    """
    if (file := module["__file__"]) in seen or Path(file) in _IN_EVERY_KERNEL:
        return
    seen.add(file)
    yield _digest(Path(file).parent)
    for name, value in module.items():
        if source := _source_module(value):
            yield from _inputs(source, seen)
        elif not name.startswith("__") and (text := _constant_text(value)):
            yield f"{name} = {text};"


def _source_module(value: Any) -> dict[str, Any] | None:
    """Return the globals of a compiled function or of one of the package's modules, else None."""
    if isinstance(value, ModuleType):
        return vars(value) if value.__name__.startswith("meanfield_pde.") else None
    if isinstance(value, FunctionType):
        return value.__globals__ if hasattr(value, "is_inlined") else None
    is_numbas = type(value).__module__.startswith("numba.")  # such as a kernel or an intrinsic
    return value.__wrapped__.__globals__ if is_numbas and hasattr(value, "__wrapped__") else None


def _constant_text(value: Any) -> str:
    """Return the exact text of a value that numba freezes into a kernel, and "" for any other."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype.str} {value.shape} {value.tobytes().hex()}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_constant_text, value))})"
    return repr(value) if isinstance(value, int | float | complex | str | np.generic) else ""


@cache
def _digest(folder: Path) -> str:
    sources = b"".join(code for path in (folder, *_IN_EVERY_KERNEL) for code in code_in(path))
    return hashlib.sha256(sources).hexdigest()
