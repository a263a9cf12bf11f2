"""The joint density of two estimates."""

from itertools import combinations

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._canvas import SHADE, Canvas, Legend, Panels
from meanfield_pde.plot._marginals import marginals

Pair = tuple[int, int]

_CALLS = "solve or simulate"
_CONTOUR = "#C2410C"
_BLUES = list(colormaps["Blues"](np.linspace(0.12, 1, 8)))


def joint(
    pde: xr.Dataset | None = None,
    sgd: xr.Dataset | None = None,
    *,
    times: ArrayLike | None = None,
    estimates: Pair | None = None,
    title: str | None = None,
    ax: Panels = None,
) -> Figure:
    """The solver's joint density as contours over the simulator's histogram, pooled over atoms.

    Parameters
    ----------
    pde, sgd
        Results of `solve` and `simulate`; either may be left out. With one estimate the joint
        density is the marginal, and that is drawn.
    times
        One column for each. The default is up to four of the times that both have.
    estimates
        Two of the estimates, counted from 1. The default is one row for each pair.
    """
    pde, sgd = read.theory_and_simulation(pde, sgd, "marginal", _CALLS)
    if all(r is None or r.sizes["estimate"] == 1 for r in (pde, sgd)):
        return marginals(pde, sgd, times=times, title=title, ax=ax)
    if pde is not None and sgd is None and pde.sizes.get("branch") == 1:  # a steady state
        pde = pde.rename(branch="time").assign_coords(time=[np.inf])
    scene = JointScene(pde, sgd, times, most=4)
    pairs = scene.pairs(estimates)
    count = len(pairs) * len(scene.times)
    canvas = Canvas(ax, title, count, len(scene.times) if len(pairs) > 1 else 4, _size(count))
    for panel, (pair, time) in zip(
        canvas.axes, ((pair, time) for pair in pairs for time in scene.times), strict=True
    ):
        scene.draw(panel, pair, time)
        scene.frame(panel, pair, [time])
    scene.explain(canvas, rows=len(pairs))
    return canvas.finished()


def _size(count: int) -> tuple[float, float]:
    return (3.0, 2.9) if count > 1 else (4.6, 3.8)


class JointScene:
    """The two results' densities on one logarithmic scale, for all times and pairs."""

    def __init__(
        self, pde: xr.Dataset | None, sgd: xr.Dataset | None, times: ArrayLike | None, most: int
    ) -> None:
        self._pde, self._sgd = pde, sgd
        self._given = [result for result in (pde, sgd) if result is not None]
        if any("density" not in result for result in self._given):
            raise InputError("This result has no joint density: plot its marginals.")
        self.times = read.shared_times(self._given, times, most)
        first = self._given[0]
        peaks = [
            _plane(first, pair, time).max() for pair in self.pairs(None) for time in self.times
        ]
        top = max(*peaks, 1e-12)
        least = np.clip(min(peaks) / 50, top / 1e4, top / 300)
        self._norm = LogNorm(least, top)
        self._levels = 10 ** (np.arange(np.ceil(2 * np.log10(2 * least)), 2 * np.log10(top)) / 2)
        # In a histogram only an empty bin is white.
        shades = ["white", *_BLUES] if sgd is None else _BLUES
        self._fill = LinearSegmentedColormap.from_list("density", shades)

    def pairs(self, estimates: Pair | None) -> list[Pair]:
        numbers = self._given[0].estimate.values.tolist()
        if estimates is None:
            return list(combinations(numbers, 2))
        if np.shape(estimates) != (2,) or len({*estimates} & {*numbers}) != 2:
            raise refusal("estimates", estimates, f"give two different numbers of {numbers}")
        return [(int(estimates[0]), int(estimates[1]))]

    def draw(self, panel: Axes, pair: Pair, time: float) -> None:
        filled = self._given[-1]
        edges = [read.bin_edges(filled, f"x{i}") for i in pair]
        values = np.ma.masked_less_equal(_plane(filled, pair, time), 0)
        panel.pcolormesh(*edges, values, cmap=self._fill, norm=self._norm, rasterized=True)
        if self._pde is not None:
            # The contours are traced in the logarithm, which is nearly quadratic at a peak.
            height = np.log(np.maximum(_plane(self._pde, pair, time), self._levels[0] / 1e3))
            levels = [v for v in np.log(self._levels) if height.min() < v < height.max()]
            if levels and min(height.shape) > 1:
                centres = [self._pde[f"x{i}"].values for i in pair]
                panel.contour(
                    *centres, height, levels, colors=_CONTOUR, linewidths=0.7, linestyles="solid"
                )
        heading = f"$t$ = {time:g}" if time < np.inf else "steady state"
        panel.set(title=heading, xlabel=f"$x_{pair[0]}$", ylabel=f"$x_{pair[1]}$")

    def frame(self, panel: Axes, pair: Pair, times: ArrayLike) -> None:
        """Show where the mass is at those times."""
        for estimate, limits in zip(pair, ("xlim", "ylim"), strict=True):
            intervals = [
                read.occupied(read.bin_edges(result), density)
                for result in self._given
                for density in read.pooled(result.sel(time=times), "marginal")
                .sel(estimate=estimate)
                .transpose("time", "x")
                .values
            ]
            panel.set(**{limits: read.hull(intervals)})

    def explain(self, canvas: Canvas, rows: int = 1) -> None:
        scale = ScalarMappable(self._norm, self._fill)
        bar = canvas.ax.figure.colorbar(
            scale, ax=canvas.axes, label="density", aspect=20 * rows, pad=0.02
        )
        if self._pde is not None:
            bar.add_lines(self._levels, [_CONTOUR] * len(self._levels), [0.7] * len(self._levels))
        if len(self._given) == 2:
            entries: Legend = {
                "PDE": Line2D([], [], color=_CONTOUR, linewidth=1),
                "SGD": Patch(color=SHADE),
            }
            canvas.legend(entries, below=True)


def _plane(result: xr.Dataset, pair: Pair, time: float) -> Floats:
    """The pooled density of two estimates, with the second along the rows."""
    density = read.pooled(result.sel(time=time), "density")
    axes = [f"x{i}" for i in pair]
    for other in set(map(str, density.dims)) - set(axes):
        widths = xr.DataArray(np.diff(read.bin_edges(result, other)), dims=other)
        density = (density * widths).sum(other)
    return np.array(density.transpose(*axes[::-1]))
