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


class Rest(Enum):
    STABLE = auto()
    SADDLE = auto()  # which a start with an exact symmetry can reach
    RUNAWAY = auto()
    UNDECIDED = auto()  # at the horizon


def until_rest(
    trajectory: Trajectory,
    first: float,
    horizon: float,
    tolerance: float,
    watch: Callable[[Segment], object] = lambda _: None,
) -> Rest:
    """Double the time from `first`, until its second half changes no more than `tolerance`.

    `watch` sees each segment on the way.
    """
    end = first
    while end < 2 * horizon:
        span = end - trajectory.time
        for segment in trajectory.advance(end):
            poll()
            watch(segment)
        if end > first and trajectory.running_away:
            return Rest.RUNAWAY
        if trajectory.change <= tolerance:
            e_folds = trajectory.growth_rate() * span
            if e_folds <= -_E_FOLDS_OF_DECAY:
                return Rest.STABLE
            if e_folds >= _E_FOLDS_OF_GROWTH:
                return Rest.SADDLE
        end *= 2
    return Rest.UNDECIDED
