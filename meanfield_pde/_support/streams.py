"""Standard streams that are missing, as under pythonw, or closed or broken."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any

# What None, a broken pipe and a closed file raise.
_FAULTS = AttributeError, OSError, ValueError
_STDERR_DESCRIPTOR = 2

_lock = threading.Lock()
_callers = 0  # in all threads; the first replaces the streams, and the last puts them back
_replacements = ExitStack()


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
    """Or a pipe to a worker process would take the number, and be read or closed as a stream."""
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
