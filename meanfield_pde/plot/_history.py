"""A marginal against time."""

import numpy as np
import xarray as xr
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from meanfield_pde.errors import InputError
from meanfield_pde.plot._bins import bin_edges, mass_interval, pooled
from meanfield_pde.plot._boundary import public_plot
from meanfield_pde.plot._canvas import AxesLike, Canvas, hull
from meanfield_pde.plot._names import TIME, listed
from meanfield_pde.plot._origin import name_unless_sgd
from meanfield_pde.plot._results import checked_result
from meanfield_pde.plot._selection import chosen_estimate
from meanfield_pde.plot._style import styled_map

# Of a lower density the colour could underflow when it is drawn, under the user's `np.seterr`.
_BLANK = 1e-100


@public_plot
def history(
    result: xr.Dataset, *, estimate: int = 1, title: str | None = None, ax: AxesLike = None
) -> Figure:
    """One estimate's pooled density against time, as a heat map. Ask the call for many times."""
    result = checked_result(result, "marginal", "solve or simulate")
    if result.sizes.get("time", 0) < 2:
        raise InputError("A heat map needs several times: give times=np.linspace(0, T, 101).")
    density = pooled(result.sel(estimate=chosen_estimate(result, estimate)), "marginal")
    values, times = density.transpose("time", "x").values, result.time.values
    edges = bin_edges(result)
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
        mesh, ax=canvas.ax, label=listed("density", name_unless_sgd(result)), pad=0.02
    )
    limits = hull([mass_interval(edges, row, 5e-3) for row in values])
    canvas.ax.set(xlabel=TIME, ylabel=f"$x_{{{estimate}}}$", ylim=limits)
    return canvas.finished()
