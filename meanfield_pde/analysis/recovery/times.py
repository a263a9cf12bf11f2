"""When a path of |Q| first reaches a level, by a monotone cubic through the four nearest points."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.interpolate import PchipInterpolator

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.callers import warn

_LONGEST_RISE = 0.1  # of |Q| between two points, for the cubic to be trusted
# Among many runs, noise alone gives a few a long rise. And a late escape is steep but well timed.
_ROUGH_RUNS, _BRIEF = 0.05, 0.025  # shares of the runs, and of the time gone by
_HALVINGS = 53


class Crossing(NamedTuple):
    time: xr.DataArray  # +∞ if not by the path's end, −∞ if before a path that starts after t = 0
    rise: xr.DataArray  # of |Q| over the interval that holds that time
    width: xr.DataArray  # of that interval, as a share of the time at its end


def first_crossing(size: xr.DataArray, level: float) -> Crossing:
    """Return when each path along `path_time` first reaches `level`. NaN for a sweep's padding."""
    times = size["path_time"]  # in a sweep, they may differ between the points
    together = [dim for dim in size.dims if dim not in times.dims]
    parts = xr.apply_ufunc(
        lambda size, times: _crossings(size, times, level),
        size,
        times,
        input_core_dims=[[*together, "path_time"], ["path_time"]],
        output_core_dims=[together] * 3,
        vectorize=times.ndim > 1,
    )
    return Crossing(*parts)


def _crossings(size: Floats, times: Floats, level: float) -> tuple[Floats, ...]:
    paths = size.reshape(-1, len(times))
    reached, lengths = paths >= level, np.isfinite(paths).sum(axis=1)  # padding comes last
    after = reached.argmax(axis=1)
    time, rise, width = np.full((3, len(paths)), np.nan)
    time[lengths > 0] = np.inf
    time[reached[:, 0]] = 0 if times[0] == 0 else -np.inf
    (rising,) = after.nonzero()
    after, stop = after[rising], np.minimum(after + 2, lengths)[rising]
    cubics = np.empty((4, len(rising)))
    for i, end in {*zip(after.tolist(), stop.tolist(), strict=True)}:
        group, near = (after == i) & (stop == end), slice(max(i - 2, 0), end)
        pieces = PchipInterpolator(times[near], paths[rising[group], near].T - level)
        cubics[:, group] = pieces.c[:, i - 1 - near.start]
    span = times[after] - times[after - 1]
    time[rising] = times[after - 1] + _rising_roots(cubics, span)
    rise[rising] = paths[rising, after] - paths[rising, after - 1]
    width[rising] = span / times[after]
    return tuple(part.reshape(size.shape[:-1]) for part in (time, rise, width))


def _rising_roots(coefficients: Floats, span: Floats) -> Floats:
    """Return the root of each column's polynomial in (0, span], by bisection of all at once."""
    root, step = span.copy(), span
    for _ in range(_HALVINGS):
        step = step / 2
        root -= step * (np.polyval(coefficients, root - step) >= 0)
    return root


def warn_if_rough(crossings: Mapping[str, Crossing], has_given_times: bool) -> None:
    """Warn where a path is too coarse. `crossings` are by the names of their measures."""
    rises = {name: _rough_rise(crossing) for name, crossing in crossings.items()}
    if names := [name for name, rise in rises.items() if rise]:
        remedy = "Compute the result again, to an earlier last time if this recurs."
        if has_given_times:
            remedy = "Give from_estimates more times. The other measures do not need them."
        warn(
            f"{' and '.join(names)} {'are' if names[1:] else 'is'} rough: |Q| rises by "
            f"{max(rises.values()):.2g} between two points of Q_path. {remedy}"
        )


def _rough_rise(crossing: Crossing) -> float:
    """Return the longest rise among those that matter, or 0."""
    rough = crossing.rise > _LONGEST_RISE
    if "run" in rough.dims:
        rough &= crossing.width > _BRIEF
        rough &= rough.sum("run") > _ROUGH_RUNS * crossing.rise.count("run")
    return float(crossing.rise.where(rough, 0).to_numpy().max(initial=0))
