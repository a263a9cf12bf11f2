"""Following a trajectory until it rests. Every analysis of the long run does it this way.

Slow motion is not rest. Beside a saddle, or where two steady states have just merged and vanished,
a trajectory may hardly move for as long as one cares to look. But it takes that long to show a
disturbance growing or dying there too: in the wake of a fold, the rate is at most 2/t. So a
trajectory rests once it has stood still for many times the time scale of its slowest mode.
"""

from collections.abc import Callable
from enum import Enum, auto

from meanfield_pde._support.interrupts import poll
from meanfield_pde.equations.trajectory import Segment, Trajectory

# Of the slowest mode, in which nothing may move. A growing one gets time to show a tiny offset.
_E_FOLDS_OF_DECAY, _E_FOLDS_OF_GROWTH = 4, 12
# What counts as no rate and no motion at the horizon. In the wake of a fold both are far larger.
_NO_E_FOLDS, _NO_CHANGE = 0.1, 1e-7


class RestKind(Enum):
    STABLE = auto()
    SADDLE = auto()  # which a start with an exact symmetry can reach
    NEUTRAL = auto()  # on a continuum of rests, as where rotations leave the equation alone
    RUNAWAY = auto()
    UNDECIDED = auto()  # at the horizon


def until_rest(
    trajectory: Trajectory,
    first: float,
    horizon: float,
    tolerance: float,
    watch: Callable[[Segment], object] = lambda _: None,
    since: float = 0.0,
) -> RestKind:
    """Double the time from `first`, until its second half changes no more than `tolerance`.

    All times count from `since`, when the equation stops changing. `watch` sees each segment.
    """

    def advance(end: float) -> None:
        for segment in trajectory.advance(end):
            poll()
            watch(segment)

    if since:
        advance(since)
    end, is_neutral = first, False
    while end < 2 * horizon:
        span, is_neutral = since + end - trajectory.time, False
        advance(since + end)
        if end > first and trajectory.running_away:
            return RestKind.RUNAWAY
        if trajectory.change <= tolerance:
            e_folds = trajectory.growth_rate() * span
            if e_folds <= -_E_FOLDS_OF_DECAY:
                return RestKind.STABLE
            if e_folds >= _E_FOLDS_OF_GROWTH:
                return RestKind.SADDLE
            is_neutral = abs(e_folds) <= _NO_E_FOLDS and trajectory.change <= _NO_CHANGE
        end *= 2
    return RestKind.NEUTRAL if is_neutral else RestKind.UNDECIDED
