"""What an analysis reads from a solver: Q over time, whichever way it was found."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats

PATH_TOLERANCE = 1e-4  # the most by which lines between the points of a stored path may miss it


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
