"""All the roots and peaks of a function of one variable, from its values on a grid."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from meanfield_pde._support.arrays import Floats

Function = Callable[[float], float]

_HALVINGS, _PEAK_ACCURACY = 8, 1e-6


def peaks(
    f: Function,
    grid: Floats,
    values: Floats,
    *,
    target: float = -np.inf,
    accuracy: float = _PEAK_ACCURACY,
) -> list[tuple[float, float]]:
    """Return the place and height of each maximum that `values` show, past the grid's start.

    The `accuracy` is a share of two intervals. A peak that is too flat to reach the `target` is
    left on the grid.
    """
    found = []
    for i in _summits(values):
        if values[i] + 2 * np.ptp(values[i - 1 : i + 2]) < target:
            found.append((grid[i], values[i]))
            continue
        left, right = grid[i - 1], grid[min(i + 1, len(grid) - 1)]
        tolerance = accuracy * (right - left)
        if right == grid[i] and f(right - tolerance) < values[i]:  # still rising at the end
            found.append((right, values[i]))
            continue
        best = minimize_scalar(
            lambda x: -f(x), bounds=(left, right), method="bounded", options={"xatol": tolerance}
        )
        found.append((best.x, -best.fun) if -best.fun > values[i] else (grid[i], values[i]))
    return found


def highest_peak(f: Function, grid: Floats) -> tuple[float, float]:
    """Return the highest of the `peaks`, or the grid's last point if there is none."""
    values = np.array([f(x) for x in grid])
    return max(peaks(f, grid, values), key=lambda peak: peak[1], default=(grid[-1], values[-1]))


def roots(
    f: Function, grid: Floats, values: Floats | None = None, *, xtol: float = 1e-13
) -> list[float]:
    """Return the roots in order, including a close pair between two grid points, as near a fold."""
    values = np.array([f(x) for x in grid]) if values is None else values
    points = list(zip(grid, values, strict=True))
    near = partial(peaks, accuracy=max(_PEAK_ACCURACY, xtol**0.5))
    points += near(f, grid, np.where(values < 0, values, np.nan))
    dips = near(lambda x: -f(x), grid, np.where(values > 0, -values, np.nan))
    points += [(x, -depth) for x, depth in dips]
    seen = dict(points)  # at a fold, a second look may round to the other sign
    return [
        brentq(lambda x: seen[x] if x in seen else f(x), left, right, xtol=xtol)
        for (left, first), (right, second) in pairwise(sorted(points))
        if (first > 0) != (second > 0)
    ]


def refined(f: Function, grid: Floats, halvings: int = _HALVINGS) -> tuple[Floats, Floats]:
    """Return a finer grid and f on it, so that `roots` tells three close roots from one.

    An interval is halved while f bends enough, there or next to it, both to turn and to reach 0.
    """
    values = np.array([f(x) for x in grid])
    for _ in range(halvings):
        widths, rises = np.diff(grid), np.diff(values)
        curvature = 2 * abs(np.diff(rises / widths)) / (widths[1:] + widths[:-1])
        bend = np.maximum(np.append(curvature, 0), np.append(0, curvature)) * widths**2
        nearest = np.minimum(abs(values[1:]), abs(values[:-1]))
        doubtful = np.flatnonzero((abs(rises) < bend) & (nearest < bend / 2))
        middles = grid[doubtful] + widths[doubtful] / 2
        grid = np.insert(grid, doubtful + 1, middles)
        values = np.insert(values, doubtful + 1, [f(x) for x in middles])
    return grid, values


def _summits(values: Floats) -> list[int]:
    """Return the indices of local maxima, ignoring rounding on a plateau, NaNs and their sides."""
    values = np.append(values, values[-2])  # a rise to the end may hide a peak just before it
    middle = values[1:-1]
    higher, lower = np.maximum(values[:-2], values[2:]), np.minimum(values[:-2], values[2:])
    return list(1 + np.flatnonzero((middle >= higher) & (middle - lower > 1e-9 * abs(middle))))
