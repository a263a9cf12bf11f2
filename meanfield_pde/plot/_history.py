"""A marginal against time."""

import numpy as np
import xarray as xr
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import Canvas, Panels
from meanfield_pde.plot._names import TIME, listed
from meanfield_pde.plot._origin import remark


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
    canvas.ax.figure.colorbar(mesh, ax=canvas.ax, label=listed("density", remark(result)), pad=0.02)
    limits = read.hull([read.occupied(edges, row, 5e-3) for row in values])
    canvas.ax.set(xlabel=TIME, ylabel=f"$x_{{{estimate}}}$", ylim=limits)
    return canvas.finished()
