"""The law of two estimates, from whatever a result holds, and contours that miss no mode of it."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import ndimage

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.plot._origin import has_runs
from meanfield_pde.plot._results import bin_edges, pooled
from meanfield_pde.plot._selection import shared_times
from meanfield_pde.storage.pair_axes import PAIR_AXES, pair_of

_LEFT_OUT = 0.01  # the share of the mass that may lie outside the lowest contour
_LEAST_MODE = 0.005  # the share of the mass that earns a mode a separate contour
_HEIGHTS = (0.5, 0.65, 0.8, 0.9)  # of a mode's peak: where that contour is tried
_NEIGHBOURS = np.ones((3, 3), bool)

Pair = tuple[int, int]

_MOST_PAIRS = 3  # by default
_LAST_STATE = ("state_estimates", "state_time")


class Plane(NamedTuple):
    """The mean density over each bin, and each bin's area."""

    density: Floats
    area: Floats


def lowest_level(plane: Plane) -> float:
    """Return the density whose contour holds 99% of the mass, and so part of every heavier mode."""
    order = np.argsort(plane.density, axis=None)
    below = np.cumsum((plane.density * plane.area).ravel()[order])
    return float(plane.density.ravel()[order[np.searchsorted(below, _LEFT_OUT * below[-1])]])


def half_decades(low: float, top: float) -> Floats:
    """Return powers of √10, from the first at or below `low` to the last below `top`."""
    return 10 ** (np.arange(np.floor(2 * np.log10(min(low, top / 2))), 2 * np.log10(top)) / 2)


def unmarked_modes(plane: Plane, levels: Floats) -> Iterator[tuple[float, Booleans]]:
    """Yield a level and its bins for each mode that none of the `levels` sets apart."""
    density = plane.density
    modes = _modes(plane, levels[0])
    for place in modes:
        heights = density[place] * np.array(_HEIGHTS)
        drawn = levels[levels < heights[-1]][-1:]  # a level at the very peak draws only a dot
        for level in *drawn, *heights:
            region = _region(density, place, level)
            if sum(region[mode] for mode in modes) == 1:
                if level not in drawn:
                    yield float(level), region
                break


def _modes(plane: Plane, floor: float) -> list[tuple[int, ...]]:
    """Return the peaks that stand out from their surroundings, with some of the mass."""
    density, mass = plane.density, plane.density * plane.area
    peaks = (density == ndimage.maximum_filter(density, 3)) & (density > floor)
    plateaus, count = ndimage.label(peaks, _NEIGHBOURS)

    def stands_out(place: tuple[int, ...], height: float) -> bool:
        region = _region(density, place, height * density[place])
        highest = density[region].max() <= density[place]
        return bool(highest and mass[region].sum() >= _LEAST_MODE * mass.sum())

    places = ndimage.maximum_position(density, plateaus, range(1, count + 1))
    return [place for place in places if any(stands_out(place, height) for height in _HEIGHTS)]


def _region(density: Floats, place: tuple[int, ...], level: float) -> Booleans:
    """Return the connected bins above the level that hold this place."""
    labels, _ = ndimage.label(density > level, _NEIGHBOURS)
    return np.array(labels == labels[place])


def has_pair_laws(result: xr.Dataset) -> bool:
    """Say whether the result has the joint law of pairs at all of its times."""
    return "density" in result or "pair_density" in result


def with_pair_laws(result: xr.Dataset, times: Any) -> xr.Dataset:
    """Return the result at the times when it has pair laws: for SGD of many estimates, its end."""
    if has_pair_laws(result):
        return result
    if not has_runs(result):
        remedy = 'plot its marginals, or solve with method="pairs"'
        raise InputError(f"This result has no joint density, nor one of pairs: {remedy}.")
    if not all(name in result for name in _LAST_STATE):
        raise InputError("This simulation has no joint histogram: plot its marginals.")
    end = result["state_time"].values.ravel()[0]
    wanted = [end] if times is None else shared_times([result], times, 1)
    if end not in result.time.values or any(time != end for time in wanted):
        raise InputError(
            f"Of more than three estimates, a result with runs has a joint histogram only at its "
            f"last time, t = {end:g}: draw that time, the theory alone, or the marginals."
        )
    return result.sel(time=[end])


def chosen_pairs(given: Sequence[xr.Dataset], estimates: Any) -> list[Pair]:
    """Return the user's pairs. The default is all of a few, or else those that compete most."""
    numbers = given[0].estimate.values.tolist()
    held = list(combinations(sorted(numbers), 2))
    for result in given:
        if "pair_density" in result:
            named = set(map(pair_of, result["pair"].values))
            held = [pair for pair in held if pair in named]
    if not held:
        raise InputError("This selection holds no pair of its estimates: select more.")
    if estimates is None:
        return held if len(held) <= _MOST_PAIRS else _competing(given[0], held)
    pairs = np.array(estimates, object, ndmin=2)
    is_table = pairs.ndim == 2 and pairs.shape[1] == 2 and pairs.size
    if not is_table or not all(_are_two_of(numbers, *pair) for pair in pairs):
        remedy = f"give two different numbers of {numbers}, or a list of such pairs"
        raise refusal("estimates", estimates, remedy)
    if any((min(pair), max(pair)) not in held for pair in pairs):
        raise refusal("estimates", estimates, f"this selection holds only the pairs {held}")
    return [(int(i), int(j)) for i, j in pairs]


def _are_two_of(numbers: list[int], first: Any, second: Any) -> bool:
    return all(np.isscalar(i) and i in numbers for i in (first, second)) and first != second


def _competing(result: xr.Dataset, pairs: list[Pair]) -> list[Pair]:
    """Return the pairs that overlap the same sources most, by Σ_l |Q_il Q_jl| over the times."""
    if "Q" not in result:
        return pairs[:_MOST_PAIRS]
    sizes = {i: abs(result["Q"].sel(estimate=i).values) for i in result.estimate.values}
    return sorted(pairs, key=lambda pair: -(sizes[pair[0]] * sizes[pair[1]]).sum())[:_MOST_PAIRS]


def pair_edges(result: xr.Dataset, pair: Pair) -> list[Floats]:
    """Return the bins' edges along the first estimate of the pair, and along the second."""
    if not has_pair_laws(result):
        return [bin_edges(result)] * 2
    return [bin_edges(result, axis) for axis in _axes(result, pair)]


def plane(result: xr.Dataset, pair: Pair, time: float) -> Plane:
    """Return the pooled density of two estimates, with the second along the rows."""
    across, up = pair_edges(result, pair)
    area, state = np.outer(np.diff(up), np.diff(across)), result.sel(time=time)
    if not has_pair_laws(result):
        x, y = (state["state_estimates"].sel(estimate=i).values.ravel() for i in pair)
        return Plane(np.histogram2d(y, x, [up, across])[0] / (len(x) * area), area)
    if "density" in result:
        density = pooled(state, "density")
    else:
        density = pooled(state.sel(pair=f"x{min(pair)}_x{max(pair)}"), "pair_density")
    axes = _axes(result, pair)[::-1]
    for other in set(map(str, density.dims)) - set(axes):
        widths = xr.DataArray(np.diff(bin_edges(result, other)), dims=other)
        density = (density * widths).sum(other)
    return Plane(np.array(density.fillna(0).transpose(*axes)), area)


def _axes(result: xr.Dataset, pair: Pair) -> Sequence[str]:
    if "density" in result:
        return [f"x{i}" for i in pair]
    return PAIR_AXES if pair[0] < pair[1] else PAIR_AXES[::-1]
