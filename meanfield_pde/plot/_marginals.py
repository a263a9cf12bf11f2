"""The density of one estimate's coordinates."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import COLOURS, INK, SHADE, Canvas, Panels, colours

_CALLS = "solve, simulate or steady_states"


def marginals(
    pde: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    times: ArrayLike | None = None,
    by_atom: bool = False,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """Each estimate's density (a row) at each time (a column): the solver's over the histogram.

    Parameters
    ----------
    pde, sgd
        Results of `solve` and `simulate`; either may be left out. A result of `steady_states`
        gets a column for each branch.
    times
        The default is up to four of the times that both have.
    by_atom
        Draw each atom's share w_a P_a instead of their sum. Of many atoms, the heaviest are drawn.
    """
    pde, sgd = read.theory_and_simulation(pde, sgd, "marginal", _CALLS)
    given = [result for result in (pde, sgd) if result is not None]
    if pde is not None and sgd is None and "branch" in pde.dims:
        columns = {
            _branch_name(pde.sel(branch=branch)): {"branch": branch}
            for branch in pde.branch.values
            if pde.marginal.sel(branch=branch).notnull().any()
        }
        if not columns:
            raise InputError("This result has no steady state to draw.")
    else:
        columns = {f"$t$ = {t:g}": {"time": t} for t in read.shared_times(given, times, 4)}
    if by_atom and len({result.sizes["atom"] for result in given}) > 1:
        raise InputError("The two results differ in their atoms: give two of one problem.")
    estimates = given[0].estimate.values
    count = len(estimates) * len(columns)
    size = (3.0, 2.2) if count > 1 else (5.2, 3.2)
    canvas = Canvas(ax, title, count, len(columns) if len(estimates) > 1 else 4, size)
    panels = iter(canvas.axes)
    for estimate in estimates:
        for heading, where in columns.items():
            panel = next(panels)
            draw_marginal(panel, pde, sgd, where | {"estimate": estimate}, by_atom)
            if estimate == estimates[0]:
                panel.set_title(heading)
            if heading == next(iter(columns)):
                panel.set_ylabel("density")
    explain_marginals(canvas, given, by_atom)
    return canvas.finished()


def draw_marginal(
    panel: Axes,
    pde: xr.Dataset | None,
    sgd: xr.Dataset | None,
    where: dict[str, Any],
    by_atom: bool = False,
) -> None:
    intervals = []
    for result in sgd, pde:
        if result is None:
            continue
        edges, here = read.bin_edges(result), result[["marginal", "weight"]].sel(where)
        total = read.pooled(here, "marginal").values
        curves = [(total, SHADE if result is sgd else INK)]
        if by_atom:
            shares = (here.weight * here.marginal).isel(atom=_heaviest(here))
            curves = list(zip(shares.transpose("atom", "x").values, COLOURS, strict=False))
        for density, colour in curves:
            if result is sgd:
                panel.stairs(density, edges, fill=True, color=colour, alpha=0.3 if by_atom else 1)
            else:
                panel.plot(result.x.values, density, color=colour, linewidth=1.1)
        intervals.append(read.occupied(edges, np.sum([c for c, _ in curves], axis=0)))
    panel.set(xlabel=f"$x_{{{where['estimate']}}}$", xlim=read.hull(intervals), ylim=(0, None))


def explain_marginals(canvas: Canvas, given: list[xr.Dataset], by_atom: bool = False) -> None:
    entries: dict[str, Any] = {}
    heading = None
    if len(given) == 2:
        entries["PDE"] = Line2D([], [], color=INK, linewidth=1.1)
        entries["SGD"] = Patch(color="0.8" if by_atom else SHADE)
    if by_atom:
        result, drawn = given[0], _heaviest(given[0])
        for atom, colour in zip(drawn, COLOURS, strict=False):
            entries[_atom_name(result.isel(atom=atom))] = Line2D([], [], color=colour)
        if len(drawn) < result.sizes["atom"]:
            heading = f"the {len(drawn)} heaviest of {result.sizes['atom']} atoms"
    if entries:
        canvas.legend(entries, heading)


def overlay(
    results: read.Family,
    *,
    estimate: int = 1,
    time: float | None = None,
    log: bool = False,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """One estimate's pooled density for several problems, such as several λ, on the same axes.

    Parameters
    ----------
    results
        A sweep over one key, or a mapping from labels to results, of `solve`, `simulate` or
        `steady_states`. Of steady states, the stable one with the largest overlap is drawn.
    time
        The last by default.
    log
        Use a logarithmic density, which shows the tails.
    """
    members, key = read.members(results, "marginal", _CALLS)
    states = {}
    for label, result in members.items():
        result = result.sel(estimate=read.chosen_estimate(result, estimate))
        if "branch" not in result.dims:
            states[label] = read.at_time(result, time)
        elif (branch := read.best_branch(result)) is not None:
            states[label] = branch
    if not states:
        raise InputError("None of these results has a stable steady state to draw.")
    canvas, lines, intervals = Canvas(ax, title), {}, []
    palette = colours(len(states), ordered=read.are_numbers(states))
    for (label, state), colour in zip(states.items(), palette, strict=True):
        density = read.pooled(state, "marginal").values
        (lines[label],) = canvas.ax.plot(state.x.values, density, color=colour, linewidth=1.3)
        intervals.append(read.occupied(read.bin_edges(state), density, 1e-6 if log else 1e-3))
    top = canvas.ax.dataLim.y1
    canvas.ax.set(
        xlabel=f"$x_{{{estimate}}}$",
        ylabel="density",
        xlim=read.hull(intervals),
        yscale="log" if log else "linear",
        ylim=(top / 1e5, 2 * top) if log else (0, None),
    )
    if "" not in lines:
        canvas.legend(lines, key)
    return canvas.finished()


def history(
    result: xr.Dataset, *, estimate: int = 1, title: str | None = None, ax: Panels = None
) -> Figure:
    """One estimate's pooled density against time, as a heat map. Ask the call for many times."""
    result = read.holding(result, "marginal", "solve or simulate")
    if result.sizes.get("time", 0) < 2:
        raise InputError("A heat map needs several times: give times=np.linspace(0, T, 101).")
    density = read.pooled(result.sel(estimate=read.chosen_estimate(result, estimate)), "marginal")
    values, times = density.transpose("time", "x").values, result.time.values
    edges = read.bin_edges(result)
    canvas = Canvas(ax, title)
    mesh = canvas.ax.pcolormesh(
        np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]]),
        edges,
        values.T,
        cmap="Blues",
        norm=PowerNorm(0.5, vmin=0),  # the broad start then shows beside the narrow end
        rasterized=True,
    )
    canvas.ax.figure.colorbar(mesh, ax=canvas.ax, label="density", pad=0.02)
    limits = read.hull([read.occupied(edges, row, 5e-3) for row in values])
    canvas.ax.set(xlabel="$t$", ylabel=f"$x_{{{estimate}}}$", ylim=limits)
    return canvas.finished()


def _heaviest(result: xr.Dataset) -> list[int]:
    weights = result.weight.values.ravel()
    heaviest = np.argsort(-weights, kind="stable")[: len(COLOURS)]
    return sorted(int(atom) for atom in heaviest if weights[atom] > 0)


def _atom_name(atom: xr.Dataset) -> str:
    if "u" not in atom or atom.u.size > 3:
        return f"atom {atom.atom.item()}"
    entries = ", ".join(f"{value + 0:.3g}" for value in atom.u.values.ravel())
    return f"u = ({entries})" if atom.u.size > 1 else f"u = {entries}"


def _branch_name(branch: xr.Dataset) -> str:
    overlaps = ", ".join(f"{value:.3f}" for value in branch.Q.values.ravel()[:4])
    return f"{branch.branch.item()}: $Q$ = {overlaps}" + ("" if branch.stable else ", unstable")
