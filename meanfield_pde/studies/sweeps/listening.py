"""Each thread's own warnings.

`warnings.catch_warnings` changes the whole process, so threads that enter it at once hear one
another's warnings and restore one another's filters. Here the first listener enters it for all,
and the last one leaves it.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Heard = list[tuple[str, str]]  # the category's name and the message

_lock = threading.Lock()
_listeners: dict[int, list[Heard]] = {}  # for each thread, from the outermost to the innermost
_interception = ExitStack()


@contextmanager
def listening() -> Iterator[Heard]:
    """Collect the distinct warnings of this thread, instead of showing or raising them."""
    heard: Heard = []
    thread = threading.get_ident()
    with _lock:
        if not _listeners:
            _intercept()
        _listeners.setdefault(thread, []).append(heard)
    try:
        yield heard
    finally:
        with _lock:
            _listeners[thread].pop()
            if not _listeners[thread]:
                del _listeners[thread]
            if not _listeners:
                _interception.close()


def _intercept() -> None:
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        listeners = _listeners.get(threading.get_ident())
        if not listeners:
            show(message, category, *where, **more)
        elif (entry := (category.__name__, str(message))) not in listeners[-1]:
            listeners[-1].append(entry)

    _interception.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", UserWarning)
    warnings.simplefilter("always", RuntimeWarning)
    warnings.showwarning = route
