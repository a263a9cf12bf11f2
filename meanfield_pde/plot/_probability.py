"""The chance of recovery, against a sweep's key or against time."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import finite_array, refusal
from meanfield_pde.analysis.recovery_chance import CONFIDENCE
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import Canvas, Panels
from meanfield_pde.plot._chances import Chances, read_chances
from meanfield_pde.plot._colours import INK
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._names import TIME, listed, name_of
from meanfield_pde.plot._overlap_curves import DOTS, marked
from meanfield_pde.plot._sweep_axes import place
from meanfield_pde.plot._text import write

Place = tuple[Any, ...]  # a line's label along each dimension that is not the axis


def probability(
    theory: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    along: str | None = None,
    sources: ArrayLike | None = None,
    time: float | None = None,
    overlap: float | None = None,
    label: str | None = None,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """The share of runs that recover each source, with its 95% interval.

    Parameters
    ----------
    theory, sgd
        A result of `ensemble`, drawn as a curve in a band, and one of `simulate` or
        `from_estimates`, drawn as dots with bars; either may be left out. Each may be a sweep, or
        the `recovery` of either. Two sweeps need not have the same values.
    along
        What lies along the axis: a key of the sweep, or "time". By default the key with the most
        numbers. Each source, and each value of another key, gets a line.
    sources
        Those to draw, counted from 1; all by default.
    time
        Against a key, the last that both have by default.
    overlap
        The |Q| from which a source counts as recovered: that of a given `recovery`, or else 0.9.
    """
    chances, along, name = read_chances([theory, sgd], along, time, overlap)
    others = _distinguishing(chances, along, sources)
    series = [_series(each.table, along, others) for each in chances]
    places = list(dict.fromkeys(at for some in series for at in some))
    own, canvas = read.own_label(label), Canvas(ax, title, size=(6.2, 3.5))
    named = [dim for dim, labels in others.items() if dim != "source" or len(labels) > 1]
    names = {
        at: listed(*(read.label_text(x) for dim, x in zip(others, at, strict=True) if dim in named))
        for at in places
    }
    ordered = read.are_numbers(names.values()) and named != ["source"]
    palette = dict(zip(places, canvas.colours(len(places), ordered=ordered), strict=True))
    lines, styles = dict[str, Line2D](), dict[str, Any]()
    for each, some in zip(chances, series, strict=True):
        axis = each.table[along]
        x = axis.values if along == "time" else place(canvas.ax, canvas.ax.xaxis, axis)[0]
        is_curve = axis.dtype.kind == "f" and len(x) > 1 and each is chances[0]
        draw = _band if is_curve and origin.is_ensemble(each.result) else _bars
        shown = marked(x) if along == "time" else list(range(len(x)))
        filled = draw is _bars and origin.is_ensemble(each.result)
        style = DOTS | {"linewidth": 1.0 * is_curve} | ({"marker": "s"} if filled else {})
        for at, table in some.items():
            line = draw(canvas.ax, x, table, palette[at], shown, style)
            lines.setdefault(listed(own, names[at]), line)
        styles |= _styles(each, style if draw is _bars else None)
    if along == "time":
        canvas.ax.set_xlabel(TIME)
    canvas.ax.set_ylim(-0.03, 1.03)
    write(canvas.ax.yaxis.label, name)
    canvas.legend(thinned(lines) if ordered else lines, styles, listed(*map(name_of, named)))
    return canvas.finished()


def _distinguishing(chances: list[Chances], along: str, sources: Any) -> dict[str, list[Any]]:
    """The labels along each dimension whose values get lines of their own."""
    dims = [str(dim) for dim in chances[0].table.dims if dim != along]
    labels = {
        dim: np.concatenate([each.table[dim].values for each in chances]).tolist() for dim in dims
    }
    labels = {dim: list(dict.fromkeys(values)) for dim, values in labels.items()}
    if sources is not None:
        wanted = finite_array("sources", sources, 1)
        if not np.isin(wanted, labels["source"]).all():
            raise refusal("sources", sources, f"give some of {labels['source']}")
        labels["source"] = list(dict.fromkeys(map(int, wanted)))
    return labels


def _series(table: xr.Dataset, along: str, others: dict[str, list[Any]]) -> dict[Place, Floats]:
    """Each line's chances, and the low and the high ends of their intervals."""
    numbers = table.reindex(others).to_dataarray().transpose(*others, "variable", along).values
    places = zip(product(*others.values()), numbers.reshape(-1, *numbers.shape[-2:]), strict=True)
    return {at: rows for at, rows in places if np.isfinite(rows).any()}


def _band(panel: Axes, x: Floats, rows: Floats, colour: Any, *_: Any) -> Line2D:
    panel.fill_between(x, *rows[1:], color=colour, alpha=0.2, linewidth=0)
    known = np.pad(np.isfinite(rows[0]), 1)
    lone = known[1:-1] & ~known[:-2] & ~known[2:]  # between failed points, no line would show
    panel.vlines(x[lone], *rows[1:, lone], color=colour, alpha=0.2, linewidth=6)
    marks: dict[str, Any] = {"marker": ".", "markevery": lone.tolist()} if lone.any() else {}
    return panel.plot(x, rows[0], color=colour, linewidth=1.3, **marks)[0]


def _bars(
    panel: Axes, x: Floats, rows: Floats, colour: Any, shown: Sequence[int], style: dict[str, Any]
) -> Line2D:
    panel.vlines(x[shown], *rows[1:, shown], color=colour, linewidth=0.9)
    return panel.plot(x, rows[0], color=colour, markevery=shown, zorder=2.5, **style)[0]


def _styles(chances: Chances, dots: dict[str, Any] | None) -> dict[str, Any]:
    name, interval = origin.runs_name(chances.result), f"{CONFIDENCE:.0%} interval"
    name = origin.counted(name, "", chances.runs) if chances.runs else name
    if dots is None:
        return {name: Line2D([], [], color=INK, linewidth=1.3), interval: Patch(color="0.85")}
    bar = Line2D([], [], color=INK, linewidth=0, marker="|", markersize=10, mew=0.9)
    return {name: Line2D([], [], color=INK, **dots), f"{interval} of a dot": bar}
