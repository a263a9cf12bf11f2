"""Following a trajectory until it rests. Every analysis of the long run does it this way."""

from collections.abc import Callable

from meanfield_pde.equations.trajectory import Segment, Trajectory

_HORIZON = 1e4  # in units of the slowest time scale


def until_rest(
    trajectory: Trajectory,
    slowest_rate: float,
    tolerance: float,
    watch: Callable[[Segment], object] = lambda _: None,
) -> bool:
    """Double the time until its second half changes no more than `tolerance`, or tails run away.

    Returns whether that came before the horizon. `watch` sees each segment on the way.
    """
    # A shorter look could take the slow decay of an overlap near 0 for rest.
    first = end = 1 / slowest_rate
    while end * slowest_rate < 2 * _HORIZON:
        for segment in trajectory.advance(end):
            watch(segment)
        if end > first and (trajectory.change <= tolerance or trajectory.running_away):
            return True
        end *= 2
    return False
