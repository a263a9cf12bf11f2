"""Limits on the size of a job, checked before any of it is allocated, and on that of a run."""

import sys

import psutil

from meanfield_pde._support import cgroups
from meanfield_pde.errors import InputError

MAX_TIMES = 1_000_000
MAX_KNOTS = 100_000
MAX_BINS = 1_000_000
MAX_ATOMS = 100_000
MAX_SOURCES = 1_000
MAX_ENTRIES = 20_000_000
MAX_KEYS = 20_000  # of a problem file, which needs up to four for each source
MAX_KEY_PARTS = 8  # the deepest key, regularizer.strength.values.0.0, has five
MAX_PROBLEM_FILE_BYTES = 16_000_000
MAX_MATRIX_FILE_BYTES = 600_000_000
DIVERGED = 1e8  # the E[x²] at which the theory and the simulator give a run up

# An entry of the problem is held in arrays, and as a Python float and as text while it is stored.
_BYTES_AN_ENTRY = 200
_ALWAYS_FITS = 1_000_000


def check_entries(name: str, count: int, most: int = MAX_ENTRIES) -> None:
    """Refuse an input array of more than `most` numbers, or of more than fit in memory."""
    if count > most:
        raise InputError(f"{name} holds {count:,} numbers: give at most {most:,}.")
    require_memory(_BYTES_AN_ENTRY * count, f"{name}, with {count:,} numbers,", "give fewer")


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse with "{what} needs … of memory, and … is free: {remedy}." unless `n_bytes` fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise InputError(
            f"{what} needs {_size(n_bytes)} of memory, and {_size(free)} is free: "
            f"{remedy.rstrip('.')}."
        )


def free_memory() -> float:
    """The bytes that this process can still take, under the machine's and its own limits."""
    used = psutil.Process().memory_info()
    bounds = [psutil.virtual_memory().available, cgroups.memory_left(used.rss)]
    if sys.platform == "linux":  # no other system enforces these
        import resource

        for limit, taken in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data):
            if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                bounds.append(cap - taken)
    return max(0, min(bounds))


def _size(n_bytes: float) -> str:
    if n_bytes >= 1e15:
        return "over 1,000,000 GB"
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
