"""How many threads or processes to start."""

import os
from numbers import Integral

from meanfield_pde.errors import InputError


def worker_count(workers: int | None) -> int:
    """`workers` if it is given, else the cores that this process may use."""
    if workers is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if isinstance(workers, bool) or not isinstance(workers, Integral) or workers < 1:
        raise InputError(f"workers = {workers!r}: give a whole number of at least 1.")
    return int(workers)
