"""Contours of a density in the plane that leave out no mode."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from meanfield_pde._support.arrays import Floats

_LEFT_OUT = 0.01  # the share of the mass that may lie outside the lowest contour
_LEAST_MODE = 0.005  # the share of the mass that earns a mode a contour of its own
_HEIGHTS = (0.5, 0.65, 0.8, 0.9)  # of a mode's peak: where that contour is tried
_NEIGHBOURS = np.ones((3, 3), bool)


class Plane(NamedTuple):
    """The mean density over each bin, and each bin's area."""

    density: Floats
    area: Floats


def lowest_level(plane: Plane) -> float:
    """The density whose contour holds 99% of the mass, and so a part of every heavier mode."""
    order = np.argsort(plane.density, axis=None)
    below = np.cumsum((plane.density * plane.area).ravel()[order])
    return float(plane.density.ravel()[order[np.searchsorted(below, _LEFT_OUT * below[-1])]])


def half_decades(low: float, top: float) -> Floats:
    """Powers of √10, from the first at or below `low` to the last below `top`."""
    return 10 ** (np.arange(np.floor(2 * np.log10(min(low, top / 2))), 2 * np.log10(top)) / 2)


def unmarked_modes(plane: Plane, levels: Floats) -> Iterator[tuple[float, NDArray[np.bool_]]]:
    """For each mode that no level sets apart from a higher one: a level that does, and its bins."""
    density, mass = plane.density, plane.density * plane.area
    peaks = (density == ndimage.maximum_filter(density, 3)) & (density > levels[0])
    plateaus, count = ndimage.label(peaks, _NEIGHBOURS)
    for place in ndimage.maximum_position(density, plateaus, range(1, count + 1)):
        peak = density[place]
        below = levels[levels < _HEIGHTS[-1] * peak]  # a level at the very peak draws only a dot
        if len(below) and density[_region(density, place, below[-1])].max() <= peak:
            continue
        for level in peak * np.array(_HEIGHTS):
            region = _region(density, place, level)
            if density[region].max() <= peak:
                if mass[region].sum() >= _LEAST_MODE * mass.sum():
                    yield float(level), region
                break


def _region(density: Floats, place: tuple[int, ...], level: float) -> NDArray[np.bool_]:
    """The connected bins above the level that hold this place."""
    labels, _ = ndimage.label(density > level, _NEIGHBOURS)
    return np.array(labels == labels[place])
