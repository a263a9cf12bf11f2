"""The overlaps against time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import COLOURS, INK, Canvas, Panels, colours, entry_name

_MARKERS = 20
_MOST_IN_A_LEGEND = 12


def overlaps(
    theory: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    entries: Sequence[tuple[int, int]] | None = None,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """Q against time: the theory as lines, SGD's mean as dots, and two deviations over its runs.

    Parameters
    ----------
    theory, sgd
        A result of `solve` or `solve_overlap`, and one of `simulate`; either may be left out.
    entries
        The pairs (estimate, source) to draw, counted from 1; all by default. Past nine, the
        colours stand for the estimates.
    """
    theory, sgd = read.theory_and_simulation(theory, sgd, "Q", "solve, solve_overlap or simulate")
    paths = [None if result is None else path(result) for result in (theory, sgd)]
    lines, runs = paths
    some = next(Q for Q in paths if Q is not None)
    every = [(int(i), int(j)) for i in some.estimate.values for j in some.source.values]
    if entries is not None and (
        np.shape(entries)[1:] != (2,) or not {*map(tuple, entries)} <= {*every}
    ):
        raise refusal("entries", entries, f"give pairs from {every[0]} to {every[-1]}")
    chosen = every if entries is None else [(i, j) for i, j in entries]
    names = {e: entry_name(*e) if len(chosen) <= 9 else f"estimate {e[0]}" for e in chosen}
    distinct = list(dict.fromkeys(names.values()))
    shades = [*COLOURS, "#8C510A"] if len(distinct) <= 9 else colours(len(distinct))
    palette = dict(zip(distinct, shades, strict=False))

    canvas = Canvas(ax, title, size=(6.2, 3.4))
    for (estimate, source), name in names.items():
        where, colour = {"estimate": estimate, "source": source}, palette[name]
        if lines is not None:
            style = ".-" if len(lines.time) == 1 else "-"
            canvas.ax.plot(lines.time, lines.sel(where), style, color=colour, linewidth=1.3)
        if runs is not None:
            Q = runs.sel(where).transpose("run", "time").values
            time, mean = runs.time.values, Q.mean(axis=0)
            canvas.ax.plot(
                time, mean, "-" if lines is None else "", marker="o", markevery=_marked(time),
                markersize=3.5, markerfacecolor="white", color=colour,
                linewidth=1.0 if lines is None else 0,
            )  # fmt: skip
            if len(Q) > 1:
                spread = 2 * Q.std(axis=0, ddof=1)
                band = np.clip([mean - spread, mean + spread], -1, 1)  # where an overlap can be
                canvas.ax.fill_between(time, *band, color=colour, alpha=0.2, linewidth=0)
    canvas.ax.set(xlabel="$t$", ylabel="overlap")
    canvas.ax.margins(x=0.01)
    canvas.ax.locator_params(axis="x", nbins=6)  # room for five-digit times

    listed = distinct[:: -(-len(distinct) // _MOST_IN_A_LEGEND)]
    legend: dict[str, Any] = {name: Line2D([], [], color=palette[name]) for name in listed}
    if runs is not None:
        if lines is not None:
            legend["theory"] = Line2D([], [], color=INK, linewidth=1.3)
        dots = Line2D([], [], color=INK, marker="o", markersize=3.5, mfc="white", linewidth=0)
        if (count := runs.sizes["run"]) > 1:
            legend[f"SGD ± 2 s.d.\n({count} runs)"] = Patch(color="0.85"), dots
        else:
            legend["SGD"] = dots
    canvas.legend(legend, math=True)
    return canvas.finished()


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
    dense = result["Q_path"]
    if "time" in dense.dims:  # put back after a selection
        dense = dense.isel(time=0, drop=True)
    return dense.rename(path_time="time")
