"""Output times that lie far closer than the steps do.

Error control then runs on a few of them, and one more run gives the rest. Its states within a step
come from the parabola through three, and it shows the error of that at the times that were judged.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers

_MANY, _EVEN, _EARLY = 300, 30, 8


def judged_times(times: Floats, first: float, breakpoints: Sequence[float]) -> Integers | None:
    """The indices of those few; None if the times are not many.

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
    """At each time, the larger of those at the judged times around it."""
    every = np.arange(judged[-1] + 1)
    before, after = judged.searchsorted(every, "right") - 1, judged.searchsorted(every)
    return np.asarray(np.maximum(errors[before], errors[after]))
