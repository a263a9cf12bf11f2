"""The steady overlaps against a key of a sweep."""

from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.plot._canvas import AxesLike, Canvas, public_plot
from meanfield_pde.plot._names import entry_name, label_markup, listed
from meanfield_pde.plot._results import require_variable
from meanfield_pde.plot._style import paper, styled
from meanfield_pde.plot._sweep_axes import cell_edges, lay_along, with_keys
from meanfield_pde.plot._sweep_values import runaway, runaway_label

_LARGEST_GAP = 0.4  # in Q, between neighbouring states of one branch


@public_plot
def bifurcation(
    result: xr.Dataset,
    *,
    source: int = 1,
    label: str | None = None,
    title: str | None = None,
    ax: AxesLike = None,
) -> Figure:
    """Draw each steady overlap with `source` against the key of a sweep of `steady_states`."""
    require_variable(result, "stable", "a sweep of steady_states")
    require_variable(result, "Q", "a sweep of steady_states")
    result, (key,) = with_keys(result, 1, 1)
    if source not in (sources := result.source.values.tolist()):
        raise refusal("source", source, f"give one of {sources}")
    prefix = label_markup(label)
    canvas = Canvas(ax, title, size=(5.8, 3.5))
    x, log = lay_along(canvas.ax, canvas.ax.xaxis, result[key])
    Q = result.Q.isel(estimate=0).transpose(key, "branch", "source").values
    stable = result.stable.transpose(key, "branch").values
    palette = canvas.two_colours(prefix)
    lines, shaded = {}, {}
    for kind, chosen, colour in ("stable", stable, palette[0]), ("unstable", ~stable, palette[1]):
        style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 3, "linewidth": 1.3}
        if kind == "unstable":
            style |= {"linestyle": "--", "markerfacecolor": paper()}
        for branch in _joined([q[c & ~np.isnan(q[:, 0])] for q, c in zip(Q, chosen, strict=True)]):
            heights = [overlaps[sources.index(source)] for overlaps in branch.values()]
            (lines[listed(prefix, kind)],) = canvas.ax.plot(x[list(branch)], heights, **style)
    edges = cell_edges(x, log)
    for (left, right), runs_away in zip(
        pairwise(edges), runaway(result, [key]).values, strict=True
    ):
        if runs_away:
            shaded[runaway_label(result)] = canvas.ax.axvspan(
                left, right, color=styled("0.92"), lw=0, zorder=0
            )
    canvas.ax.set_ylabel(f"steady overlap {entry_name(1, source)}")
    canvas.legend(lines, shaded)
    return canvas.finished()


def _joined(states: list[Floats]) -> list[dict[int, Floats]]:
    """Chain into branches the states at neighbouring points that are each other's nearest."""
    chains: list[dict[int, Floats]] = []
    for i, here in enumerate(states):
        open_chains = [chain for chain in chains if i - 1 in chain]
        gaps = np.reshape(
            [np.linalg.norm(here - chain[i - 1], axis=1) for chain in open_chains],
            (len(open_chains), len(here)),
        )
        for j, state in enumerate(here):
            nearest = int(gaps[:, j].argmin()) if open_chains else None
            if (
                nearest is not None
                and gaps[nearest].argmin() == j
                and gaps[nearest, j] < _LARGEST_GAP
            ):
                open_chains[nearest][i] = state
            else:
                chains.append({i: state})
    return chains
