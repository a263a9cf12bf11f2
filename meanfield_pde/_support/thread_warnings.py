"""Collecting the warnings of one thread.

`warnings.catch_warnings` changes the whole process, so threads that enter it at once catch one
another's warnings and restore one another's filters. Here the first collector enters it for all,
and the last one leaves it.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Caught = list[tuple[str, str]]  # the category's name and the message

_lock = threading.Lock()
_collectors: dict[int, list[Caught]] = {}  # for each thread, from the outermost to the innermost
_interception = ExitStack()


@contextmanager
def collecting_warnings() -> Iterator[Caught]:
    """Collect the distinct warnings of this thread, instead of showing or raising them."""
    caught: Caught = []
    thread = threading.get_ident()
    with _lock:
        if not _collectors:
            _intercept()
        _collectors.setdefault(thread, []).append(caught)
    try:
        yield caught
    finally:
        with _lock:
            _collectors[thread].pop()
            if not _collectors[thread]:
                del _collectors[thread]
            if not _collectors:
                _interception.close()


def _intercept() -> None:
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        collectors = _collectors.get(threading.get_ident())
        if not collectors:
            show(message, category, *where, **more)
        elif (entry := (category.__name__, str(message))) not in collectors[-1]:
            collectors[-1].append(entry)

    _interception.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", UserWarning)
    warnings.simplefilter("always", RuntimeWarning)
    warnings.showwarning = route
