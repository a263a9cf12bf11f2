"""Colours that stay apart from each other, and from what the axes already hold."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from meanfield_pde.plot._style import styled, styled_map

# Okabe and Ito's colours, which stay apart under colour blindness, without their pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
SHADE = "#A9CCE8"

_SPARE = ("#8C510A", "#6A3D9A", "#A50F15", "#7F9A00", "#E7298A", "#00555A", "#1A1AE6", "#00C000")
_RAMPS = {"viridis": (0, 0.88), "YlOrRd": (1, 0.35), "RdPu": (0.75, 0.35), "Greys": (1, 0.4)}
_MOST_DISTINCT = 12
_ALIKE = 0.25  # the distance in RGB below which two thin lines are mistaken for each other


def colours(count: int, taken: Sequence[Any] = (), *, ordered: bool = False) -> list[Any]:
    """Distinct colours; a ramp if they stand for numbers, or if there are too many."""
    free = [each for each in map(styled, COLOURS + _SPARE) if distance([each], taken) > _ALIKE]
    if count <= min(len(free), _MOST_DISTINCT) and not (ordered and count > 1):
        return free[:count]
    ramps = [list(styled_map(name)(np.linspace(*ends, count))) for name, ends in _RAMPS.items()]
    return max(ramps, key=lambda ramp: distance(ramp, taken))


def colours_in(axes: Iterable[Axes]) -> list[Any]:
    """Those of the lines and the histograms that these axes hold."""
    found: list[Any] = []
    for panel in axes:
        found += [line.get_color() for line in panel.lines]
        found += [patch.get_facecolor() for patch in panel.patches if patch.get_fill()]
    return found


def distance(some: Sequence[Any], others: Sequence[Any]) -> float:
    """The least distance in RGB between a colour of each set."""
    first, second = (to_rgba_array(list(group))[:, :3] for group in (some, others))
    return float(np.linalg.norm(first[:, None] - second, axis=2).min(initial=np.inf))
