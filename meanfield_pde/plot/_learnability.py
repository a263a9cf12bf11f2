"""Each source's critical τ and fixed points."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._colours import COLOURS, SHADE, colours
from meanfield_pde.plot._curves import curves
from meanfield_pde.plot._names import listed, name_of
from meanfield_pde.plot._results import checked_result, require_variable
from meanfield_pde.plot._style import ink, paper, styled
from meanfield_pde.storage.layout import stored_problem
from meanfield_pde.storage.swept import as_point, open_keys


@public_plot
def learnability(result: xr.Dataset, *, title: str | None = None, ax: AxesLike = None) -> Figure:
    """Two panels: each source's critical τ, and its fixed points at the problem's τ.

    Estimates that differ in τ or λ stand side by side, each in its colour.
    A sweep of `learnability` gives one panel instead: the critical τ against the sweep's key.
    """
    require_variable(result, "stable_overlap", "learnability")
    if open_keys(result):
        return curves(result, "critical_tau", title=title, ax=ax)
    result = checked_result(result, "critical_tau", "learnability")
    each = [result.sel(estimate=i) for i in result.estimate] if "estimate" in result else [result]
    taus, critical = np.broadcast_to(_last_rates(result), len(each)), result.critical_tau.values
    top = 1.15 * critical[np.isfinite(critical)].max(initial=taus.max()) or 1
    sources, is_lone = result.source.values, len(each) == 1
    size, width = min(6, 120 / len(sources) / len(each)), 0.6 / len(each)
    canvas, entries = Canvas(ax, title, 2, 2, size=(3.2, 2.9)), {}
    rates, overlaps = canvas.axes
    palette = [ink()] if is_lone else colours(len(each))
    for i, (one, tau, colour) in enumerate(zip(each, taus, palette, strict=True)):
        x = sources + width * (i - (len(each) - 1) / 2)
        style = {"color": styled(SHADE)} if is_lone else {"color": colour, "alpha": 0.35}
        _draw_critical_taus(rates, x, one.critical_tau.values, top, width=width, **style)
        _draw_fixed_points(overlaps, x, one, colour, size)
        label = listed(
            f"estimate {one.estimate.item()}" if "estimate" in one else "",
            rf"$\tau$ = {tau:g}",
        )
        entries[label] = rates.axhline(tau, color=styled(COLOURS[1]) if is_lone else colour, lw=1.2)
    for name, face in ("stable", ink()), ("threshold", paper()):
        entries[name] = Line2D([], [], linestyle="", marker="o", color=ink(), ms=size, mfc=face)
    rates.set(ylabel=name_of("critical_tau"), ylim=(0, top if np.isinf(critical).any() else None))
    overlaps.set(
        ylabel=name_of("Q"), ylim=(-1.05 if (result.stable_overlap < 0).any() else 0, 1.05)
    )
    for panel in canvas.axes:
        panel.set(xlabel="source", xlim=(int(sources[0]) - 0.6, int(sources[-1]) + 0.6))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    canvas.legend(entries)
    return canvas.finished()


def _draw_critical_taus(panel: Axes, x: Floats, critical: Floats, top: float, **style: Any) -> None:
    panel.bar(x, np.minimum(critical, top), **style)
    for place in x[np.isinf(critical)]:
        panel.text(place, 0.99 * top, r"$\infty$", color=ink(), ha="center", va="top", size="large")


def _draw_fixed_points(panel: Axes, x: Floats, one: xr.Dataset, colour: Any, size: float) -> None:
    panel.vlines(x, one.threshold_overlap, one.stable_overlap, color=styled(SHADE), lw=size / 2)
    panel.plot(x, one.stable_overlap, "o", color=colour, ms=size)
    panel.plot(x, one.threshold_overlap, "o", color=colour, ms=size, mfc=paper())


def _last_rates(result: xr.Dataset) -> Floats:
    """Return the last τ of each of the result's estimates, or the one that they share."""
    rates = schedules_of(stored_problem(as_point(result))).tau.last
    return rates[result.estimate.values.astype(int) - 1] if "estimate" in result else rates[:1]
