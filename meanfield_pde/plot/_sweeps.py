"""A number against the keys of a sweep."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal, suggestion
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import (
    COLOURS,
    Canvas,
    Panels,
    colours,
    entry_name,
    literal,
    spans_decades,
    symbol,
)

Value = str | xr.DataArray | None

_MOST_IN_A_LEGEND = 12


def phase_diagram(
    result: xr.Dataset, value: Value = None, *, title: str | None = None, ax: Panels = None
) -> Figure:
    """A map of a sweep over two keys, such as τ and λ. Runaway points are hatched.

    Parameters
    ----------
    value
        A variable's name, or an array made from the sweep. It is taken at the last time or on
        the best stable branch, and averaged over runs, estimates and sources. The default is the
        overlap that the worst estimate ends with.
    """
    result, keys = _with_keys(result, 2, 2)
    across, up = sorted(keys, key=lambda key: key != "tau")
    result = result.sortby([key for key in keys if result[key].dtype.kind == "f"])
    numbers, name = _numbers(result, value, keys)
    if others := [dim for dim in numbers.dims if dim not in keys]:
        numbers, name = numbers.mean(others, skipna=False), f"mean {name}"
    canvas = Canvas(ax, title, size=(6.2, 3.7))
    x = _cell_edges(*_place(canvas.ax, canvas.ax.xaxis, result[across]))
    y = _cell_edges(*_place(canvas.ax, canvas.ax.yaxis, result[up]))
    scale: dict[str, Any] = (
        {"vmin": 0, "vmax": 1} if name.endswith("overlap") and value is None else {}
    )
    mesh = canvas.ax.pcolormesh(x, y, numbers.transpose(up, across), cmap="viridis", **scale)
    bar = canvas.ax.figure.colorbar(mesh, ax=canvas.ax, pad=0.02)
    bar.set_label(name, parse_math=False, usetex=False)

    marks = {
        _runaway_label(result): ("////", _runaway(result, keys)),
        "no result": ("xxx", ~_computed(result, keys)),
    }
    entries = {}
    for label, (hatch, where) in marks.items():
        style: dict[str, Any] = {"hatch": hatch, "fill": False, "color": "0.6", "linewidth": 0}
        for j, i in np.argwhere(where.transpose(up, across).values):
            cell = Rectangle((x[i], y[j]), x[i + 1] - x[i], y[j + 1] - y[j], **style)
            canvas.ax.add_patch(cell)
            entries[label] = Patch(**style)
    if entries:
        canvas.legend(entries, below=True)
    return canvas.finished()


def curves(
    result: xr.Dataset, value: Value = None, *, title: str | None = None, ax: Panels = None
) -> Figure:
    """A number against a sweep's key, with a curve for each value of a second key, if it has one.

    Parameters
    ----------
    value
        As in `phase_diagram`, except that each estimate or source gets a curve of its own. The
        key with the most numbers lies along the axis.
    """
    result, keys = _with_keys(result, 1, 2)
    across = max(keys, key=lambda key: (result[key].dtype.kind == "f", result.sizes[key]))
    numeric = result[across].dtype.kind == "f"
    result = result.sortby(across) if numeric else result
    numbers, name = _numbers(result, value, keys)
    others = [str(dim) for dim in numbers.dims if dim != across]
    places = product(*(numbers[dim].values.tolist() for dim in others))
    series = {
        ", ".join(map(read.label_text, place)): numbers.sel(dict(zip(others, place, strict=True)))
        for place in places
    }
    canvas, lines = Canvas(ax, title), {}
    x, _ = _place(canvas.ax, canvas.ax.xaxis, result[across])
    palette = colours(len(series), ordered=read.are_numbers(series) and others[0] in keys)
    for (label, y), colour in zip(series.items(), palette, strict=True):
        style = "o-" if numeric else "o"
        (lines[label],) = canvas.ax.plot(x, y, style, color=colour, markersize=3.5, linewidth=1.3)
    canvas.ax.set_ylabel(name, parse_math=False, usetex=False)
    if others:
        listed = list(lines.items())[:: -(-len(lines) // _MOST_IN_A_LEGEND)]
        canvas.legend(dict(listed), ", ".join(map(symbol, others)))
    return canvas.finished()


def bifurcation(
    result: xr.Dataset, *, source: int = 1, title: str | None = None, ax: Panels = None
) -> Figure:
    """Each steady overlap with `source` against the key of a sweep of `steady_states`."""
    read.require_variable(result, "stable", "a sweep of steady_states")
    read.require_variable(result, "Q", "a sweep of steady_states")
    result, (key,) = _with_keys(result, 1, 1)
    if source not in (sources := result.source.values.tolist()):
        raise refusal("source", source, f"give one of {sources}")
    result = result.sortby(key) if result[key].dtype.kind == "f" else result
    canvas = Canvas(ax, title, size=(5.8, 3.5))
    x, log = _place(canvas.ax, canvas.ax.xaxis, result[key])
    Q = result.Q.isel(estimate=0).transpose(key, "branch", "source").values
    stable = result.stable.transpose(key, "branch").values
    entries: dict[str, Any] = {}
    for label, chosen, colour in ("stable", stable, COLOURS[0]), ("unstable", ~stable, COLOURS[1]):
        style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 3, "linewidth": 1.3}
        if label == "unstable":
            style |= {"linestyle": "--", "markerfacecolor": "white"}
        for branch in _joined([q[c & ~np.isnan(q[:, 0])] for q, c in zip(Q, chosen, strict=True)]):
            heights = [overlaps[sources.index(source)] for overlaps in branch.values()]
            canvas.ax.plot(x[list(branch)], heights, **style)
            entries[label] = Line2D([], [], **style)
    edges = _cell_edges(x, log)
    for (left, right), runs_away in zip(
        pairwise(edges), _runaway(result, [key]).values, strict=True
    ):
        if runs_away:
            entries[_runaway_label(result)] = canvas.ax.axvspan(
                left, right, color="0.92", lw=0, zorder=0
            )
    canvas.ax.set_ylabel(entry_name(1, source))
    canvas.legend(entries)
    return canvas.finished()


def _joined(states: list[Floats]) -> list[dict[int, Floats]]:
    """Chains of states at neighbouring points, each of which is the other's nearest."""
    chains: list[dict[int, Floats]] = []
    for i, here in enumerate(states):
        open_chains = [chain for chain in chains if i - 1 in chain]
        gaps = np.reshape(
            [np.linalg.norm(here - chain[i - 1], axis=1) for chain in open_chains],
            (len(open_chains), len(here)),
        )
        for j, state in enumerate(here):
            nearest = int(gaps[:, j].argmin()) if open_chains else None
            if nearest is not None and gaps[nearest].argmin() == j and gaps[nearest, j] < 0.4:
                open_chains[nearest][i] = state
            else:
                chains.append({i: state})
    return chains


def _with_keys(result: xr.Dataset, least: int, most: int) -> tuple[xr.Dataset, list[str]]:
    if not isinstance(result, xr.Dataset) or not read.sweep_keys(result):
        raise InputError("This plot follows the keys of a sweep: give a result of sweep.")
    result = read.without_lone_keys(result, leave=least)
    keys = read.sweep_keys(result)
    if not least <= len(keys) <= most:
        remedy = "sweep over more"
        if len(keys) > most:
            remedy = f"choose values, as in result.isel({dict.fromkeys(keys[most:], 0)})"
        raise InputError(
            f"This plot follows {most} key(s), and the sweep has {len(keys)}: {remedy}."
        )
    return result, keys


def _numbers(result: xr.Dataset, value: Value, keys: list[str]) -> tuple[xr.DataArray, str]:
    """The value along the keys and perhaps the estimates or sources, and its name."""
    if value is None and "Q" not in result and "mse" in result:
        value = "mse"
    if value is None:
        value = _final_overlap(result).rename("overlap")
    elif isinstance(value, str) and value in result.data_vars:
        value = result[value]
    if not isinstance(value, xr.DataArray) or value.dtype.kind not in "biuf":
        names = [str(name) for name, array in result.items() if array.dtype.kind in "biuf"]
        raise refusal("value", getattr(value, "name", value), suggestion(value, names))
    name = str(value.name or "value")
    numbers = value.isel(time=-1, missing_dims="ignore").astype(float)
    numbers = numbers.reindex({key: result[key].values for key in keys if key in numbers.dims})
    if "branch" in numbers.dims and "estimate" in result.dims:
        numbers = _on_best_branch(numbers, result)
    numbers = numbers.mean("run") if "run" in numbers.dims else numbers
    numbers = numbers.squeeze([d for d in numbers.dims if d not in keys and numbers.sizes[d] == 1])
    if not {*keys} <= {*numbers.dims} <= {*keys, "estimate", "source"}:
        raise InputError(
            f"{name} has the dimensions {numbers.dims}: reduce it to one number for each point "
            f"of {keys}, and give that array as the value."
        )
    return numbers.where(_computed(result, keys)), symbol(name)


def _final_overlap(result: xr.Dataset) -> xr.DataArray:
    if "stable_overlap" in result:
        return abs(result["stable_overlap"]).fillna(0).min("source")
    name = "final_overlap" if "final_overlap" in result else "Q"
    if name not in result:
        raise InputError("This sweep holds no overlaps: name the variable to draw.")
    overlap = abs(result[name])
    if not overlap.size:
        raise InputError("No point of this sweep has a steady state.")
    return overlap.max("source").min("estimate")


def _on_best_branch(numbers: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    merit = read.merit(result).min("estimate")
    best = merit.fillna(-np.inf).argmax(["branch"])
    return numbers.isel(best).drop_vars("branch").where(merit.notnull().any("branch"))


def _runaway(result: xr.Dataset, keys: list[str]) -> xr.DataArray:
    flags = (result.get("runaway", 0) > 0) & _computed(result, keys)
    return flags.any([dim for dim in flags.dims if dim not in keys])


def _runaway_label(result: xr.Dataset) -> str:
    return "a state runs away" if "branch" in result.dims else "runaway tails"


def _computed(result: xr.Dataset, keys: list[str]) -> xr.DataArray:
    if "status" in result:
        return result["status"].isin(["ok", "warned"])
    return xr.DataArray(True, {key: result[key].values for key in keys}, keys)


def _place(panel: Axes, axis: Axis, key: xr.DataArray) -> tuple[Floats, bool]:
    """Lay a key along an axis. Returns its values' positions, and whether the axis is in logs."""
    axis.set_label_text(symbol(str(key.name)))
    literal(axis.label)
    if key.dtype.kind != "f":
        positions = np.arange(key.size, dtype=float)
        slant = 20 if axis is panel.xaxis and sum(map(len, key.values)) > 40 else 0
        align = "right" if slant or axis is panel.yaxis else "center"
        axis.set_ticks(positions, key.values.tolist(), rotation=slant, ha=align)
        for label in axis.get_ticklabels():
            literal(label)
        return positions, False
    if log := spans_decades(key.values):
        (panel.set_xscale if axis is panel.xaxis else panel.set_yscale)("log")
    return key.values, log


def _cell_edges(centres: Floats, log: bool) -> Floats:
    if log:
        return np.exp(_cell_edges(np.log(centres), False))
    if len(centres) == 1:
        return np.array(centres[0] + (abs(centres[0]) or 1) * np.array([-0.5, 0.5]))
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
