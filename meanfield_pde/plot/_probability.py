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
from meanfield_pde.analysis.recovery.chance import CONFIDENCE
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._canvas import AxesLike, Canvas, public_plot
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._names import TIME, are_numbers, label_markup, label_text, listed, name_of
from meanfield_pde.plot._probability_tables import ProbabilityTable, probability_tables
from meanfield_pde.plot._style import hollow_dots, ink, marker_indices, styled
from meanfield_pde.plot._sweep_axes import lay_along
from meanfield_pde.plot._text import write

Place = tuple[Any, ...]  # a line's label along each dimension that is not the axis


@public_plot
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
    ax: AxesLike = None,
) -> Figure:
    """Draw the share of runs that recover each source, with its 95% interval.

    Parameters
    ----------
    theory, sgd
        A result of `ensemble`, drawn as a curve in a band, and one of `simulate` or
        `from_estimates`, drawn as dots with bars; either may be left out. Each may be a sweep, or
        the `recovery` of either. Two sweeps need not have the same values.
    along
        What lies along the axis: a key of the sweep, "time" or "source". By default the key with
        the most numbers, or else time if there are several. Each source, and each value of another
        key, gets a line.
    sources
        Those to draw, counted from 1; all by default.
    time
        When the runs are counted; the last that both have by default.
    overlap
        The |Q| from which a source counts as recovered: that of a given `recovery`, or else 0.9.
    """
    tables, along, name = probability_tables([theory, sgd], along, sources, time, overlap)
    others = _distinguishing(tables, along)
    series = [_series(each.table, along, others) for each in tables]
    places = list(dict.fromkeys(at for some in series for at in some))
    prefix, canvas = label_markup(label), Canvas(ax, title, size=(6.2, 3.5))
    named = [dim for dim, labels in others.items() if dim != "source" or len(labels) > 1]
    names = {
        at: listed(*(label_text(x) for dim, x in zip(others, at, strict=True) if dim in named))
        for at in places
    }
    ordered = are_numbers(names.values()) and named != ["source"]
    palette = dict(zip(places, canvas.colours(len(places), ordered=ordered), strict=True))
    lines, styles = dict[str, Line2D](), dict[str, Any]()
    for order, (each, some) in enumerate(zip(tables, series, strict=True)):
        axis = each.table[along].astype(str) if along == "source" else each.table[along]
        x = axis.values if along == "time" else lay_along(canvas.ax, canvas.ax.xaxis, axis)[0]
        is_text, is_theory = axis.dtype.kind == "U", origin.is_ensemble(each.result)
        is_curve = not is_text and len(x) > 1 and order == 0
        dots = hollow_dots() | {"linewidth": 1.0 * is_curve, "marker": "s" if is_theory else "o"}
        shown = marker_indices(x) if along == "time" else list(range(len(x)))
        for at, rows in some.items():
            if is_curve and is_theory:
                line = _band(canvas.ax, x, rows, palette[at])
            else:  # on an axis of names there is room to stand side by side
                slot = (places.index(at) + (order + 0.5) / len(tables)) / len(places)
                line = _bars(
                    canvas.ax, x + is_text * (slot - 0.5) / 2, rows, palette[at], shown, dots
                )
            lines.setdefault(listed(prefix, names[at]), line)
        styles |= _styles(each, None if is_curve and is_theory else dots)
        if is_text:
            canvas.ax.update_datalim([(x.min() - 0.5, 0), (x.max() + 0.5, 0)])
            canvas.ax.autoscale_view()
    if along == "time":
        canvas.ax.set_xlabel(TIME)
    canvas.ax.set_ylim(-0.03, 1.03)
    write(canvas.ax.yaxis.label, name)
    canvas.legend(thinned(lines) if ordered else lines, styles, listed(*map(name_of, named)))
    return canvas.finished()


def _distinguishing(tables: list[ProbabilityTable], along: str) -> dict[str, list[Any]]:
    """Return the labels along each dimension whose values get separate lines."""
    return {
        str(dim): list(dict.fromkeys(x for each in tables for x in each.table[dim].values.tolist()))
        for dim in tables[0].table["probability"].dims
        if dim != along
    }


def _series(table: xr.Dataset, along: str, others: dict[str, list[Any]]) -> dict[Place, Floats]:
    """Return each line's probabilities, and the low and the high ends of their intervals."""
    numbers = table.reindex(others).to_dataarray().transpose(*others, "variable", along).values
    places = zip(product(*others.values()), numbers.reshape(-1, *numbers.shape[-2:]), strict=True)
    return {at: rows for at, rows in places if np.isfinite(rows).any()}


def _band(panel: Axes, x: Floats, rows: Floats, colour: Any) -> Line2D:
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


def _styles(runs: ProbabilityTable, dots: dict[str, Any] | None) -> dict[str, Any]:
    name, interval = origin.runs_name(runs.result), f"{CONFIDENCE:.0%} interval"
    name = origin.with_run_count(name, "", runs.run_count) if runs.run_count else name
    if dots is None:
        return {
            name: Line2D([], [], color=ink(), linewidth=1.3),
            interval: Patch(color=styled("0.85")),
        }
    bar = Line2D([], [], color=ink(), linewidth=0, marker="|", markersize=10, mew=0.9)
    return {name: Line2D([], [], color=ink(), **dots), f"{interval} of a dot": bar}
