"""A number against one key of a sweep, as curves."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._markers import DOTTED, UNTRUSTED, with_neighbours
from meanfield_pde.plot._names import are_numbers, label_markup, label_text, listed, name_of
from meanfield_pde.plot._origin import name_unless_sgd
from meanfield_pde.plot._style import ink
from meanfield_pde.plot._sweep_axes import lay_along, with_keys
from meanfield_pde.plot._sweep_marks import (
    ABOVE,
    OPTIMUM_NAMES,
    draw_star,
    legend_marker,
    off_scale,
)
from meanfield_pde.plot._sweep_values import Value, best_place, swept_value
from meanfield_pde.plot._text import write


@public_plot
def curves(
    result: xr.Dataset,
    value: Value = None,
    *,
    time: float | None = None,
    log: bool = False,
    optimum: str = "auto",
    label: str | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """A number against a sweep's key, with a curve for each value of a second key, if it has one.

    Where `is_linear` is false, `Q_std` is drawn as crosses on a dotted line.

    Parameters
    ----------
    value
        As in `phase_diagram`, except that each estimate or source gets a curve of its own. The
        key with the most numbers lies along the axis.
    time, log, optimum
        As in `phase_diagram`. Each curve has its own optimum.
    """
    result, keys = with_keys(result, 1, 2)
    across = max(keys, key=lambda key: (result[key].dtype.kind == "f", result.sizes[key]))
    numeric = result[across].dtype.kind == "f"
    numbers, name, best, untrusted = swept_value(result, value, keys, time, log, optimum)
    others = [str(dim) for dim in numbers.dims if dim != across]
    places = product(*(numbers[dim].values.tolist() for dim in others))
    series = {", ".join(map(label_text, at)): dict(zip(others, at, strict=True)) for at in places}
    own, heading = label_markup(label), listed(name_unless_sgd(result), *map(name_of, others))
    if not others:  # a legend's title needs an entry under it
        own, heading = listed(own, heading), ""
    canvas, lines, styles = Canvas(ax, title), {}, {}
    x, _ = lay_along(canvas.ax, canvas.ax.xaxis, result[across])
    if log := log or canvas.ax.get_yscale() == "log":
        canvas.ax.set_yscale("log", nonpositive="mask")
    palette = canvas.colours(len(series), ordered=are_numbers(series) and others[0] in keys)
    for (point, labels), colour in zip(series.items(), palette, strict=True):
        y, flags = numbers.sel(labels).values, untrusted.sel(labels).values
        lines[listed(own, point)] = _draw_curve(canvas.ax, x, y, flags, colour, joined=numeric)
        for kind, where in off_scale(y, log).items():
            if where.any():
                styles[kind] = _mark_at_edge(canvas.ax, x[where], kind == ABOVE, colour)
        if (at := best_place(y, best)) is not None and (y[at] > 0 or not log):
            draw_star(canvas.ax, x[at], y[at], colour)
            styles[OPTIMUM_NAMES[best]] = legend_marker("*", 10)
    if untrusted.any():
        styles[UNTRUSTED] = Line2D([], [], color=ink(), marker="x", **DOTTED)
    write(canvas.ax.yaxis.label, name)
    canvas.legend(thinned(lines), styles, heading)
    return canvas.finished()


def _draw_curve(
    panel: Axes, x: Floats, y: Floats, untrusted: NDArray[np.bool_], colour: Any, joined: bool
) -> Line2D:
    solid, form = np.where(untrusted, np.nan, y), "o-" if joined else "o"
    (line,) = panel.plot(x, solid, form, color=colour, markersize=3.5, linewidth=1.3)
    if untrusted.any():
        style = DOTTED if joined else {"linestyle": "none"}
        dotted = np.where(with_neighbours(untrusted), y, np.nan)
        panel.plot(x, dotted, color=colour, marker="x", markevery=untrusted.tolist(), **style)
    return line


def _mark_at_edge(panel: Axes, x: Floats, above: bool, colour: Any) -> Line2D:
    """Arrowheads at the top or the bottom edge. Returns their marker for the legend."""
    marker, gid = ("^", "above") if above else ("v", "below")
    # Each curve's lie a little further in, or the last would hide the others.
    inset = 0.025 * (sum(marks.get_gid() == gid for marks in panel.collections) % 6)
    panel.scatter(
        x, np.full(len(x), 1 - inset if above else inset), 30, color=colour, marker=marker,
        transform=panel.get_xaxis_transform(), clip_on=False, gid=gid,
    )  # fmt: skip
    panel.update_datalim([(place, 1) for place in x], updatey=False)
    panel.margins(y=max(0.12 + 1.5 * inset, panel.get_ymargin()))
    return legend_marker(marker, 6)
