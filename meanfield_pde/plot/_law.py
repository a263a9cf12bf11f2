"""The plane (u, x): the law of an estimate's coordinate given its source's entry."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.functionals.distributions import Laws
from meanfield_pde.analysis.functionals.law_given_u import Interpolated
from meanfield_pde.analysis.functionals.over_sweeps import point_at
from meanfield_pde.analysis.functionals.point_mass import POINT, on_the_point, true_x
from meanfield_pde.analysis.functionals.samples import Samples
from meanfield_pde.analysis.functionals.state import State
from meanfield_pde.analysis.functionals.stored_states import StoredStates, has_runs, require_law
from meanfield_pde.errors import InputError
from meanfield_pde.plot._canvas import AxesLike, Canvas, hull, public_plot
from meanfield_pde.plot._marginals import POINT_MASS
from meanfield_pde.plot._origin import runs_name
from meanfield_pde.plot._results import require_one_point
from meanfield_pde.plot._selection import MOST_COLUMNS, chosen_estimates, snapshot_name, snapshots
from meanfield_pde.plot._style import COLOURS, SHADE, density_map, ink, styled
from meanfield_pde.plot._zeros import strip_above

_RESOLUTION, _PIXELS = 2.5, 400
_LEVELS = np.array([0.001, 0.05, 0.5, 0.95, 0.999])  # the outer two set the view
_TAIL = 0.002  # of a slab, that is not shown
_MOST_VIOLINS, _MOST_DOTS = 25, 6000
_VIOLIN = 0.04  # its half width, as a share of the span of u
_MEDIAN: dict[str, Any] = {"linewidth": 1.0}
_QUANTILE: dict[str, Any] = {"linewidth": 0.7, "linestyle": (0, (3, 2))}


@public_plot
def law(
    pde: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    times: ArrayLike | None = None,
    estimates: ArrayLike | None = None,
    source: int | None = None,
    residual: bool = False,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """Draw P(x | u) in the plane (u, x), with its median and its 5% and 95% quantiles.

    Where u has a density, P(x | u) is a shade. A value with a probability of its own, such as an
    atom or a matrix's row, gets a bar between the quantiles. Under a prior of up to 25 values,
    each also gets its density's outline, within which SGD's dots are spread sideways. The row's
    other entries are averaged out. Under a cumulative penalty the shade and the outlines leave
    out the point mass, and a strip above the panel gives P(x = 0 | u).

    Parameters
    ----------
    pde, sgd : Dataset, optional
        A result of `solve` or `steady_states`, and one of `simulate`, whose coordinates at its
        last time are drawn as dots.
    times : array_like, optional
        A column for each. By default the last time of `sgd`, or else up to four. Steady states
        get a column for each branch, and beside runs for the one nearest to them.
    estimates : array_like, optional
        A row for each; all by default.
    source : int, optional
        The one whose entry u is. By default the one that `recovery` matches.
    residual : bool
        Draw x − u in the place of x, which shows the shape of a narrow law.
    """
    theory, runs = _theory_and_runs(pde, sgd)
    first = theory if theory is not None else runs
    assert first is not None
    chosen = chosen_estimates(first, estimates)
    columns = _columns(theory, runs, times)
    count = len(chosen) * len(columns)
    size = (3.0, 2.7) if count > 1 else (5.0, 3.8)
    canvas = Canvas(ax, title, count, len(columns) if len(columns) > 1 else MOST_COLUMNS, size)
    norm, styles = PowerNorm(0.5, 0, 0), dict[str, Artist]()
    states = None
    if theory is not None:
        (along,) = columns[0]
        states = StoredStates(theory.sel({along: [at[along] for at in columns]}))
    sources = (states or Samples(first, source)).sources(source)[0]
    has_zeros = any(each is not None and "zero_mass" in each for each in (theory, runs))
    for panel, (row, column) in zip(
        canvas.axes, np.ndindex(len(chosen), len(columns)), strict=True
    ):
        estimate = first["estimate"].values.tolist().index(chosen[row])
        entry = int(sources[column, estimate])
        strip = strip_above(panel, r"$P(0 \mid u)$") if has_zeros else None
        if states:
            styles |= _draw_theory(panel, strip, states.at(column, estimate), entry, residual, norm)
        if runs is not None and columns[column].get("time", runs.time[-1]) == runs.time[-1]:
            samples = Samples(runs, entry + 1)
            styles[runs_name(runs)] = _draw_runs(panel, samples, estimate, residual)
            if strip:
                _draw_zeros_of_runs(strip, samples, estimate)
        x, u = f"x_{{{chosen[row]}}}", f"u_{{{entry + 1}}}"
        panel.set(xlabel=f"${u}$", ylabel=f"${x} - {u}$" if residual else f"${x}$")
        if not row or len(columns) == 1:
            (strip or panel).set_title(snapshot_name(first, columns[column]))
    for panels in np.reshape(np.array(canvas.axes, object), (len(chosen), -1)):
        views = [p.get_ylim() if p.dataLim.height else p.dataLim.intervaly for p in panels]
        low, high = hull(views)
        for panel in panels:  # a point mass has no width to set the view by
            panel.set_ylim((low, high) if low < high else (low - 1, high + 1))
    if norm.vmax:
        shades = ScalarMappable(norm, density_map())
        canvas.ax.figure.colorbar(shades, ax=canvas.axes, label="$P(x \\mid u)$", pad=0.02)
    canvas.legend(styles=styles, below=True)
    return canvas.finished()


def _theory_and_runs(*given: xr.Dataset | None) -> tuple[xr.Dataset | None, xr.Dataset | None]:
    """Return the theory and the runs, given in any order, with the axes that `sel` has dropped."""
    roles: dict[bool, xr.Dataset] = {}
    for result in (require_law(each, "result") for each in given if each is not None):
        require_one_point(result)
        if (point := point_at(result, {})) is None:
            raise InputError("This point of the sweep failed, or has no steady state to draw.")
        if has_runs(point) in roles:
            raise InputError("Give at most one result of simulate and one of the theory.")
        roles[has_runs(point)] = _with_axes(point)
    if not roles:
        raise InputError("There is nothing to plot: give a result of solve or simulate.")
    for axis in "estimate", "source":
        if len({tuple(np.ravel(each[axis])) for each in roles.values()}) > 1:
            raise InputError(f"The two results differ in their {axis}s: give two of one problem.")
    return roles.get(False), roles.get(True)


def _with_axes(result: xr.Dataset) -> xr.Dataset:
    """Return the result with labels along a selected axis. Its variables need not have that."""
    selected = [axis for axis in ("time", "branch", "estimate") if axis in result.coords]
    result = result.assign_coords({axis: np.atleast_1d(result[axis]) for axis in selected})
    return result.assign(
        {name: ("branch", np.ravel(result[name])) for name in {"stable"} & {*result}}
    )


def _columns(
    theory: xr.Dataset | None, runs: xr.Dataset | None, times: ArrayLike | None
) -> list[dict[str, Any]]:
    if theory is None:
        assert runs is not None
        return snapshots([runs.isel(time=[-1])], "Q", times, 1)
    if theory.sizes.get("branch") == 0:
        raise InputError("This result has no steady state to draw.")
    branches = [{"branch": branch} for branch in np.ravel(theory.coords.get("branch", []))]
    if runs is None or times is not None:
        return branches or snapshots([theory], "Q", times, MOST_COLUMNS)
    if not branches:
        return snapshots([theory, runs.isel(time=[-1])], "Q", None, 1)
    last = runs.isel(time=-1)["Q"]
    return [min(branches, key=lambda at: float(((theory.sel(at)["Q"] - last) ** 2).sum()))]


def _draw_theory(
    panel: Axes, strip: Axes | None, state: State, source: int, residual: bool, norm: PowerNorm
) -> dict[str, Artist]:
    """Draw the law given each value of u, and return the legend's entries."""
    if isinstance(state.best, Interpolated):
        state = state._replace(best=state.best.splined())
    prior, line = state.sliced(source, _RESOLUTION), ink()

    def given(slices: Any) -> tuple[Laws, Floats, Floats]:
        """Return the laws without their point masses, the whole laws' quantiles, and the masses."""
        laws = state.given(slices, _RESOLUTION).laws
        zeros, continuous, places = np.zeros(laws.size), laws.below, laws.x
        if state.is_zero:
            zeros, continuous, places = zeros + 1, 0 * continuous, 0 * places
        elif state.has_point_mass:
            zeros = laws.sums(np.ptp(laws.below, axis=1) * on_the_point(laws))
            continuous = continuous - zeros[laws.owner, None] * (laws.x / POINT).clip(0, 1)
            places = true_x(places)
        laws = laws._replace(x=places - residual * slices.values[laws.owner, None])
        quantiles = np.array([np.interp(_LEVELS, below, x) for x, below in _each(laws)])
        return laws._replace(below=continuous), quantiles, zeros

    if state.is_zero:
        note: dict[str, Any] = {"color": line, "size": "small", "ha": "center"}
        panel.text(0.5, 0.9, POINT_MASS, transform=panel.transAxes, **note)
    if prior.slab is not None:
        low, high = prior.slab.quantile(np.array([_TAIL, 1 - _TAIL]))
        edges = np.linspace(low, high, _PIXELS + 1)
        laws, quantiles, zeros = given(prior.slab_slices(u := (edges[1:] + edges[:-1]) / 2))
        if np.ptp(quantiles, axis=1).any():  # or there is nothing but the point mass
            x = np.linspace(quantiles.min(), quantiles.max(), _PIXELS + 1)
            density = np.diff([np.interp(x, *law) for law in _each(laws)]).T / (x[1] - x[0])
            norm.vmax = max(norm.vmax or 0, density.max())
            place: dict[str, Any] = {"extent": (low, high, x[0], x[-1]), "origin": "lower"}
            panel.imshow(density.clip(1e-100), density_map(), norm, aspect="auto", **place)
        panel.plot(u, quantiles[:, 2], color=line, zorder=3, **_MEDIAN)
        panel.plot(u, quantiles[:, [1, 3]], color=line, zorder=3, **_QUANTILE)
        if strip:
            strip.plot(u, zeros, color=line, **_MEDIAN)
    if len(u := (slices := prior.point_masses()).values):
        laws, quantiles, zeros = given(slices)
        is_few = len(u) <= _MOST_VIOLINS
        if is_few and prior.slab is None:
            spans = quantiles[:, [0, -1]]
            for value, (low, high), law, zero in zip(u, spans, _each(laws), zeros, strict=True):
                x = np.linspace(low, high, _PIXELS + 1)
                width = np.diff(np.interp(x, *law))
                width *= (1 - zero) * _half_width(u) / max(width.max(), 1e-300)
                outline = (x[1:] + x[:-1]) / 2, value - width, value + width
                panel.fill_betweenx(*outline, color=styled(SHADE), linewidth=0)
        bars = {"color": line, "linewidth": 1.3} if is_few else {"color": styled(SHADE)}
        panel.vlines(u, quantiles[:, 1], quantiles[:, 3], zorder=3 if is_few else 1, **bars)
        dots: dict[str, Any] = {"color": line, "markersize": 3.5 if is_few else 0.8, "zorder": 3}
        panel.plot(u, quantiles[:, 2], "o", **dots)
        if strip:
            strip.plot(u, zeros, "o", **dots)
    if prior.slab is not None:
        lines = {"median": _MEDIAN, "5% and 95%": _QUANTILE}
        return {name: Line2D([], [], color=line, **style) for name, style in lines.items()}
    return {"median, 5% to 95%": Line2D([], [], color=line, marker="o", markersize=3.5)}


def _each(laws: Laws) -> list[tuple[Floats, Floats]]:
    """Return each law's points and its distribution function there."""
    x, below = (np.split(each, laws.starts[1:-1]) for each in (laws.x, laws.below))
    return [(points.ravel(), values.ravel()) for points, values in zip(x, below, strict=True)]


def _half_width(values: Floats) -> float:
    return float(min(2 * _VIOLIN * (np.ptp(values) or 1), np.diff(values).min(initial=9) / 2.5))


def _draw_zeros_of_runs(strip: Axes, samples: Samples, estimate: int) -> None:
    """Draw the share of exact zeros at each common value of u, and in groups of the other rows."""
    x, u, levels = map(np.concatenate, zip(*samples.coordinates(estimate), strict=True))
    values, counts = np.unique(levels, return_counts=True)
    common = values[counts >= len(u) / _MOST_VIOLINS]
    groups = [np.flatnonzero(levels == value) for value in common]
    if len(rest := np.flatnonzero(~np.isin(levels, common))):
        groups += np.array_split(rest[u[rest].argsort()], min(len(rest), _MOST_VIOLINS))
    places, shares = ([each[rows].mean() for rows in groups] for each in (u, x == 0))
    strip.plot(places, shares, "o", color=styled(COLOURS[1]), markersize=5, markerfacecolor="none")


def _draw_runs(panel: Axes, samples: Samples, estimate: int, residual: bool) -> Artist:
    """Draw the coordinates of as many runs as can be told apart."""
    runs = list(samples.coordinates(estimate))
    x, u, levels = map(np.concatenate, zip(*runs[: _MOST_DOTS // len(runs[0].x) or 1], strict=True))
    x, rng = x - residual * u, np.random.default_rng(0)
    if len(values := np.unique(levels)) <= _MOST_VIOLINS:  # or they would hide each other
        u = levels + _half_width(values) * rng.uniform(-0.5, 0.5, len(u))
    dots: dict[str, Any] = {"color": styled(COLOURS[1]), "marker": ".", "linestyle": "none"}
    shown = rng.permutation(len(x))[: 5 * _MOST_DOTS]
    panel.plot(
        u[shown],
        x[shown],
        markersize=2.5,
        markeredgewidth=0,
        alpha=0.6,
        zorder=2,
        rasterized=True,
        **dots,
    )
    return Line2D([], [], **dots)
