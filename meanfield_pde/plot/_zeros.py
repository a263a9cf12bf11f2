"""The point mass at x = 0 of a cumulative penalty. It has a probability, and no density."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.transforms import ScaledTranslation, Transform, blended_transform_factory

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot._style import ink, paper

_CERTAIN = 0.85  # the height of a stem for the probability 1, as a share of its panel's
_STRIP_INCHES, _GAP_INCHES = 0.5, 0.1
_LINE_POINTS, _CAPTION = 10.5, "zero-mass"


def draw_stem(
    panel: Axes, span: tuple[float, float], place: Transform, colour: Any, is_of_runs: bool
) -> None:
    """Draw a stem at x = 0 between two heights. It ends in a dot, or for runs in a ring."""
    stem = LineCollection([[(0, span[0]), (0, span[1])]], colors=colour, linewidths=1.3)
    stem.set(transform=place, zorder=4 - span[1] / 1e3)  # a short one stands before a long one
    panel.add_collection(stem, autolim=False)
    limits = panel.dataLim.frozen()
    head = {"s": 48, "facecolor": "none", "linewidth": 1} if is_of_runs else {"s": 14}
    panel.scatter([0], [span[1]], color=colour, transform=place, zorder=5, clip_on=False, **head)
    panel.dataLim.set(limits)  # a probability must not widen the density's scale


def draw_stems(panel: Axes, masses: Floats, colours: Sequence[Any], is_of_runs: bool) -> None:
    """Draw a stem for each probability, on a scale from 0 to 1 over the panel's height."""
    for mass, colour in zip(masses, colours, strict=True):
        draw_stem(panel, (0, _CERTAIN * mass), panel.get_xaxis_transform(), colour, is_of_runs)


def caption(panel: Axes, texts: Sequence[str], colours: Sequence[Any]) -> None:
    """Write the stems' probabilities in the top left corner, under those of an earlier call."""
    first = sum(text.get_gid() == _CAPTION for text in panel.texts)
    veil = {"facecolor": paper(), "alpha": 0.7, "linewidth": 0, "pad": 0.5}
    style: dict[str, Any] = {"size": "small", "va": "top", "bbox": veil, "gid": _CAPTION}
    for line, (text, colour) in enumerate(zip(texts, colours, strict=True), first):
        where = (0, 1), (5, -3 - _LINE_POINTS * line), "axes fraction", "offset points"
        panel.annotate(text, *where, color=colour, **style).set_in_layout(False)


def in_words(first: float, runs: float | None = None, digits: int = 3) -> str:
    """Return a probability. Beside the theory's, that of the runs stands in brackets."""
    text, *other = (f"{p:.{digits}f}" if p else "0" for p in (first, runs) if p is not None)
    return text + "".join(f" (runs {each})" for each in other)


def strip_above(panel: Axes, label: str) -> Axes:
    """Return a low panel for a probability, above one whose other axis is not x."""
    # With a height in inches, the figure's layout knows how much room to leave.
    corner: Any = panel.transAxes
    above = panel.figure.dpi_scale_trans + ScaledTranslation(0, 1, corner)
    place = blended_transform_factory(panel.transAxes, above)
    strip = panel.inset_axes((0, _GAP_INCHES, 1, _STRIP_INCHES), transform=place, sharex=panel)
    strip.spines[["top", "right"]].set_visible(False)
    strip.tick_params(axis="x", which="both", labelbottom=False)
    strip.set(ylim=(-0.08, 1.08), yticks=np.array([0, 1]))
    strip.set_ylabel(label, size="small", color=ink())
    return strip
