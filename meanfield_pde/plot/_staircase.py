"""The number of recovered components against τ."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from meanfield_pde.analysis.long_run.decoupled import decoupled_counts
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._names import label_markup, listed, name_of
from meanfield_pde.plot._results import checked_result


@public_plot
def staircase(
    result: xr.Dataset, *, label: str | None = None, title: str | None = None, ax: AxesLike = None
) -> Figure:
    """Against τ: the components that lone estimates hold, those recovered, and the runaways."""
    result = checked_result(result, "decoupled", "staircase")
    own, taus = label_markup(label), np.atleast_1d(result.tau.values)
    canvas = Canvas(ax, title, size=(6.0, 3.3))
    # The formula's steps are known exactly, so they are not tied to the sampled τ.
    ratios = result.get("tau_ratio", xr.ones_like(result.estimate))
    limits = (result.critical_tau / ratios.fillna(1)).transpose("estimate", "source").values
    steps = np.unique(np.clip([taus[0], *limits.flat, taus[-1]], taus[0], taus[-1]))
    counts = decoupled_counts(limits, steps)
    line, dots = canvas.two_colours(own)
    theory = "density" if "error" in result and result.error.notnull().any() else "full ODE"
    entries: dict[str, Any] = {
        listed(own, "decoupled"): canvas.ax.step(steps, counts, where="post", color=line)[0],
        listed(own, theory): canvas.ax.plot(taus, result.recovered, "o", color=dots, ms=3.5)[0],
    }
    if "runaway" in result and result.runaway.any():
        # Stacked on the recovered ones, so that what is left up to k has forgotten.
        low = np.atleast_1d(result.recovered.values)
        counts = np.atleast_1d(result.runaway.sum("estimate").values)
        stacks = [(taus[i], low[i] + 1 + j) for i in range(len(taus)) for j in range(counts[i])]
        (entries[listed(own, "runs away")],) = canvas.ax.plot(
            *np.transpose(stacks), "^", color=dots, mfc="none", ms=4, mew=0.7
        )
    rate = name_of("tau") + (", of the fastest estimate" if (ratios < 1).any() else "")
    canvas.ax.set(xlabel=rate, ylabel="recovered components", xscale="log")
    canvas.ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(entries)
    return canvas.finished()
