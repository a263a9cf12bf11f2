"""One entry of Q against time: the theory's line and band, and the runs' dots and spread."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from scipy.special import ndtri

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot import _reading as read
from meanfield_pde.plot._colours import INK

Entry = tuple[int, int]

DOTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markerfacecolor": "white"}

_MARKERS = 20
_MOST_LINES = 100  # more runs are drawn as one image, or a PDF would take long to open
_QUANTILES = ((0.05, 0.95), (0.25, 0.75))
_DOUBTED: dict[str, Any] = {"facecolor": "none", "hatch": "////", "linewidth": 0}
_BROKEN: dict[str, Any] = {"linestyle": (0, (1, 1.2)), "linewidth": 1.3}
_BANDS = {
    "std": {r"$\pm 2$ s.d.": "0.85"},
    "quantiles": {"middle 50%": "0.7", "middle 90%": "0.85"},
}


class Track(NamedTuple):
    """What a result has of Q along its densest time axis."""

    Q: xr.DataArray  # with `run`, if it has runs
    name: str
    n: int | None
    std: xr.DataArray | None  # as `fluctuations` predicts it
    is_linear: xr.DataArray | None

    @classmethod
    def of(cls, result: xr.Dataset) -> "Track":
        Q, n = path(result), origin.dimension(result)
        if origin.has_runs(result):
            Q = Q if "run" in Q.dims else Q.expand_dims("run")  # one run, selected
            return cls(Q, origin.runs_name(result), n, None, None)
        suffix = "_path" if Q.name == "Q_path" else ""
        return cls(Q, "theory", n, result.get(f"Q_std{suffix}"), result.get(f"is_linear{suffix}"))

    @property
    def runs(self) -> int:
        return self.Q.sizes.get("run", 0)

    @property
    def has_band(self) -> bool:
        return self.std is not None or self.runs > 1

    def has(self, entry: Entry) -> bool:
        return entry[0] in self.Q.estimate and entry[1] in self.Q.source

    def values(self, entry: Entry) -> Floats:
        """([run,] time)"""
        return self.Q.sel(estimate=entry[0], source=entry[1]).transpose(..., "time").values

    def summary(self, entry: Entry, spread: str) -> tuple[Floats, list[Floats]]:
        """The centre, and the bands about it, from the widest in."""
        Q = self.values(entry)
        if not self.has_band:
            return Q.ravel(), []
        if self.std is not None:
            centre, std = Q, self.std.sel(estimate=entry[0], source=entry[1]).values
        elif spread == "std":
            centre, std = Q.mean(axis=0), Q.std(axis=0, ddof=1)
        else:
            return np.median(Q, axis=0), [np.quantile(Q, ends, axis=0) for ends in _QUANTILES]
        deviations = [(-2, 2)] if spread == "std" else ndtri(_QUANTILES)
        # Cut to where an overlap can be.
        return centre, [np.clip(centre + np.outer(ends, std), -1, 1) for ends in deviations]


class Tracks(NamedTuple):
    """Those of one problem."""

    theory: Track | None
    runs: Track | None

    @property
    def given(self) -> list[Track]:
        return [track for track in self if track is not None]


def path(result: xr.Dataset) -> xr.DataArray:
    """Q along the densest time axis that the result has."""
    read.shared_times([result], None, 1)
    if "Q_path" not in result or result.sizes["path_time"] < result.sizes["time"]:
        return result["Q"]
    return result["Q_path"].rename(path_time="time")


def draw(panel: Axes, tracks: Tracks, entry: Entry, colour: Any, spread: str) -> Line2D | None:
    """Returns the line for the legend, if the problem has that entry."""
    theory, runs = (track if track and track.has(entry) else None for track in tracks)
    line = _draw_theory(panel, theory, entry, colour, spread) if theory else None
    if runs is None:
        return line
    time = runs.Q.time.values
    if spread == "runs":
        opacity = float(np.clip(2 / np.sqrt(runs.runs), 0.03, 0.5))
        _draw_runs(panel, runs, entry, color=colour, linewidth=0.6, alpha=opacity, zorder=1.9)
        if line and runs.runs > _MOST_LINES:  # or it would be lost among them
            line.set_path_effects([withStroke(linewidth=3, foreground="white")])
        return line or Line2D([], [], color=colour)
    (centre, bands), at = runs.summary(entry, spread), marked(time)
    (dots,) = panel.plot(
        time, centre, color=colour, markevery=at, linewidth=0 if line else 1.0, **DOTS
    )
    for band, width in zip(bands, (0.8, 2.2), strict=False):
        if theory and theory.has_band:  # a second band could not be told from the first
            panel.vlines(time[at], *band[:, at], color=colour, linewidth=width, zorder=1.9)
        else:
            _shade(panel, time, band, colour)
    return line or dots


def _draw_theory(panel: Axes, theory: Track, entry: Entry, colour: Any, spread: str) -> Line2D:
    time, (centre, bands) = theory.Q.time.values, theory.summary(entry, _banded(theory, spread))
    trusted = np.ones(len(time), bool) if theory.is_linear is None else theory.is_linear.values
    solid, style = np.where(trusted, centre, np.nan), ".-" if len(time) == 1 else "-"
    (line,) = panel.plot(time, solid, style, color=colour, linewidth=1.3)
    for band in bands:
        _shade(panel, time, band, colour, trusted.tolist())
    if bands and not trusted.all():
        doubted = np.convolve(~trusted, [1, 1, 1])[1:-1] > 0  # up to the next point that is trusted
        low, high = bands[0]
        panel.fill_between(time, low, high, doubted.tolist(), ec=colour, alpha=0.4, **_DOUBTED)
        # The band may be thinner than the line, and hatching it alone would not show.
        marker = "x" if len(time) == 1 else ""
        panel.plot(time, np.where(doubted, centre, np.nan), color=colour, marker=marker, **_BROKEN)
    return line


def _shade(
    panel: Axes, time: Floats, band: Floats, colour: Any, where: list[bool] | None = None
) -> None:
    if len(time) > 1:
        panel.fill_between(time, band[0], band[1], where, color=colour, alpha=0.2, linewidth=0)
    elif where != [False]:
        panel.vlines(time, *band, color=colour, alpha=0.2, linewidth=8)


def _banded(theory: Track, spread: str) -> str:
    """Under every run of SGD, the theory is still a band."""
    return spread if spread != "runs" else "quantiles" if theory.runs else "std"


def _draw_runs(panel: Axes, runs: Track, entry: Entry, **style: Any) -> None:
    time, Q = runs.Q.time.values, runs.values(entry)
    if len(time) == 1:
        panel.plot(np.repeat(time, len(Q)), Q[:, 0], ".", **style)
    elif len(Q) <= _MOST_LINES:
        panel.plot(time, Q.T, **style)
    else:
        lines = list(np.stack(np.broadcast_arrays(time, Q), axis=-1))
        panel.add_collection(LineCollection(lines, rasterized=True, **style))
        panel.plot([], [], color=style["color"])  # so that a later call takes another colour
        panel.autoscale_view()


def draw_faintly(panel: Axes, tracks: Tracks, entry: Entry, colour: Any, spread: str) -> None:
    theory, runs = tracks
    style: dict[str, Any] = {"color": colour, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.8}
    if theory is not None:
        panel.plot(theory.Q.time, theory.summary(entry, _banded(theory, spread))[0], **style)
    if runs is None:
        return
    time = runs.Q.time.values
    if spread == "runs":
        opacity = min(0.2, 1 / np.sqrt(runs.runs))
        _draw_runs(panel, runs, entry, **style | {"linewidth": 0.4, "alpha": opacity})
    else:
        style |= {"linestyle": "-" if theory is None else "none", "marker": ".", "markersize": 2}
        panel.plot(time, runs.summary(entry, spread)[0], markevery=marked(time), **style)


def marked(time: Floats) -> list[int]:
    """All of a few times, or some that are evenly spread: a path's own need not be."""
    if len(time) < 2 * _MARKERS:
        return list(range(len(time)))
    even = np.linspace(time[0], time[-1], _MARKERS + 1)
    return sorted(set(np.interp(even, time, np.arange(len(time))).round().astype(int).tolist()))


def styles(points: Collection[Tracks], spread: str) -> dict[str, Any]:
    """What the legend says of each kind of line, dot and band."""
    theories = [point.theory for point in points if point.theory]
    entries: dict[str, Any] = {}
    if any(point.runs or point.given[0].has_band for point in points):
        for name in dict.fromkeys(theory.name for theory in theories):
            entries |= _theory_styles([t for t in theories if t.name == name], spread)
    if with_runs := [point for point in points if point.runs]:
        entries |= _run_styles(with_runs, spread)
    return entries


def _theory_styles(theories: list[Track], spread: str) -> dict[str, Any]:
    spread, name = _banded(theories[0], spread), theories[0].name
    if theories[0].runs:
        name = origin.counted(name, _statistic(spread), _shared([t.runs for t in theories]))
    entries: dict[str, Any] = {name: Line2D([], [], color=INK, linewidth=1.3)}
    if banded := [theory for theory in theories if theory.has_band]:
        at = _at(_shared([theory.n for theory in banded]))
        entries |= {f"predicted {band}{at}": Patch(color=c) for band, c in _BANDS[spread].items()}
    if any(t.is_linear is not None and not t.is_linear.all() for t in banded):
        mark = Patch(ec="0.7", **_DOUBTED), Line2D([], [], color=INK, **_BROKEN)
        entries["not to be trusted:\nthe linear theory fails"] = mark
    return entries


def _run_styles(points: list[Tracks], spread: str) -> dict[str, Any]:
    runs = [point.runs for point in points if point.runs]
    name, count = _shared([r.name for r in runs]) or "", _shared([r.runs for r in runs])
    over_bands = [(t, r) for t, r in points if t and r and t.has_band]
    if any(theory.n != own.n for theory, own in over_bands):
        name += _at(_shared([r.n for r in runs]))
    dots = Line2D([], [], color=INK, linewidth=0, **DOTS)
    if spread == "runs":
        name = name if count == 1 else origin.counted(name, "", count)
        return {name or "runs": Line2D([], [], color="0.5", linewidth=0.6)}
    if count == 1:
        return {name or "runs": dots}
    entries: dict[str, Any] = {origin.counted(name, _statistic(spread), count): dots}
    if len(over_bands) < len(points):
        entries |= {band: Patch(color=shade) for band, shade in _BANDS[spread].items()}
    for band, width in (
        zip(reversed(_BANDS[spread]), (0.8, 2.2), strict=False) if over_bands else ()
    ):
        bar = Line2D([], [], color=INK, linewidth=0, marker="|", markersize=10, mew=width)
        entries[f"{band} of those runs"] = bar
    return entries


def _statistic(spread: str) -> str:
    return "mean" if spread == "std" else "median"


def _at(n: int | None) -> str:
    return "" if n is None else f" at $n$ = {n}"


def _shared(values: list[Any]) -> Any:
    """The value that all have, or None."""
    return values[0] if len({*values}) == 1 else None
