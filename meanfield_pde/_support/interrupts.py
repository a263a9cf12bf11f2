"""Ctrl-C, SIGTERM and SIGHUP, taken at a moment when nothing is half done.

Python raises KeyboardInterrupt wherever it happens to be. Inside a call into numba it comes out as
SystemError, inside a finalizer it is dropped, and between two assignments it parts them. So once
work has begun to `poll`, a signal is only noted, and the next poll raises it.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from meanfield_pde.errors import Interrupted, RunError

if TYPE_CHECKING:
    import xarray as xr

# A second signal does not wait, unless it is so soon that it is the first one's echo: `timeout`
# and batch systems signal both a process and its group.
_ECHO_SECONDS = 1.0

# A batch system sends the first, and a lost terminal the second, which Windows lacks.
TERMINATIONS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class _Signals(threading.local):
    """The state of signal handling in a thread. Only the main thread receives signals."""

    depth = 0  # of `noting_signals`
    waiting = False  # whether a signal waits for `poll`
    received: float | None = None  # when the first one came


_signals = _Signals()


def _note(number: int, _: Any) -> None:
    if _signals.received is None:
        _signals.received = monotonic()
    # A hangup comes from the shell and again from the system, and never from an impatient user.
    insists = signal.Signals(number).name != "SIGHUP"
    if not _signals.waiting or (insists and monotonic() - _signals.received > _ECHO_SECONDS):
        hold()
        raise KeyboardInterrupt


def poll() -> None:
    """Raise KeyboardInterrupt if a signal has come. Later ones wait for the next poll."""
    hold()
    if _signals.received is not None:
        raise KeyboardInterrupt


def hold() -> None:
    """Make signals wait for the next poll, from here on."""
    _signals.waiting = _signals.depth > 0


@contextmanager
def noting_signals() -> Iterator[None]:
    """Replace Python's handler by one that notes signals. A user-defined handler stays."""
    replaced = []
    try:
        _signals.depth += 1
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, *TERMINATIONS:
                if signal.getsignal(number) is signal.default_int_handler:
                    replaced.append(number)
                    signal.signal(number, _note)
        yield
    finally:
        _signals.depth -= 1
        if not _signals.depth:
            _signals.waiting, _signals.received = False, None
        for number in replaced:
            signal.signal(number, signal.default_int_handler)


@contextmanager
def interruptible(
    call: str, so_far: Callable[[], xr.Dataset | None] = lambda: None
) -> Iterator[None]:
    """Turn an interrupt, in whatever guise, into `Interrupted` with the result `so_far`."""
    with noting_signals():
        try:
            yield
            if _signals.received is not None:
                raise KeyboardInterrupt
        except BaseException as error:
            hold()
            if _signals.received is None and not is_interrupt(error):
                raise
            partial = so_far()
            if partial is None and isinstance(error, RunError):
                partial = error.partial
            raise Interrupted(f"{call} was interrupted.", partial) from None


def is_interrupt(error: BaseException) -> bool:
    """Say whether the error is a KeyboardInterrupt, perhaps raised from within numba."""
    while isinstance(error, SystemError) and error.__cause__ is not None:
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)
