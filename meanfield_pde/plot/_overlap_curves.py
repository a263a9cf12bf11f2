"""One entry of Q against time: the theory's line and band, and the runs' dots and spread."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._markers import (
    DOTTED,
    HATCHED,
    hollow_dots,
    marker_indices,
    with_neighbours,
)
from meanfield_pde.plot._overlap_tracks import OverlapIndex, Track, Tracks, theory_spread
from meanfield_pde.plot._style import paper

_MOST_LINES = 100  # more runs are drawn as one image, or a PDF would take long to open


def draw_entry(
    panel: Axes, tracks: Tracks, entry: OverlapIndex, colour: Any, spread: str
) -> Line2D | None:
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
            line.set_path_effects([withStroke(linewidth=3, foreground=paper())])
        return line or Line2D([], [], color=colour)
    (centre, bands), at = runs.summary(entry, spread), marker_indices(time)
    (dots,) = panel.plot(
        time, centre, color=colour, markevery=at, linewidth=0 if line else 1.0, **hollow_dots()
    )
    for band, width in zip(bands, (0.8, 2.2), strict=False):
        if theory and theory.has_band:  # a second band could not be told from the first
            panel.vlines(time[at], *band[:, at], color=colour, linewidth=width, zorder=1.9)
        else:
            _shade(panel, time, band, colour)
    return line or dots


def _draw_theory(
    panel: Axes, theory: Track, entry: OverlapIndex, colour: Any, spread: str
) -> Line2D:
    time, (centre, bands) = (
        theory.Q.time.values,
        theory.summary(entry, theory_spread(theory, spread)),
    )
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
        panel.plot(theory.Q.time, theory.summary(entry, theory_spread(theory, spread))[0], **style)
    if runs is None:
        return
    time = runs.Q.time.values
    if spread == "runs":
        opacity = min(0.2, 1 / np.sqrt(runs.runs))
        _draw_runs(panel, runs, entry, **style | {"linewidth": 0.4, "alpha": opacity})
    else:
        style |= {"linestyle": "-" if theory is None else "none", "marker": ".", "markersize": 2}
        panel.plot(time, runs.summary(entry, spread)[0], markevery=marker_indices(time), **style)
