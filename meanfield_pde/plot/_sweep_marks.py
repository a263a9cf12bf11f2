"""The marks on a sweep's plots: the optimum, and values that are off the scale."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._style import ink, paper

OPTIMUM_NAMES = {"min": "minimum", "max": "maximum"}
ABOVE = r"$+\infty$"


def off_scale(values: Floats, log: bool) -> dict[str, NDArray[np.bool_]]:
    """The values that the scale has no place for, by their names in the legend."""
    below = {r"$\leq 0$": values <= 0} if log else {r"$-\infty$": values == -np.inf}
    return {ABOVE: values == np.inf, **below}


def draw_star(panel: Axes, x: float, y: float, colour: Any) -> None:
    panel.scatter(x, y, 130, color=colour, marker="*", edgecolor=ink(), linewidth=0.6, zorder=3)


def legend_marker(marker: str, size: float) -> Line2D:
    return Line2D([], [], color=ink(), marker=marker, ms=size, mfc=paper(), mew=0.6, linewidth=0)
