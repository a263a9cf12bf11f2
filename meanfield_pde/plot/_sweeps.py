"""A number against the keys of a sweep."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import Canvas, Panels
from meanfield_pde.plot._colours import INK
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._names import listed, name_of
from meanfield_pde.plot._origin import remark
from meanfield_pde.plot._sweep_axes import cell_edges, place, with_keys
from meanfield_pde.plot._sweep_values import (
    Value,
    best_place,
    computed,
    measure,
    runaway,
    runaway_label,
)
from meanfield_pde.plot._text import write

_OPTIMUM = {"min": "minimum", "max": "maximum"}
_ABOVE = r"$+\infty$"


def phase_diagram(
    result: xr.Dataset,
    value: Value = None,
    *,
    time: float | None = None,
    log: bool = False,
    optimum: str = "auto",
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """A map of a sweep over two keys, such as τ and λ. Runaway points are hatched.

    Parameters
    ----------
    value
        A variable's name, or an array made from the sweep. It is taken at `time` or on the best
        stable branch, and averaged over runs, estimates and sources. The default is the overlap
        of the worst estimate.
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
    numbers, name, best = measure(result, value, keys, time, log, optimum)
    if others := [dim for dim in numbers.dims if dim not in keys]:
        numbers = numbers.mean(others, skipna=False)
        name += f",\nmean over {' and '.join(f'{dim}s' for dim in others)}"
    values = numbers.transpose(up, across).values
    canvas = Canvas(ax, title, size=(6.2, 3.7))
    along_x = place(canvas.ax, canvas.ax.xaxis, result[across])
    along_y = place(canvas.ax, canvas.ax.yaxis, result[up])
    x, y = cell_edges(*along_x), cell_edges(*along_y)
    is_overlap = name.startswith(name_of("least_overlap"))
    norm = LogNorm() if log else Normalize(0, 1) if is_overlap else Normalize()
    off_scale = _off_scale(values, log)
    shown = np.ma.masked_where(np.any([*off_scale.values()], axis=0), values)
    mesh = canvas.ax.pcolormesh(x, y, shown, cmap="viridis", norm=norm)
    bar = canvas.ax.figure.colorbar(mesh, ax=canvas.ax, pad=0.02)
    write(bar.ax.yaxis.label, "\n".join(filter(None, [name, remark(result)])))

    marks: dict[str, tuple[NDArray[np.bool_], str, Any]] = {
        label: (where, "..", mesh.cmap(1.0 if label == _ABOVE else 0.0))
        for label, where in off_scale.items()
    }
    marks[runaway_label(result)] = runaway(result, keys).transpose(up, across).values, "////", None
    marks["no result"] = ~computed(result, keys).transpose(up, across).values, "xxx", None
    styles: dict[str, Any] = {}
    for label, (where, hatch, colour) in marks.items():
        style: dict[str, Any] = {"hatch": hatch, "edgecolor": "0.6", "linewidth": 0}
        style |= {"fill": False} if colour is None else {"facecolor": colour}
        for j, i in np.argwhere(where):
            canvas.ax.add_patch(Rectangle((x[i], y[j]), x[i + 1] - x[i], y[j + 1] - y[j], **style))
            styles[label] = Patch(**style)
    if (np.isnan(values) & ~np.any([where for where, _, _ in marks.values()], axis=0)).any():
        styles["no value"] = Patch(facecolor=canvas.ax.get_facecolor(), edgecolor="0.6")
    if (cell := best_place(values, best)) is not None:
        _star(canvas.ax, along_x[0][cell[1]], along_y[0][cell[0]], "white")
        at = (
            read.label_text(result[key][i].item()) for key, i in ((across, cell[1]), (up, cell[0]))
        )
        styles[f"{_OPTIMUM[best]}, {values[cell]:.3g} at ({', '.join(at)})"] = _sign("*", 10)
    canvas.legend(styles=styles, below=True)
    return canvas.finished()


def curves(
    result: xr.Dataset,
    value: Value = None,
    *,
    time: float | None = None,
    log: bool = False,
    optimum: str = "auto",
    label: str | None = None,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """A number against a sweep's key, with a curve for each value of a second key, if it has one.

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
    numbers, name, best = measure(result, value, keys, time, log, optimum)
    others = [str(dim) for dim in numbers.dims if dim != across]
    places = product(*(numbers[dim].values.tolist() for dim in others))
    series = {
        ", ".join(map(read.label_text, at)): numbers.sel(dict(zip(others, at, strict=True))).values
        for at in places
    }
    own, heading = read.own_label(label), listed(remark(result), *map(name_of, others))
    if not others:  # a legend's title needs an entry under it
        own, heading = listed(own, heading), ""
    canvas, lines, styles = Canvas(ax, title), {}, {}
    x, _ = place(canvas.ax, canvas.ax.xaxis, result[across])
    if log := log or canvas.ax.get_yscale() == "log":
        canvas.ax.set_yscale("log", nonpositive="mask")
    palette = canvas.colours(len(series), ordered=read.are_numbers(series) and others[0] in keys)
    for (point, y), colour in zip(series.items(), palette, strict=True):
        (lines[listed(own, point)],) = canvas.ax.plot(
            x, y, "o-" if numeric else "o", color=colour, markersize=3.5, linewidth=1.3
        )
        for kind, where in _off_scale(y, log).items():
            if where.any():
                styles[kind] = _mark_at_edge(canvas.ax, x[where], kind == _ABOVE, colour)
        if (at := best_place(y, best)) is not None and (y[at] > 0 or not log):
            _star(canvas.ax, x[at], y[at], colour)
            styles[_OPTIMUM[best]] = _sign("*", 10)
    write(canvas.ax.yaxis.label, name)
    canvas.legend(thinned(lines), styles, heading)
    return canvas.finished()


def _off_scale(values: Floats, log: bool) -> dict[str, NDArray[np.bool_]]:
    """The values that the scale has no place for, by their names in the legend."""
    below = {r"$\leq 0$": values <= 0} if log else {r"$-\infty$": values == -np.inf}
    return {_ABOVE: values == np.inf, **below}


def _mark_at_edge(panel: Axes, x: Floats, above: bool, colour: Any) -> Line2D:
    """Arrowheads at the top or the bottom edge. Returns their sign for the legend."""
    marker, gid = ("^", "above") if above else ("v", "below")
    # Each curve's lie a little further in, or the last would hide the others.
    inset = 0.025 * (sum(marks.get_gid() == gid for marks in panel.collections) % 6)
    panel.scatter(
        x, np.full(len(x), 1 - inset if above else inset), 30, color=colour, marker=marker,
        transform=panel.get_xaxis_transform(), clip_on=False, gid=gid,
    )  # fmt: skip
    panel.update_datalim([(place, 1) for place in x], updatey=False)
    panel.margins(y=max(0.12 + 1.5 * inset, panel.get_ymargin()))
    return _sign(marker, 6)


def _star(panel: Axes, x: float, y: float, colour: Any) -> None:
    panel.scatter(x, y, 130, color=colour, marker="*", edgecolor=INK, linewidth=0.6, zorder=3)


def _sign(marker: str, size: float) -> Line2D:
    return Line2D([], [], color=INK, marker=marker, ms=size, mfc="white", mew=0.6, linewidth=0)
