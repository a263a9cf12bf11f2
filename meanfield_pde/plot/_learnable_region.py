"""The sources that each τ can learn, in the plane of their fourth and sixth moments."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from meanfield_pde._support.checks import finite_array, refusal
from meanfield_pde.analysis.long_run.cubic_region import largest_sixth_moment
from meanfield_pde.errors import InputError
from meanfield_pde.model.schedules import as_schedule
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas
from meanfield_pde.plot._colours import colours
from meanfield_pde.plot._results import checked_result
from meanfield_pde.plot._style import ink, styled
from meanfield_pde.storage.layout import stored_problem
from meanfield_pde.storage.swept import as_point


@public_plot
def learnable_region(
    result: xr.Dataset,
    *,
    taus: ArrayLike | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """The sources in the plane of their moments (m₄, m₆), and the edge of what each τ can learn.

    Parameters
    ----------
    result
        From `learnability` or `staircase`, with the score ±x³, unit variances and no penalty.
    taus
        One curve for each. The default is five that span the sources' critical τ.
    """
    result = as_point(checked_result(result, "critical_tau", "learnability or staircase"))
    problem = stored_problem(result)
    is_white = all(source.variance == 1 for source in problem.sources)
    is_free = not problem.regularizer or not as_schedule(problem.regularizer.strength, 1).last.any()
    if problem.score.name != "x^3" or not (is_white and is_free) or result.kind == "sweep":
        raise InputError(
            "Two moments decide learnability only for the score ±x^3 without a penalty, with "
            "sources of variance 1, and not in a sweep of your own function: use plot.learnability."
        )
    critical = result.critical_tau.values[result.critical_tau.values > 0]
    if taus is None:
        low, high = (0.7 * critical.min(), 0.8 * critical.max()) if len(critical) else (0.01, 0.1)
        taus = [float(f"{tau:.2g}") for tau in np.geomspace(low, high, 5)]
    rates = finite_array("taus", taus, 1)
    if rates.min() <= 0:
        raise refusal("taus", rates, "give learning rates above 0")
    m4, m6 = np.array([[source.moment(r) for source in problem.sources] for r in (4, 6)])
    right = 1.15 * max(m4.max(), 3 if problem.score.sign > 0 else 0)
    fourth, top = np.linspace(1, right, 400), 1.5 * max(m6.max(), right**2)

    canvas, entries = Canvas(ax, title, size=(5.6, 3.5)), {}
    for tau, colour in zip(rates, colours(len(rates), ordered=True), strict=True):
        edge = np.clip(largest_sixth_moment(fourth, problem.score.sign, tau), -top, 2 * top)
        (entries[rf"$\tau$ = {tau:g}"],) = canvas.ax.plot(fourth, edge, color=colour, linewidth=1.3)
        canvas.ax.fill_between(fourth, 0, np.maximum(edge, 0), color=colour, alpha=0.08, lw=0)
    canvas.ax.fill_between(fourth, 0, fourth**2, color=styled("0.92"), zorder=2.5, linewidth=0)
    canvas.ax.text(
        0.97, 0.04, "no law", transform=canvas.ax.transAxes, ha="right", color=styled("0.4")
    )
    canvas.ax.plot(m4, m6, "o", color=ink(), markersize=4, zorder=3, clip_on=False)
    places, named = np.stack([m4 / (right - 1), m6 / top], axis=1), list[int]()
    for i, place in enumerate(places):
        if all(np.hypot(*(place - places[other])) > 0.05 for other in named):
            named.append(i)
            style: dict[str, Any] = {"textcoords": "offset points", "size": "small"}
            canvas.ax.annotate(str(i + 1), (m4[i], m6[i]), (1, 5), **style)
    canvas.ax.set(xlabel="fourth moment $m_4$", ylabel="sixth moment $m_6$")
    canvas.ax.set(xlim=(1, right), ylim=(0, top))
    canvas.legend(entries, title="edge of learning")
    return canvas.finished()
