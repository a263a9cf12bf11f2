"""Limits on the size of a job, checked before any of it is allocated."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from meanfield_pde.errors import InputError

if TYPE_CHECKING:
    from meanfield_pde.model.problem import Problem

MAX_TIMES = 1_000_000
MAX_BINS = 1_000_000
MAX_ATOMS = 100_000
MAX_SOURCES = 1_000
MAX_ENTRIES = 20_000_000
MAX_PROBLEM_FILE_BYTES = 16_000_000
MAX_MATRIX_FILE_BYTES = 600_000_000

# A result is held as masses, as densities, and once more while it is pooled or saved.
_COPIES_OF_A_RESULT = 3
# An entry of the problem is held in arrays, and as a Python float and as text while it is stored.
_BYTES_AN_ENTRY = 200
_ALWAYS_FITS = 1_000_000


def check_result_size(problem: Problem, *, times: int, bins: int, joint: bool = True) -> None:
    """Refuse a density on `bins` bins an axis at `times` times, if it would not fit in memory."""
    atoms, k, times, bins = len(problem.prior.weights), problem.k, int(times), int(bins)
    numbers = times * atoms * (k * bins + (bins**k if joint else 0))
    require_memory(
        8 * _COPIES_OF_A_RESULT * numbers,
        f"A result with times = {times:,}, atoms = {atoms:,} and bins = {bins:,} on {k} axes",
        "ask for fewer times or bins, or use a prior with fewer atoms",
    )


def check_entries(name: str, count: int, most: int = MAX_ENTRIES) -> None:
    """Refuse an input array of more than `most` numbers, or of more than fit in memory."""
    if count > most:
        raise InputError(f"{name} holds {count:,} numbers: give at most {most:,}.")
    require_memory(_BYTES_AN_ENTRY * count, f"{name}, with {count:,} numbers,", "give fewer")


def require_memory(n_bytes: float, what: str, mend: str) -> None:
    """Refuse with "{what} needs … of memory, and … is free: {mend}." unless `n_bytes` fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise InputError(
            f"{what} needs {_size(n_bytes)} of memory, and {_size(free)} is free: "
            f"{mend.rstrip('.')}."
        )


def free_memory() -> float:
    """The bytes that this process can still take, under the machine's and its own limits."""
    bounds = [_kilobytes("/proc/meminfo", "MemAvailable") or _physical_memory()]
    with suppress(OSError, ValueError):  # no container, or "max"
        container = int(Path("/sys/fs/cgroup/memory.max").read_text())
        bounds.append(container - _kilobytes("/proc/self/status", "VmRSS"))
    if sys.platform != "win32":
        import resource

        for limit, used in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
            if (cap := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
                bounds.append(cap - _kilobytes("/proc/self/status", used))
    return max(0, min(bounds))


def _kilobytes(file: str, entry: str) -> int:
    """In bytes, an entry of one of Linux's memory tables; 0 on other systems."""
    with suppress(OSError):
        for line in Path(file).read_text(errors="replace").splitlines():
            if line.startswith(f"{entry}:"):
                return 1024 * int(line.split()[1])
    return 0


def _physical_memory() -> int:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return 16 * 10**9  # Windows does not say


def _size(n_bytes: float) -> str:
    if n_bytes >= 1e15:
        return "over 1,000,000 GB"
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
