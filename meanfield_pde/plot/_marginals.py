"""The density of one estimate's coordinates: at a few times, for several problems, or over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._canvas import AxesLike, Canvas, given_axes, hull, public_plot, widen_view
from meanfield_pde.plot._names import TIME, are_numbers, label_markup, listed
from meanfield_pde.plot._results import (
    Compared,
    Family,
    bin_edges,
    checked_result,
    compared,
    mass_interval,
    named_results,
    pooled,
)
from meanfield_pde.plot._selection import (
    FEW_ESTIMATES,
    chosen_estimate,
    chosen_estimates,
    one_state,
    snapshot_name,
    snapshots,
)
from meanfield_pde.plot._shares import ByAtom, BySupport, Grouping
from meanfield_pde.plot._style import SHADE, ink, styled, styled_map

_CALLS = "solve, simulate or steady_states"
_POOLED = Grouping()
_MOST_TIMES, _WIDEST_GRID = 4, 6
_POINT_MASS = "point mass"
_DECADES = 5  # on a logarithmic axis
_TINT = 0.3  # the opacity of a histogram in its curve's colour

# A lower density's colour could underflow when it is drawn, under the user's `np.seterr`.
_BLANK = 1e-100


@public_plot
def marginals(
    pde: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    times: ArrayLike | None = None,
    estimates: ArrayLike | None = None,
    by_atom: bool = False,
    by_support: bool = False,
    log: bool = False,
    label: str | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """Draw each estimate's density (a row) at each time (a column), over SGD's histogram.

    More than four estimates are laid out as a grid, in which the times of each stay side by side.

    Parameters
    ----------
    pde, sgd
        Results of `solve` and `simulate`; either may be left out. A result of `steady_states`
        gets a column for each branch.
    times
        The default is up to four of the times that both have, and for a grid the last of them.
    estimates
        Those to draw, counted from 1; all by default.
    by_atom
        Draw each atom's share w_a P_a instead of their sum. Of many atoms, the heaviest are drawn.
    by_support
        Draw two shares instead of their sum: that of the rows where the source that the estimate
        matches is not zero, and that of the rest.
    log
        Use a logarithmic density, which shows the tails.
    """
    both = compared(pde, sgd, "marginal", _CALLS)
    given = both.given
    chosen = chosen_estimates(given[0], estimates)
    is_grid = len(chosen) > FEW_ESTIMATES
    most = _MOST_TIMES
    if is_grid:  # as many as the user's panels have room for
        most = min(most, len(given_axes(ax)) // len(chosen)) or 1
    columns = {_heading(given[0], at): at for at in snapshots(given, "marginal", times, most)}
    if by_atom and by_support:
        raise InputError("by_atom and by_support are two ways to split a marginal: give one.")
    shares = ByAtom(given) if by_atom else BySupport(given) if by_support else _POOLED
    names = [listed(label_markup(label), name) for name in shares.names]
    canvas = _canvas(ax, title, len(chosen), len(columns))
    palette = canvas.colours(len(names)) if any(names) or canvas.used_colours else None
    panels = iter(canvas.axes)
    for estimate in chosen:
        for heading, where in columns.items():
            panel = next(panels)
            draw_marginal(panel, both, where | {"estimate": estimate}, shares, palette, log)
            place = panel.get_subplotspec() if ax is None and is_grid else None
            if place.is_first_row() if place else estimate == chosen[0]:
                is_other_time = canvas.used_colours and panel.get_title() != heading
                panel.set_title("" if is_other_time else heading)  # no heading fits both calls
            if place.is_first_col() if place else heading == next(iter(columns)):
                panel.set_ylabel("density")
    _frame_the_rest(canvas.axes)
    if palette is None:
        canvas.legend(styles=marginal_styles(both))
    else:
        drawn = canvas.ax.patches if both.theory is None else canvas.ax.lines
        curves = dict(zip(names, drawn[-len(names) :], strict=True))
        canvas.legend(curves, marginal_styles(both, "0.8"), shares.heading)
    return canvas.finished()


def _canvas(ax: AxesLike, title: str | None, estimates: int, columns_each: int) -> Canvas:
    count = estimates * columns_each
    if estimates <= FEW_ESTIMATES:
        size = (3.0, 2.2) if count > 1 else (5.2, 3.2)
        return Canvas(ax, title, count, columns_each if estimates > 1 else _MOST_TIMES, size)
    columns = columns_each * max(1, _WIDEST_GRID // columns_each)
    return Canvas(ax, title, count, columns, (2.1, 1.7), group=columns_each)


def draw_marginal(
    panel: Axes,
    both: Compared[xr.Dataset],
    where: dict[str, Any],
    shares: Grouping = _POOLED,
    palette: Sequence[Any] | None = None,
    log: bool = False,
) -> None:
    """Draw one panel. `where` holds the estimate, and the time or the branch."""
    snapshot = {dim: place for dim, place in where.items() if dim != "estimate"}
    given, sgd = both.given[::-1], both.runs  # the histogram first
    at_zero = [bool(_is_point_mass(result.sel(where))) for result in given]
    if any(at_zero):
        _draw_point_mass(panel, ink())
    drawn = []
    for result, is_point_mass in zip(given, at_zero, strict=True):
        edges = bin_edges(result)
        densities = shares.densities(result.sel(snapshot), where["estimate"]) * (not is_point_mass)
        colours = palette or [styled(SHADE) if result is sgd else ink()]
        for density, colour in zip(densities, colours, strict=True):
            if result is sgd:
                panel.stairs(density, edges, fill=True, color=colour, alpha=_TINT if palette else 1)
            else:
                panel.plot(result.x.values, density, color=colour, linewidth=1.1)
        drawn.append((edges, densities))
    panel.set_xlabel(f"$x_{{{where['estimate']}}}$")
    _frame(panel, drawn, log)


def _is_point_mass(result: xr.Dataset) -> xr.DataArray:
    """Return where one estimate is exactly 0, so that its bins' height means nothing."""
    if "second_moment" not in result:
        return xr.DataArray(False)
    is_zero = result["second_moment"] == 0
    return is_zero.all([dim for dim in is_zero.dims if dim != "time"])


def _draw_point_mass(panel: Axes, colour: Any) -> None:
    """Draw an arrow at 0, as high as the panel whatever its scale."""
    place = panel.get_xaxis_transform()
    arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
    panel.annotate("", (0, 0.95), (0, 0), place, place, arrow)
    panel.annotate(_POINT_MASS, (0, 0.6), (4, 0), place, "offset points", color=ink(), size="small")


def marginal_styles(both: Compared[xr.Dataset], shade: str = SHADE) -> dict[str, Any]:
    """Return the legend's entries for the theory's line and the runs' histogram."""
    line, patch = Line2D([], [], color=ink(), linewidth=1.1), Patch(color=styled(shade))
    return origin.density_styles(both.given, line, patch)


def _frame(panel: Axes, drawn: list[tuple[Floats, Floats]], log: bool) -> None:
    """Show where these marginals have their mass. Each has its edges, and one or more shares."""
    held = [(edges, np.atleast_2d(shares)) for edges, shares in drawn if (shares > 0).any()]
    if not held:
        return
    values = np.concatenate([shares[shares > 0] for _, shares in held])
    top, totals = values.max(), [(edges, shares.sum(axis=0)) for edges, shares in held]
    if log or panel.get_yscale() == "log":
        floor = max(top / 10**_DECADES, values.min() / 2)
        spans = [_above(edges, total, floor) for edges, total in totals if (total >= floor).any()]
        if panel.get_yscale() != "log" and not panel.get_autoscaley_on():  # it may reach 0
            panel.set_ylim(floor, max(top, panel.get_ylim()[1]))
        panel.set_yscale("log")
        widen_view(panel, hull(spans), (floor, 2 * top))
    else:
        widen_view(panel, hull([mass_interval(*total) for total in totals]), (0, 1.05 * top))


def _frame_the_rest(panels: list[Axes]) -> None:
    """Give the panels that have no density to frame, as of a point mass, another panel's view."""
    framed = [panel for panel in panels if not panel.get_autoscaley_on()]
    for panel in (panel for panel in panels if panel not in framed):
        if framed:
            widen_view(panel, hull([framed[0].get_xlim(), (0, 0)]), framed[0].get_ylim())
            panel.set_yscale(framed[0].get_yscale())
        else:
            panel.set_ylim(0, 1)


def _above(edges: Floats, density: Floats, floor: float) -> tuple[float, float]:
    first, last = np.flatnonzero(density >= floor)[[0, -1]]
    margin = 0.03 * (edges[last + 1] - edges[first])
    return edges[first] - margin, edges[last + 1] + margin


def _heading(result: xr.Dataset, at: dict[str, Any]) -> str:
    name = snapshot_name(result, at)
    if "time" in at or "Q" not in result or result.sizes["estimate"] > FEW_ESTIMATES:
        return name
    Q = result["Q"].sel(at).values.ravel()[:4]
    return f"{name}\n$Q = {', '.join(f'{round(value, 3) + 0:.3f}' for value in Q)}$"


@public_plot
def overlay(
    results: Family,
    *,
    estimate: int = 1,
    time: float | None = None,
    log: bool = False,
    label: str | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """Draw one estimate's pooled density for several problems, such as several λ, together.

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
    members, key = named_results(results, "marginal", _CALLS)
    prefix, (names, key) = label_markup(label), origin.legend_names(members, key)
    chosen = {name: one_state(result, estimate, time) for name, result in members.items()}
    states = {name: state for name, state in chosen.items() if state is not None}
    if not states:
        raise InputError("None of these results has a stable steady state to draw.")
    drawn = [(bin_edges(s), _pooled_density(s)) for s in states.values()]
    canvas, lines, ordered = Canvas(ax, title), {}, are_numbers(states)
    palette = canvas.colours(len(states), ordered=ordered)
    for (name, state), (_, density), colour in zip(states.items(), drawn, palette, strict=True):
        (line,) = canvas.ax.plot(state.x.values, density, color=colour, linewidth=1.3)
        lines[listed(prefix, names[name])] = line
        if _is_point_mass(state):
            _draw_point_mass(canvas.ax, colour)
    canvas.ax.set(xlabel=f"$x_{{{estimate}}}$", ylabel="density")
    _frame(canvas.ax, drawn, log)
    _frame_the_rest(canvas.axes)
    canvas.legend(lines, title=key, thin=ordered)
    return canvas.finished()


def _pooled_density(result: xr.Dataset) -> Floats:
    """Return one estimate's density ([time,] x), without a point mass."""
    return pooled(result, "marginal").where(~_is_point_mass(result), 0).transpose(..., "x").values


@public_plot
def history(
    result: xr.Dataset, *, estimate: int = 1, title: str | None = None, ax: AxesLike = None
) -> Figure:
    """Draw one estimate's pooled density against time, as a heat map. It needs many times."""
    result = checked_result(result, "marginal", "solve or simulate")
    if result.sizes.get("time", 0) < 2:
        raise InputError("A heat map needs several times: give times=np.linspace(0, T, 101).")
    result = result.sel(estimate=chosen_estimate(result, estimate))
    values, times, edges = _pooled_density(result), result.time.values, bin_edges(result)
    canvas = Canvas(ax, title)
    mesh = canvas.ax.pcolormesh(
        np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]]),
        edges,
        np.where(values < _BLANK, 0, values).T,
        cmap=styled_map("Blues"),
        norm=PowerNorm(0.5, vmin=0),  # the broad start then shows beside the narrow end
        rasterized=True,
    )
    canvas.ax.figure.colorbar(
        mesh, ax=canvas.ax, label=listed("density", origin.name_unless_sgd(result)), pad=0.02
    )
    if (at_zero := _is_point_mass(result)).any():
        when = times[at_zero.values]
        (dots,) = canvas.ax.plot(when, 0 * when, "o", color=ink(), markersize=4, clip_on=False)
        canvas.legend(styles={_POINT_MASS: dots}, below=True)
    limits = hull([mass_interval(edges, row, 5e-3) for row in values if row.any()] or [(-1, 1)])
    canvas.ax.set(xlabel=TIME, ylabel=f"$x_{{{estimate}}}$", ylim=limits)
    return canvas.finished()
