"""The dots that stand for runs, and the lines and hatching that mark a doubtful prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._style import paper

HATCHED: dict[str, Any] = {"facecolor": "none", "hatch": "////", "linewidth": 0}
DOTTED: dict[str, Any] = {"linestyle": (0, (1, 1.2)), "linewidth": 1.3}
UNTRUSTED = "not to be trusted:\nthe linear theory fails"

_MARKERS = 20


def hollow_dots() -> dict[str, Any]:
    return {"marker": "o", "markersize": 3.5, "markerfacecolor": paper()}


def marker_indices(time: Floats) -> list[int]:
    """All of a few times, or some that are evenly spread: a path's own need not be."""
    if len(time) < 2 * _MARKERS:
        return list(range(len(time)))
    even = np.linspace(time[0], time[-1], _MARKERS + 1)
    return sorted(set(np.interp(even, time, np.arange(len(time))).round().astype(int).tolist()))


def with_neighbours(untrusted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A dotted line reaches the next point that is trusted, on either side."""
    return np.convolve(untrusted, [1, 1, 1])[1:-1] > 0
