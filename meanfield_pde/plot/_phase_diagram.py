"""A number over two keys of a sweep, as a map."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._markers import UNTRUSTED
from meanfield_pde.plot._names import label_text, name_of
from meanfield_pde.plot._origin import name_unless_sgd
from meanfield_pde.plot._style import paper, styled
from meanfield_pde.plot._sweep_axes import cell_edges, lay_along, with_keys
from meanfield_pde.plot._sweep_marks import (
    ABOVE,
    OPTIMUM_NAMES,
    draw_star,
    legend_marker,
    off_scale,
)
from meanfield_pde.plot._sweep_values import (
    Value,
    best_place,
    computed,
    runaway,
    runaway_label,
    swept_value,
)
from meanfield_pde.plot._text import write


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
    """A map of a sweep over two keys, such as τ and λ.

    Points are hatched where tails run away, and where `Q_std` is drawn and `is_linear` is false.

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
    outside = off_scale(values, log)
    shown = np.ma.masked_where(np.any([*outside.values()], axis=0), values)
    mesh = canvas.ax.pcolormesh(x, y, shown, cmap="viridis", norm=norm)
    bar = canvas.ax.figure.colorbar(mesh, ax=canvas.ax, pad=0.02)
    write(bar.ax.yaxis.label, "\n".join(filter(None, [name, name_unless_sgd(result)])))

    marks = {
        label: _Hatching(where, "..", mesh.cmap(1.0 if label == ABOVE else 0.0))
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
        draw_star(canvas.ax, along_x[0][column], along_y[0][row], paper())
        at = f"{label_text(result[across][column].item())}, {label_text(result[up][row].item())}"
        styles[f"{OPTIMUM_NAMES[best]}, {values[cell]:.3g} at ({at})"] = legend_marker("*", 10)
    canvas.legend(styles=styles, below=True)
    return canvas.finished()


def _hatch(panel: Axes, x: Floats, y: Floats, mark: _Hatching) -> Patch:
    """`x` and `y` are the cells' edges. Returns the patch for the legend."""
    style: dict[str, Any] = {"hatch": mark.pattern, "edgecolor": styled("0.6"), "linewidth": 0}
    style |= {"fill": False} if mark.fill is None else {"facecolor": mark.fill}
    for j, i in np.argwhere(mark.cells):
        panel.add_patch(Rectangle((x[i], y[j]), x[i + 1] - x[i], y[j + 1] - y[j], **style))
    return Patch(**style)
