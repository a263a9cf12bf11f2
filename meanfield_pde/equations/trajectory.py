"""What an analysis reads from a solver: Q and R over time, whichever way they were found."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from meanfield_pde._support.arrays import Floats


class Segment(NamedTuple):
    """A stretch of time, so short that a few samples show its whole shape."""

    start: float
    end: float
    Q: Callable[[Floats], Floats]  # from times within it to (time, k, p)
    R: Callable[[Floats], Floats]  # likewise, to (time, k, k)


class Trajectory(Protocol):
    """A solution from t = 0, which is computed as far as it is asked for."""

    time: float  # how far that is
    change: float  # over the last `advance`, in the measure of `tol`
    running_away: bool  # whether some estimate's norm is escaping into its tails

    def advance(self, end: float) -> Iterator[Segment]:
        """Go on to `end`. The segments come one by one, so that none need be kept."""
