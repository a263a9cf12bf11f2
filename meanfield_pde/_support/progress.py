"""Progress bars."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from meanfield_pde._support.callers import LossyStream

_LONG_SECONDS = 1
_NOTEBOOK_COLUMNS = 70


@contextmanager
def progress_bar(label: str, total: float, wanted: bool) -> "Iterator[tqdm[Any]]":
    """Show a bar on standard error, on a terminal or in a notebook, once the work is long."""
    # A kernel's stream is no terminal, but it redraws a line as one does, so no widget is needed.
    notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    # After a write that raises, tqdm would keep its lock, and the next update would wait for ever.
    stream: Any = LossyStream(sys.stderr)
    with tqdm(
        file=stream,
        desc=label,
        total=total,
        disable=True if not wanted else False if notebook else None,
        delay=_LONG_SECONDS,
        miniters=0,
        smoothing=0,
        leave=False,
        ncols=_NOTEBOOK_COLUMNS if notebook else None,  # not those of the server's terminal
        dynamic_ncols=not notebook,
        bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
    ) as bar:
        if bar.disable:
            yield bar
            return
        done = threading.Event()
        clock = threading.Thread(target=_keep_time, args=(bar, done), daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            done.set()
            clock.join()


def _keep_time(bar: "tqdm[Any]", done: threading.Event) -> None:
    """Redraw between updates, or nothing would show during compilation or a sweep's first point."""
    while not done.wait(_LONG_SECONDS):
        bar.update(0)
