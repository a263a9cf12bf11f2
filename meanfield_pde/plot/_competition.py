"""Where the estimates end: each one's outcome, and the number recovered against τ."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from meanfield_pde.analysis.long_run.staircase import decoupled_counts
from meanfield_pde.plot._canvas import AxesLike, Canvas, public_plot
from meanfield_pde.plot._names import label_markup, listed, name_of
from meanfield_pde.plot._results import checked_result
from meanfield_pde.plot._style import COLOURS, SHADE, ink, styled


@public_plot
def competition(result: xr.Dataset, *, title: str | None = None, ax: AxesLike = None) -> Figure:
    """Draw a bar for each estimate up to its arrival time, with its outcome in words."""
    result = checked_result(result, "peak_overlap", "competition")
    estimates, times = result.estimate.values, result.arrival_time.fillna(0).values.ravel()
    runaway = result.get("runaway", xr.zeros_like(result.estimate)).values.ravel()
    canvas = Canvas(ax, title, size=(5.2, min(1.2 + 0.28 * len(estimates), 10)))
    bars = canvas.ax.barh(estimates, times, height=0.6, color=styled(SHADE))
    words = [
        "runs away" if escapes else f"source {source:g}" if source else "no source"
        for source, escapes in zip(result.final_source.values.ravel(), runaway, strict=True)
    ]
    for index in np.flatnonzero((result.final_source > 0) & result.arrival_time.isnull()):
        words[index] += ", below the level"
    labels = canvas.ax.bar_label(bars, words, padding=4, size="small")
    for label, escapes in zip(labels, runaway, strict=True):
        label.set_color(styled(COLOURS[1]) if escapes else ink())
    canvas.ax.set(xlabel="arrival time", ylabel="estimate", xlim=(0, 1.25 * times.max() or 1))
    canvas.ax.set_ylim(estimates.max() + 0.6, estimates.min() - 0.6)
    canvas.ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return canvas.finished()


@public_plot
def staircase(
    result: xr.Dataset, *, label: str | None = None, title: str | None = None, ax: AxesLike = None
) -> Figure:
    """Draw against τ the components that lone estimates hold, those recovered, and the runaways."""
    result = checked_result(result, "decoupled", "staircase")
    prefix, taus = label_markup(label), np.atleast_1d(result.tau.values)
    canvas = Canvas(ax, title, size=(6.0, 3.3))
    # The formula's steps are known exactly, so they are not tied to the sampled τ.
    ratios = result.get("tau_ratio", xr.ones_like(result.estimate))
    limits = (result.critical_tau / ratios.fillna(1)).transpose("estimate", "source").values
    steps = np.unique(np.clip([taus[0], *limits.flat, taus[-1]], taus[0], taus[-1]))
    counts = decoupled_counts(limits, steps)
    line, dots = canvas.two_colours(prefix)
    theory = "density" if "error" in result and result.error.notnull().any() else "full ODE"
    entries: dict[str, Any] = {
        listed(prefix, "decoupled"): canvas.ax.step(steps, counts, where="post", color=line)[0],
        listed(prefix, theory): canvas.ax.plot(taus, result.recovered, "o", color=dots, ms=3.5)[0],
    }
    if "runaway" in result and result.runaway.any():
        # Stacked on the recovered ones, so that what is left up to k has forgotten.
        low = np.atleast_1d(result.recovered.values)
        counts = np.atleast_1d(result.runaway.sum("estimate").values)
        stacks = [(taus[i], low[i] + 1 + j) for i in range(len(taus)) for j in range(counts[i])]
        (entries[listed(prefix, "runs away")],) = canvas.ax.plot(
            *np.transpose(stacks), "^", color=dots, mfc="none", ms=4, mew=0.7
        )
    rate = name_of("tau") + (", of the fastest estimate" if (ratios < 1).any() else "")
    canvas.ax.set(xlabel=rate, ylabel="recovered components", xscale="log")
    canvas.ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(entries)
    return canvas.finished()
