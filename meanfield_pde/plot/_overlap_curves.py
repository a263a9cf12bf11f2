"""One entry of Q against time: the theory's line and band, the runs' dots, and their legend."""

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
from meanfield_pde.analysis.recovery.ranking import has_free_norm
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._results import Compared
from meanfield_pde.plot._selection import shared_times
from meanfield_pde.plot._style import (
    DOTTED,
    HATCHED,
    UNTRUSTED,
    hollow_dots,
    ink,
    marker_indices,
    paper,
    styled,
    with_neighbours,
)

OverlapIndex = tuple[int, int]  # the estimate and the source, counted from 1

_QUANTILES = ((0.05, 0.95), (0.25, 0.75))

_MOST_LINES = 100  # more runs are drawn as one image, or a PDF would take long to open

_BARS = 0.8, 2.2  # the widths of the bars for the bands, from the widest band in
_BANDS = {
    "std": {r"$\pm 2$ s.d.": "0.85"},
    "quantiles": {"middle 50%": "0.7", "middle 90%": "0.85"},
}


class Track(NamedTuple):
    """What a result has of Q along its densest time axis."""

    Q: xr.DataArray  # with `run`, if it has runs
    name: str
    n: int | None
    bound: float  # the largest |Q| that can be
    std: xr.DataArray | None  # as `fluctuations` predicts it
    is_linear: xr.DataArray | None

    @classmethod
    def of(cls, result: xr.Dataset) -> "Track":
        Q, n = overlap_path(result), origin.dimension(result)
        bound = np.inf if has_free_norm(result) else 1.0
        if origin.has_runs(result):
            Q = Q if "run" in Q.dims else Q.expand_dims("run")  # one run, selected
            return cls(Q, origin.runs_name(result), n, bound, None, None)
        suffix = "_path" if Q.name == "Q_path" else ""
        std, is_linear = result.get(f"Q_std{suffix}"), result.get(f"is_linear{suffix}")
        return cls(Q, "theory", n, bound, std, is_linear)

    @property
    def runs(self) -> int:
        return self.Q.sizes.get("run", 0)

    @property
    def has_band(self) -> bool:
        return self.std is not None or self.runs > 1

    def has(self, entry: OverlapIndex) -> bool:
        return entry[0] in self.Q.estimate and entry[1] in self.Q.source

    def values(self, entry: OverlapIndex) -> Floats:
        """Return one entry of Q, with the axes ([run,] time)."""
        return self.Q.sel(estimate=entry[0], source=entry[1]).transpose(..., "time").values

    def summary(self, entry: OverlapIndex, spread: str) -> tuple[Floats, list[Floats]]:
        """Return an entry's centre, and the bands about it, from the widest in."""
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
        bands = [centre + np.outer(ends, std) for ends in deviations]
        return centre, [band.clip(-self.bound, self.bound) for band in bands]


Tracks = Compared[Track]


def overlap_path(result: xr.Dataset) -> xr.DataArray:
    """Return Q along the densest time axis that the result has."""
    shared_times([result], None, 1)
    if "Q_path" not in result or result.sizes["path_time"] < result.sizes["time"]:
        return result["Q"]
    return result["Q_path"].rename(path_time="time")


def _theory_spread(theory: Track, spread: str) -> str:
    """Return the kind of the theory's band, which it has even where SGD is drawn run by run."""
    return spread if spread != "runs" else "quantiles" if theory.runs else "std"


def draw_entry(
    panel: Axes, tracks: Tracks, entry: OverlapIndex, colour: Any, spread: str
) -> Line2D | None:
    """Draw one entry of Q, and return its line for the legend, if the problem has that entry."""
    theory, runs = (track if track and track.has(entry) else None for track in tracks)
    line = _draw_theory(panel, theory, entry, colour, spread) if theory else None
    if runs is None:
        return line
    time = runs.Q.time.values
    if spread == "runs":
        opacity = float(np.clip(2 / np.sqrt(runs.runs), 0.03, 0.5))
        _draw_runs(panel, runs, entry, color=colour, linewidth=0.6, alpha=opacity, zorder=1.9)
        if line and runs.runs > _MOST_LINES:  # or it would be lost among them
            line.set_path_effects([withStroke(linewidth=3, foreground=paper())])
        return line or Line2D([], [], color=colour)
    (centre, bands), at = runs.summary(entry, spread), marker_indices(time)
    (dots,) = panel.plot(
        time, centre, color=colour, markevery=at, linewidth=0 if line else 1.0, **hollow_dots()
    )
    for band, width in zip(bands, _BARS, strict=False):
        if theory and theory.has_band:  # a second band could not be told from the first
            panel.vlines(time[at], *band[:, at], color=colour, linewidth=width, zorder=1.9)
        else:
            _shade(panel, time, band, colour)
    return line or dots


def _draw_theory(
    panel: Axes, theory: Track, entry: OverlapIndex, colour: Any, spread: str
) -> Line2D:
    time = theory.Q.time.values
    centre, bands = theory.summary(entry, _theory_spread(theory, spread))
    trusted = np.ones(len(time), bool) if theory.is_linear is None else theory.is_linear.values
    solid, style = np.where(trusted, centre, np.nan), ".-" if len(time) == 1 else "-"
    (line,) = panel.plot(time, solid, style, color=colour, linewidth=1.3)
    for band in bands:
        _shade(panel, time, band, colour, trusted.tolist())
    if bands and not trusted.all():
        untrusted = with_neighbours(~trusted)
        (low, high), limits = bands[0], panel.dataLim.frozen()
        panel.fill_between(time, low, high, untrusted.tolist(), ec=colour, alpha=0.4, **HATCHED)
        panel.dataLim.set(limits)  # a band that means nothing should not squeeze the curves
        # The band may be thinner than the line, and hatching it alone would not show.
        marker = "x" if len(time) == 1 else ""
        panel.plot(time, np.where(untrusted, centre, np.nan), color=colour, marker=marker, **DOTTED)
    return line


def _shade(
    panel: Axes, time: Floats, band: Floats, colour: Any, where: list[bool] | None = None
) -> None:
    if len(time) > 1:
        panel.fill_between(time, band[0], band[1], where, color=colour, alpha=0.2, linewidth=0)
    elif where != [False]:
        panel.vlines(time, *band, color=colour, alpha=0.2, linewidth=8)


def _draw_runs(panel: Axes, runs: Track, entry: OverlapIndex, **style: Any) -> None:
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


def draw_faintly(
    panel: Axes, tracks: Tracks, entry: OverlapIndex, colour: Any, spread: str
) -> None:
    theory, runs = tracks
    style: dict[str, Any] = {"color": colour, "linewidth": 0.6, "alpha": 0.5, "zorder": 1.8}
    if theory is not None:
        panel.plot(theory.Q.time, theory.summary(entry, _theory_spread(theory, spread))[0], **style)
    if runs is None:
        return
    time = runs.Q.time.values
    if spread == "runs":
        opacity = min(0.2, 1 / np.sqrt(runs.runs))
        _draw_runs(panel, runs, entry, **style | {"linewidth": 0.4, "alpha": opacity})
    else:
        style |= {"linestyle": "-" if theory is None else "none", "marker": ".", "markersize": 2}
        panel.plot(time, runs.summary(entry, spread)[0], markevery=marker_indices(time), **style)


def overlap_styles(points: Collection[Tracks], spread: str) -> dict[str, Any]:
    """Return what the legend says of each kind of line, dot and band."""
    theories = [point.theory for point in points if point.theory]
    entries: dict[str, Any] = {}
    if any(point.runs or point.given[0].has_band for point in points):
        for name in dict.fromkeys(theory.name for theory in theories):
            entries |= _theory_styles([t for t in theories if t.name == name], spread)
    if with_runs := [point for point in points if point.runs]:
        entries |= _run_styles(with_runs, spread)
    return entries


def _theory_styles(theories: list[Track], spread: str) -> dict[str, Any]:
    spread, name = _theory_spread(theories[0], spread), theories[0].name
    if theories[0].runs:
        name = origin.with_run_count(name, _statistic(spread), _common([t.runs for t in theories]))
    entries: dict[str, Any] = {name: Line2D([], [], color=ink(), linewidth=1.3)}
    if banded := [theory for theory in theories if theory.has_band]:
        at = _at(_common([theory.n for theory in banded]))
        entries |= {f"predicted {band}{at}": patch for band, patch in _band_patches(spread).items()}
    if any(t.is_linear is not None and not t.is_linear.all() for t in banded):
        # One artist, since a later call on these axes would find only the first of two.
        if any(theory.Q.sizes["time"] > 1 for theory in banded):
            entries[UNTRUSTED] = Patch(ec=styled("0.5"), **HATCHED | DOTTED)
        else:
            entries[UNTRUSTED] = Line2D([], [], color=ink(), marker="x", linestyle="none")
    return entries


def _run_styles(points: list[Tracks], spread: str) -> dict[str, Any]:
    runs = [point.runs for point in points if point.runs]
    name, count = _common([r.name for r in runs]) or "", _common([r.runs for r in runs])
    over_bands = [(t, r) for t, r in points if t and r and t.has_band]
    if any(theory.n != track.n for theory, track in over_bands):
        name += _at(_common([r.n for r in runs]))
    dots = Line2D([], [], color=ink(), linewidth=0, **hollow_dots())
    if spread == "runs":
        name = name if count == 1 else origin.with_run_count(name, "", count)
        return {name or "runs": Line2D([], [], color=styled("0.5"), linewidth=0.6)}
    if count == 1:
        return {name or "runs": dots}
    entries: dict[str, Any] = {origin.with_run_count(name, _statistic(spread), count): dots}
    if len(over_bands) < len(points):
        entries |= _band_patches(spread)
    for band, width in zip(reversed(_BANDS[spread]), _BARS if over_bands else (), strict=False):
        bar = Line2D([], [], color=ink(), linewidth=0, marker="|", markersize=10, mew=width)
        entries[f"{band} of those runs"] = bar
    return entries


def _band_patches(spread: str) -> dict[str, Patch]:
    return {band: Patch(color=styled(grey)) for band, grey in _BANDS[spread].items()}


def _statistic(spread: str) -> str:
    return "mean" if spread == "std" else "median"


def _at(n: int | None) -> str:
    return "" if n is None else f" at $n$ = {n}"


def _common(values: list[Any]) -> Any:
    """Return the value that all have, or None."""
    return values[0] if len({*values}) == 1 else None
