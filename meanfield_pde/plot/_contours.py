"""Contours of a density in the plane that leave out no mode."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from meanfield_pde._support.arrays import Floats

_LEFT_OUT = 0.01  # the share of the mass that may lie outside the lowest contour
_LEAST_MODE = 0.005  # the share of the mass that earns a mode a separate contour
_HEIGHTS = (0.5, 0.65, 0.8, 0.9)  # of a mode's peak: where that contour is tried
_NEIGHBOURS = np.ones((3, 3), bool)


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


def unmarked_modes(plane: Plane, levels: Floats) -> Iterator[tuple[float, NDArray[np.bool_]]]:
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


def _region(density: Floats, place: tuple[int, ...], level: float) -> NDArray[np.bool_]:
    """Return the connected bins above the level that hold this place."""
    labels, _ = ndimage.label(density > level, _NEIGHBOURS)
    return np.array(labels == labels[place])
