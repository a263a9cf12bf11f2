"""Where each estimate ends."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._colours import COLOURS, SHADE
from meanfield_pde.plot._results import checked_result
from meanfield_pde.plot._style import ink, styled


@public_plot
def competition(result: xr.Dataset, *, title: str | None = None, ax: AxesLike = None) -> Figure:
    """A bar for each estimate up to its arrival time, with its outcome in words."""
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
