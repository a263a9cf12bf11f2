"""Following a trajectory, for ever longer times, until it passes the test for a steady state."""

from collections.abc import Callable

from meanfield_pde._support.interrupts import poll
from meanfield_pde.algorithms.steady_state import LongRun, steadiness
from meanfield_pde.algorithms.trajectory import Segment, Trajectory

_FEW_SEGMENTS = 2000  # as the time doubles; an orbit that never ends takes ever more
_LAST_E_FOLDS = 100  # of the slowest mode that can be resolved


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
