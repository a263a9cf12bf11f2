"""The overlaps against time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import one_of, refusal
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import Canvas, Panels
from meanfield_pde.plot._colours import INK
from meanfield_pde.plot._legend import thinned
from meanfield_pde.plot._names import TIME, entry_name, listed
from meanfield_pde.plot._text import write
from meanfield_pde.storage.swept import open_keys

Entry = tuple[int, int]
Paths = tuple[xr.DataArray | None, xr.DataArray | None]  # the theory's Q and the runs'

_CALLS = "solve, solve_overlap or simulate"
_MARKERS = 20
_MOST_NAMED, _MOST_PANELS = 9, 16
_DOTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markerfacecolor": "white"}
_QUANTILES = ((0.05, 0.95), (0.25, 0.75))


def overlaps(
    theory: read.Family | None = None,
    sgd: read.Family | None = None,
    *,
    entries: Sequence[Entry] | None = None,
    spread: str = "std",
    label: str | None = None,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """Q against time: the theory as lines, and SGD as dots with the spread of its runs.

    Parameters
    ----------
    theory, sgd
        A result of `solve` or `solve_overlap`, and one of `simulate`; either may be left out.
        Each may also be a sweep over one key, or a mapping from labels to results. Then the
        colours stand for the points, and each entry has a panel.
    entries
        The pairs (estimate, source) to draw, counted from 1; all by default. Past nine, the
        colours stand for the estimates. By default only the entry that each estimate ends largest
        in then has SGD's spread, and the others are faint. Of a family, they are left out.
    spread
        "std" for the mean and two standard deviations, "quantiles" for the median with the middle
        50% and 90% of the runs, or "runs" for every run.
    """
    spread, own = one_of("spread", spread, ("std", "quantiles", "runs")), read.own_label(label)
    points, key = _points(theory, sgd)
    chosen = _chosen(entries, points)
    if list(points) == [""]:
        canvas = Canvas(ax, title, size=(6.2, 3.4))
        main = _leading(points) if entries is None and len(chosen) > _MOST_NAMED else chosen
        lines = _draw_entries(canvas, points[""], chosen, main, spread)
    else:
        if entries is None and len(chosen) > _MOST_PANELS:
            chosen = _leading(points)
        if len(chosen) > _MOST_PANELS:
            raise InputError(
                f"Each of the {len(chosen)} overlaps would get a panel: choose up to "
                f"{_MOST_PANELS}, as in entries=[(1, 1), (2, 2)]."
            )
        columns = min(4, len({source for _, source in chosen}) if entries is None else 4)
        size = (3.3, 2.4) if len(chosen) > 1 else (6.2, 3.4)
        canvas = Canvas(ax, title, len(chosen), columns, size)
        lines = _draw_points(canvas, points, chosen, spread)
    for panel in canvas.axes:
        panel.set_xlabel(TIME)
        panel.margins(x=0.01)
        if panel.get_xscale() == "linear":
            panel.locator_params(axis="x", nbins=6)  # room for five-digit times
    named = {listed(own, name): line for name, line in lines.items()}
    canvas.legend(named, _styles(points, spread), key)
    return canvas.finished()


def _points(first: Any, second: Any) -> tuple[dict[str, Paths], str | None]:
    """The paths by their names, and the key's name. Results of one name belong together."""
    given = [family for family in (first, second) if family is not None]
    if not any(map(_is_family, given)):
        return {"": _paths(first, second)}, None
    families, keys = zip(*(read.members(family, "Q", _CALLS) for family in given), strict=True)
    names = list(dict.fromkeys(name for family in families for name in family))
    if not names:
        raise InputError("No point of this sweep has overlaps: see its status and message.")
    if len({*keys} - {None}) > 1:
        raise InputError("The two sweeps differ in their keys: give two over the same key.")
    points = {name: _paths(*(family.get(name) for family in families)) for name in names}
    if "" in points and len(points) > 1:  # a single result beside a family
        role = "SGD" if points[""][0] is None else "theory"
        points[f"{role} (2)" if role in points else role] = points.pop("")
    return points, next(filter(None, keys), None)


def _is_family(given: Any) -> bool:
    if isinstance(given, xr.Dataset):
        return bool(open_keys(given))
    return isinstance(given, Mapping)


def _paths(first: Any, second: Any = None) -> Paths:
    theory, sgd = read.theory_and_simulation(first, second, "Q", _CALLS)
    runs = None if sgd is None else path(sgd)
    if runs is not None and "run" not in runs.dims:  # one run, selected
        runs = runs.expand_dims("run")
    return None if theory is None else path(theory), runs


def _chosen(entries: Sequence[Entry] | None, points: dict[str, Paths]) -> list[Entry]:
    paths = [Q for pair in points.values() for Q in pair if Q is not None]
    every = sorted(
        {(int(i), int(j)) for Q in paths for i in Q.estimate.values for j in Q.source.values}
    )
    if entries is None:
        return every
    try:
        chosen = [every[every.index((i, j))] for i, j in entries]
    except (TypeError, ValueError):
        chosen = []
    if not chosen:
        raise refusal("entries", entries, f"give pairs from {every[0]} to {every[-1]}")
    return list(dict.fromkeys(chosen))


def _leading(points: dict[str, Paths]) -> list[Entry]:
    """Each estimate's largest entry at the end, in the theory and in the mean of the runs."""
    entries = set()
    for Q in (Q for pair in points.values() for Q in pair if Q is not None):
        last = abs(Q.isel(time=-1))
        last = last.mean("run") if "run" in last.dims else last
        entries |= {*zip(last.estimate.values, last.idxmax("source").values, strict=True)}
    return sorted((int(i), int(j)) for i, j in entries)


def _draw_entries(
    canvas: Canvas, paths: Paths, chosen: list[Entry], main: list[Entry], spread: str
) -> dict[str, Any]:
    """One problem: a colour for each entry. Those that are not among the `main` ones are faint."""
    few = len(chosen) <= _MOST_NAMED
    names = {entry: entry_name(*entry) if few else f"estimate {entry[0]}" for entry in chosen}
    distinct = list(dict.fromkeys(names.values()))
    palette = dict(zip(distinct, canvas.colours(len(distinct)), strict=True))
    lines = {names[e]: _draw(canvas.ax, paths, e, palette[names[e]], spread) for e in main}
    for entry in sorted({*chosen} - {*main}):
        _draw_faintly(canvas.ax, paths, entry, palette[names[entry]], spread)
    canvas.ax.set_ylabel("overlap $Q$")
    return thinned({name: line for name, line in lines.items() if line})


def _draw_points(
    canvas: Canvas, points: dict[str, Paths], chosen: list[Entry], spread: str
) -> dict[str, Any]:
    """Several problems: a colour for each, and a panel for each entry."""
    ordered, lines = read.are_numbers(points), dict[str, Line2D]()
    palette = canvas.colours(len(points), ordered=ordered)
    for panel, entry in zip(canvas.axes, chosen, strict=True):
        for (name, paths), colour in zip(points.items(), palette, strict=True):
            if line := _draw(panel, paths, entry, colour, spread):
                lines.setdefault(name, line)
        write(panel.yaxis.label, f"overlap {entry_name(*entry)}")
    # One range for all, or an overlap that stays near 0 would look as large as the others.
    heights = [y for panel in canvas.axes for y in panel.dataLim.intervaly if np.isfinite(y)]
    for panel in canvas.axes:
        panel.update_datalim([(0, height) for height in heights], updatex=False)
        panel.autoscale_view()
    return thinned(lines) if ordered else lines


def _draw(panel: Axes, paths: Paths, entry: Entry, colour: Any, spread: str) -> Line2D | None:
    """One entry of one problem. Returns the line for the legend, if the problem has that entry."""
    theory, runs = (
        Q.sel(estimate=entry[0], source=entry[1])
        if Q is not None and entry[0] in Q.estimate and entry[1] in Q.source
        else None
        for Q in paths
    )
    line = None
    if theory is not None:
        style = ".-" if len(theory.time) == 1 else "-"
        (line,) = panel.plot(theory.time, theory, style, color=colour, linewidth=1.3)
    if runs is None:
        return line
    time, Q = runs.time.values, runs.transpose("run", "time").values
    if spread == "runs":
        opacity = float(np.clip(2 / np.sqrt(len(Q)), 0.1, 0.5))
        style = ".-" if len(time) == 1 else "-"
        panel.plot(time, Q.T, style, color=colour, linewidth=0.6, alpha=opacity, zorder=1.9)
        return line or Line2D([], [], color=colour)
    centre, bands = _summary(Q, spread)
    (dots,) = panel.plot(
        time, centre, color=colour, markevery=_marked(time), linewidth=0 if line else 1.0, **_DOTS
    )
    for band in bands:
        panel.fill_between(time, *band, color=colour, alpha=0.2, linewidth=0)
    return line or dots


def _draw_faintly(panel: Axes, paths: Paths, entry: Entry, colour: Any, spread: str) -> None:
    theory, runs = (Q if Q is None else Q.sel(estimate=entry[0], source=entry[1]) for Q in paths)
    style: dict[str, Any] = {"color": colour, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.8}
    if theory is not None:
        panel.plot(theory.time, theory, **style)
    if runs is None:
        return
    time, Q = runs.time.values, runs.transpose("run", "time").values
    if spread == "runs":
        style |= {"linewidth": 0.4, "alpha": 0.2}
        panel.plot(time, Q.T, **style)
    else:
        style |= {"linestyle": "-" if theory is None else "none", "marker": ".", "markersize": 2}
        panel.plot(time, _summary(Q, spread)[0], markevery=_marked(time), **style)


def _summary(Q: Floats, spread: str) -> tuple[Floats, list[Floats]]:
    """The centre of the runs, and the bands about it."""
    if len(Q) == 1:
        return Q[0], []
    if spread == "quantiles":
        return np.median(Q, axis=0), [np.quantile(Q, ends, axis=0) for ends in _QUANTILES]
    mean, width = Q.mean(axis=0), 2 * Q.std(axis=0, ddof=1)
    return mean, [np.clip([mean - width, mean + width], -1, 1)]  # where an overlap can be


def _styles(points: dict[str, Paths], spread: str) -> dict[str, Any]:
    counts = {runs.sizes["run"] for _, runs in points.values() if runs is not None}
    styles: dict[str, Any] = {}
    if not counts:
        return styles
    if any(theory is not None for theory, _ in points.values()):
        styles["theory"] = Line2D([], [], color=INK, linewidth=1.3)
    runs = f"{max(counts)} runs" if len(counts) == 1 else "the runs"
    dots = Line2D([], [], color=INK, linewidth=0, **_DOTS)
    if spread == "runs":
        name = "SGD" if counts == {1} else f"SGD, {runs}"
        return styles | {name: Line2D([], [], color="0.5", linewidth=0.6)}
    if counts == {1}:
        return styles | {"SGD": dots}
    if spread == "std":
        return styles | {f"SGD, mean of {runs}": dots, r"$\pm 2$ s.d.": Patch(color="0.85")}
    bands = {"middle 50%": Patch(color="0.7"), "middle 90%": Patch(color="0.85")}
    return styles | {f"SGD, median of {runs}": dots} | bands


def _marked(time: Floats) -> list[int]:
    """All of a few times, or some that are evenly spread: a path's own need not be."""
    if len(time) < 2 * _MARKERS:
        return list(range(len(time)))
    even = np.linspace(time[0], time[-1], _MARKERS + 1)
    return sorted(set(np.interp(even, time, np.arange(len(time))).round().astype(int).tolist()))


def path(result: xr.Dataset) -> xr.DataArray:
    """Q along the densest time axis that the result has."""
    read.shared_times([result], None, 1)
    if "Q_path" not in result or result.sizes["path_time"] < result.sizes["time"]:
        return result["Q"]
    return result["Q_path"].rename(path_time="time")
