"""A number over the keys of a sweep: as a map over two keys, or as curves against one."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._canvas import AxesLike, Canvas, public_plot
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._names import are_numbers, label_markup, label_text, listed, name_of
from meanfield_pde.plot._origin import name_unless_sgd
from meanfield_pde.plot._style import DOTTED, UNTRUSTED, ink, paper, styled, with_neighbours
from meanfield_pde.plot._sweep_axes import cell_edges, lay_along, with_keys
from meanfield_pde.plot._sweep_values import (
    Value,
    best_place,
    computed,
    runaway,
    runaway_label,
    swept_value,
)
from meanfield_pde.plot._text import write

_OPTIMUM_NAMES = {"min": "minimum", "max": "maximum"}
_ABOVE = r"$+\infty$"


class _Hatching(NamedTuple):
    cells: NDArray[np.bool_]  # (row, column)
    pattern: str
    fill: Any = None


@public_plot
def phase_diagram(
    result: xr.Dataset,
    value: Value = None,
    *,
    time: float | None = None,
    log: bool = False,
    optimum: str = "auto",
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """Draw a map of a sweep over two keys, such as τ and λ.

    Points are hatched where tails run away, and where `Q_std` is drawn and `is_linear` is false.

    Parameters
    ----------
    value
        A variable's name, or an array made from the sweep. It is taken at `time` or on the best
        stable branch, and averaged over runs, estimates and sources. The default is the overlap
        of the worst estimate. With no orthogonalization it is `mse`, or else Q.
    time
        The last by default.
    log
        Use a logarithmic scale for the value.
    optimum
        Which point gets a star: "min", "max" or "none". "auto" takes the least of an error or a
        time, the greatest of an overlap, an area or a critical τ, and none of other values.
    """
    result, keys = with_keys(result, 2, 2)
    across, up = sorted(keys, key=lambda key: key != "tau")
    numbers, name, best, untrusted = swept_value(result, value, keys, time, log, optimum)
    if others := [dim for dim in numbers.dims if dim not in keys]:
        numbers, untrusted = numbers.mean(others, skipna=False), untrusted.any(others)
        name += f",\nmean over {' and '.join(f'{dim}s' for dim in others)}"
    values = numbers.transpose(up, across).values
    canvas = Canvas(ax, title, size=(6.2, 3.7))
    along_x = lay_along(canvas.ax, canvas.ax.xaxis, result[across])
    along_y = lay_along(canvas.ax, canvas.ax.yaxis, result[up])
    x, y = cell_edges(*along_x), cell_edges(*along_y)
    is_overlap = name.startswith(name_of("least_overlap"))
    norm = LogNorm() if log else Normalize(0, 1) if is_overlap else Normalize()
    outside = _off_scale(values, log)
    shown = np.ma.masked_where(np.any([*outside.values()], axis=0), values)
    mesh = canvas.ax.pcolormesh(x, y, shown, cmap="viridis", norm=norm)
    bar = canvas.ax.figure.colorbar(mesh, ax=canvas.ax, pad=0.02)
    write(bar.ax.yaxis.label, "\n".join(filter(None, [name, name_unless_sgd(result)])))

    marks = {
        label: _Hatching(where, "..", mesh.cmap(1.0 if label == _ABOVE else 0.0))
        for label, where in outside.items()
    }
    for label, flags, pattern in (
        (runaway_label(result), runaway(result, keys), "////"),
        (UNTRUSTED, untrusted, "\\" * 4),
        ("no result", ~computed(result, keys), "xxx"),
    ):
        marks[label] = _Hatching(flags.transpose(up, across).values, pattern)
    styles: dict[str, Any] = {
        label: _hatch(canvas.ax, x, y, mark) for label, mark in marks.items() if mark.cells.any()
    }
    if (np.isnan(values) & ~np.any([mark.cells for mark in marks.values()], axis=0)).any():
        styles["no value"] = Patch(facecolor=canvas.ax.get_facecolor(), edgecolor=styled("0.6"))
    if (cell := best_place(values, best)) is not None:
        row, column = cell
        _draw_star(canvas.ax, along_x[0][column], along_y[0][row], paper())
        at = f"{label_text(result[across][column].item())}, {label_text(result[up][row].item())}"
        styles[f"{_OPTIMUM_NAMES[best]}, {values[cell]:.3g} at ({at})"] = _legend_marker("*", 10)
    canvas.legend(styles=styles, below=True)
    return canvas.finished()


def _hatch(panel: Axes, x: Floats, y: Floats, mark: _Hatching) -> Patch:
    """Hatch cells whose edges are `x` and `y`, and return the patch for the legend."""
    style: dict[str, Any] = {"hatch": mark.pattern, "edgecolor": styled("0.6"), "linewidth": 0}
    style |= {"fill": False} if mark.fill is None else {"facecolor": mark.fill}
    for j, i in np.argwhere(mark.cells):
        panel.add_patch(Rectangle((x[i], y[j]), x[i + 1] - x[i], y[j + 1] - y[j], **style))
    return Patch(**style)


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
    """Draw a number against a sweep's key, with a curve for each value of a second key, if any.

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
    prefix, heading = label_markup(label), listed(name_unless_sgd(result), *map(name_of, others))
    if not others:  # a legend's title needs an entry under it
        prefix, heading = listed(prefix, heading), ""
    canvas, lines, styles = Canvas(ax, title), {}, {}
    x, _ = lay_along(canvas.ax, canvas.ax.xaxis, result[across])
    if log := log or canvas.ax.get_yscale() == "log":
        canvas.ax.set_yscale("log", nonpositive="mask")
    palette = canvas.colours(len(series), ordered=are_numbers(series) and others[0] in keys)
    for (point, labels), colour in zip(series.items(), palette, strict=True):
        y, flags = numbers.sel(labels).values, untrusted.sel(labels).values
        lines[listed(prefix, point)] = _draw_curve(canvas.ax, x, y, flags, colour, joined=numeric)
        for kind, where in _off_scale(y, log).items():
            if where.any():
                styles[kind] = _mark_at_edge(canvas.ax, x[where], kind == _ABOVE, colour)
        if (at := best_place(y, best)) is not None and (y[at] > 0 or not log):
            _draw_star(canvas.ax, x[at], y[at], colour)
            styles[_OPTIMUM_NAMES[best]] = _legend_marker("*", 10)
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
    """Draw arrowheads at the top or the bottom edge, and return their marker for the legend."""
    marker, gid = ("^", "above") if above else ("v", "below")
    # Each curve's arrowheads lie a little further in, or the last would hide the others.
    inset = 0.025 * (sum(marks.get_gid() == gid for marks in panel.collections) % 6)
    panel.scatter(
        x, np.full(len(x), 1 - inset if above else inset), 30, color=colour, marker=marker,
        transform=panel.get_xaxis_transform(), clip_on=False, gid=gid,
    )  # fmt: skip
    panel.update_datalim([(place, 1) for place in x], updatey=False)
    panel.margins(y=max(0.12 + 1.5 * inset, panel.get_ymargin()))
    return _legend_marker(marker, 6)


def _off_scale(values: Floats, log: bool) -> dict[str, NDArray[np.bool_]]:
    """Return masks of the values that the scale has no place for, by their names in the legend."""
    below = {r"$\leq 0$": values <= 0} if log else {r"$-\infty$": values == -np.inf}
    return {_ABOVE: values == np.inf, **below}


def _draw_star(panel: Axes, x: float, y: float, colour: Any) -> None:
    panel.scatter(x, y, 130, color=colour, marker="*", edgecolor=ink(), linewidth=0.6, zorder=3)


def _legend_marker(marker: str, size: float) -> Line2D:
    return Line2D([], [], color=ink(), marker=marker, ms=size, mfc=paper(), mew=0.6, linewidth=0)
