"""The times at which runs are compared, where those are not just the output times.

Where output times lie far closer than the steps do, error control runs on a few of them, and one
more run gives the rest. Its states within a step come from the parabola through three, and it shows
the error of that at the times that were judged.

A closure without grids is judged at earlier times too. The cruder closure differs from the true one
by a signed amount, which passes through 0 where the bends' effect turns round. The true error is
still there at such a time, so the estimate is the largest distance over the last three quarters of
the way.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers

_MANY, _EVEN, _EARLY = 300, 30, 8
_PROBES_A_DOUBLING, _DOUBLINGS = 2, 2


def judged_times(times: Floats, first: float, breakpoints: Sequence[float]) -> Integers | None:
    """Return the indices of the times to judge, or None if the times are not many.

    They are spread evenly by count and by time, and lie closer after the start, at `first`, and on
    both sides of each breakpoint.
    """
    if len(times) <= _MANY:
        return None
    last = len(times) - 1
    beside = times.searchsorted([time for time in breakpoints if first < time < times[-1]])
    chosen = [
        np.linspace(0, last, _EVEN + 1).round(),
        times.searchsorted(np.linspace(times[0], times[-1], _EVEN + 1)),
        np.geomspace(1, last / _EVEN, _EARLY).round(),
        beside[:, None] + [-1, 0, 1],
    ]
    indices = np.unique(np.concatenate([each.ravel() for each in chosen]).clip(0, last))
    return indices.astype(np.int64) if len(indices) < len(times) / 3 else None


def on_all_times(errors: Floats, judged: Integers) -> Floats:
    """Return for each time the larger of the errors at the judged times around it."""
    every = np.arange(judged[-1] + 1)
    before, after = judged.searchsorted(every, "right") - 1, judged.searchsorted(every)
    return np.asarray(np.maximum(errors[before], errors[after]))


def probe_times(times: Floats, start: float) -> Floats:
    """Return the earlier times at which to compare. Output times that are close share them."""
    return np.unique(_probes_of(times[times > start], start))


def recent_largest(distances: Floats, times: Floats, start: float) -> Floats:
    """Return for each output time the largest of its `distances`, given at the `probe_times`."""
    out, later = np.zeros(len(times)), times > start
    rows = probe_times(times, start).searchsorted(_probes_of(times[later], start))
    out[later] = distances[rows].max(axis=1)
    return out


def _probes_of(times: Floats, start: float) -> Floats:
    levels = np.ceil(_PROBES_A_DOUBLING * np.log2(times - start))[:, None]
    below = 1 + np.arange(_PROBES_A_DOUBLING * _DOUBLINGS)
    return np.asarray(start + 2 ** ((levels - below) / _PROBES_A_DOUBLING))
