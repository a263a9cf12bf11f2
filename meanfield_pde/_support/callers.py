"""What a public call does for the program that calls it, whatever state that program is in.

It restores NumPy's handling of float errors, points warnings at the user's line, and stands in for
standard streams that are closed, broken or missing, as under pythonw.
"""

import gc
import inspect
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from meanfield_pde.errors import AccuracyWarning

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What None, a broken pipe and a closed file raise.
_FAULTS = AttributeError, OSError, ValueError
_STDERR_DESCRIPTOR = 2

_lock = threading.Lock()
_callers = 0  # in all threads; the first replaces the streams, and the last puts them back
_replacements = ExitStack()


def public(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `call` with streams that can be written, and with NumPy's default for float errors.

    A density's tails underflow by design, and a failed step is found by its NaN. NumPy keeps the
    setting for each thread, and a new thread or process begins with the default.
    """

    @wraps(call)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        modes: dict[str, Any] = {  # what the user has silenced stays silent
            kind: "ignore" if kind == "under" or mode == "ignore" else "warn"
            for kind, mode in np.geterr().items()
        }
        with np.errstate(**modes), writable_streams():
            return call(*arguments, **keywords)

    return guarded


@contextmanager
def collector_paused() -> Iterator[None]:
    """Collect no garbage meanwhile. Its passes would take a fifth of an import or a compilation."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


def warn(message: str, category: type[Warning] = AccuracyWarning) -> None:
    """Give a warning that points at the line of the user's call."""
    warnings.warn(message, category, stacklevel=users_frame()[0])


def users_frame() -> tuple[int, FrameType]:
    """Return the `stacklevel` of the user's call, for the caller's warning, and its frame."""
    # Without this frame, which would hold itself and so keep its callers' arrays.
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())][1:]
    ours = [frame.f_globals.get("__name__", "").startswith("meanfield_pde.") for frame in frames]
    level = len(ours) - ours[::-1].index(True)
    return level + 1, frames[min(level, len(frames) - 1)]


class LossyStream:
    """A stream that drops what the one behind it cannot take."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(*_FAULTS):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(*_FAULTS):
            self._stream.flush()

    def isatty(self) -> bool:
        with suppress(*_FAULTS):
            return bool(self._stream.isatty())
        return False


@contextmanager
def writable_streams() -> Iterator[None]:
    """Stand in for a standard stream that fails, since `warnings` and loky take both as sound."""
    global _callers
    with _lock:
        if not _callers:
            _fill_closed_descriptors()
            _replace_failing_streams()
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _replacements.close()


def _fill_closed_descriptors() -> None:
    """Reopen closed standard descriptors, lest a pipe to a worker take the number of one."""
    with suppress(OSError):
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR_DESCRIPTOR:
            os.set_inheritable(descriptor, True)
        os.close(descriptor)


def _replace_failing_streams() -> None:
    for stream, redirect in (sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr):
        try:
            stream.flush()
        except _FAULTS:
            stand_in: Any = LossyStream(stream)
            _replacements.enter_context(redirect(stand_in))
