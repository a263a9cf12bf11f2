"""What an analysis reads from either solver: Q over time, followed until it is steady."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.algorithms.steady_state import LongRun, steadiness

PATH_TOLERANCE = 1e-4  # the most by which lines between the points of a stored path may miss it
_FEW_SEGMENTS = 2000  # as the time doubles; an orbit that never ends takes ever more
_LAST_E_FOLDS = 100  # of the slowest mode that can be resolved


class Segment(NamedTuple):
    """A stretch of time, so short that a few samples show its whole shape."""

    start: float
    end: float
    Q: Callable[[Floats], Floats]  # from times within it to (time, k, p)
    second_moment: Callable[[Floats], Floats] | None = None  # to (time, k, k), if the ODE moves it


def linear_spacing(
    curve: Callable[[Floats], Floats], starts: Floats, ends: Floats, tolerance: float
) -> Floats:
    """Return for each segment how far apart a moment's samples may be, for lines to join them.

    A chord of length h misses the curve by h²/8 times its second derivative. For values above 1
    the `tolerance` is relative.
    """
    times = np.linspace(starts, ends, 5)
    values = curve(times.ravel()).reshape(*times.shape, -1)
    bends = (abs(np.diff(values, 2, axis=0)) / abs(values).max(axis=0, initial=1)).max(axis=(0, 2))
    with np.errstate(over="ignore"):  # a straight segment needs no samples, however long
        return np.asarray(
            (ends - starts) / 4 * np.sqrt(4 * tolerance / np.maximum(bends - 1e-14, 1e-200))
        )


class Trajectory(Protocol):
    """A solution from t = 0, which is computed as far as it is asked for."""

    time: float  # how far that is
    change: float  # over the last `advance`, in the measure of `tol`
    running_away: bool  # whether some estimate's norm is escaping into its tails

    @property
    def least_rate(self) -> float:
        """The least rate of a mode that can be told from 0."""

    def advance(self, end: float) -> Iterator[Segment]:
        """Go on to `end`. The segments come one by one, so that none need be kept."""

    def growth_rate(self) -> float:
        """Return the rate of the least stable mode at the state reached, or NaN if unknown."""


def until_steady(
    trajectory: Trajectory,
    first: float,
    horizon: float,
    tolerance: float,
    watch: Callable[[Segment], object] = lambda _: None,
    since: float = 0.0,
) -> LongRun:
    """Double the time from `first`, until its second half changes no more than `tolerance`.

    It goes on past the `horizon` only while that takes few steps, as in a slow drift. All times
    count from `since`, when the equation stops changing. `watch` sees each segment.
    """

    def advance(end: float) -> int:
        count = 0
        for segment in trajectory.advance(end):
            poll()
            watch(segment)
            count += 1
        return count

    if since:
        advance(since)
    end = first
    while True:
        span = since + end - trajectory.time
        segments = advance(since + end)
        if end > first and trajectory.running_away:
            return LongRun.RUNAWAY
        least_rate = trajectory.least_rate
        verdict = steadiness(trajectory.change, span, trajectory.growth_rate, tolerance, least_rate)
        is_spent = segments > _FEW_SEGMENTS or span * least_rate > _LAST_E_FOLDS
        if verdict is not LongRun.UNDECIDED or (end >= horizon and is_spent):
            return verdict
        end *= 2
