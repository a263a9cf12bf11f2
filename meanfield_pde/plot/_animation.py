"""The density in motion."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from meanfield_pde._support.atomic_write import replacing
from meanfield_pde._support.checks import positive_number, refusal
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import Canvas
from meanfield_pde.plot._joint import JointScene, Pair
from meanfield_pde.plot._marginals import draw_marginal, explain_marginals
from meanfield_pde.storage.netcdf import check_writable

_MOST_FRAMES = 300


def animation(
    pde: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    path: str | os.PathLike[str],
    estimates: Pair | None = None,
    fps: float = 10,
    title: str | None = None,
) -> Path:
    """Write a GIF of the joint density, or of the marginal for one estimate, and return its path.

    Parameters
    ----------
    pde, sgd
        Results of `solve` and `simulate`; either may be left out. Each time that both have is a
        frame, up to 300 spread evenly.
    estimates
        The two to show, counted from 1; the first two by default.
    """
    pde, sgd = read.theory_and_simulation(pde, sgd, "marginal", "solve or simulate")
    given = [result for result in (pde, sgd) if result is not None]
    times = read.shared_times(given, None, _MOST_FRAMES)
    milliseconds = round(np.clip(1000 / positive_number("fps", fps), 20, 60_000))
    file = check_writable(path)
    if file.suffix.lower() != ".gif":
        raise refusal("path", str(path), "give a name that ends in .gif")
    if len(times) < 2:
        raise InputError("An animation needs several times: give times=np.linspace(0, T, 41).")

    figure = Figure(figsize=(5, 4), dpi=100, layout="constrained")
    screen: Any = FigureCanvasAgg(figure)
    canvas = Canvas(figure.add_subplot(), None)
    panel = canvas.ax
    if title is not None:
        figure.suptitle(title, parse_math=False, usetex=False)
    if all("density" in result and result.sizes["estimate"] > 1 for result in given):
        scene = JointScene(pde, sgd, times, _MOST_FRAMES)
        pair = scene.pairs(estimates)[0]
        scene.frame(panel, pair, times)
        scene.explain(canvas)

        def draw(time: float) -> None:
            scene.draw(panel, pair, time)

    else:
        estimate = given[0].estimate.values[0]
        curves = [read.pooled(r.sel(time=times, estimate=estimate), "marginal") for r in given]
        intervals = [
            read.occupied(read.bin_edges(result), row)
            for result, curve in zip(given, curves, strict=True)
            for row in curve.transpose("time", "x").values
        ]
        top = 1.05 * max(float(curve.max()) for curve in curves) or 1
        panel.set(xlim=read.hull(intervals), ylim=(0, top), ylabel="density")
        explain_marginals(canvas, given)

        def draw(time: float) -> None:
            draw_marginal(panel, pde, sgd, {"time": time, "estimate": estimate})
            panel.set_title(f"$t$ = {time:g}")

    view, frames = {"xlim": panel.get_xlim(), "ylim": panel.get_ylim()}, []
    for time in times:
        for artist in [*panel.collections, *panel.lines, *panel.patches]:
            artist.remove()
        draw(time)
        panel.set(**view)
        screen.draw()
        figure.set_layout_engine("none")  # or the axes would twitch from frame to frame
        frames.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB").quantize())
    with replacing(file) as gif:
        frames[0].save(
            gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
        )
    return file
