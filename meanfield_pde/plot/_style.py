"""The ink and the paper of matplotlib's style, and every other colour in terms of them.

The plots name their colours as for black ink on white paper. Any colour is a mixture of a pure
hue, white and black, and `styled` puts the style's paper and ink in place of the last two.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap, to_hex, to_rgba, to_rgba_array

from meanfield_pde._support.arrays import Floats

_LUMA = np.array([0.299, 0.587, 0.114])  # the brightness of red, green and blue (BT.601)
_LEAST_CONTRAST = 0.3  # in brightness, for the text's colour to serve as ink


def ink() -> str:
    return styled("#222222")


def paper() -> str:
    return styled("white")


def styled(colour: Any) -> str:
    """Return the colour that looks in this style as `colour` does on white."""
    return to_hex(tuple(_restyled(colour)[0]))


def styled_map(name: str) -> Colormap:
    """Return a colour map in which white stands for nothing, with the paper in its place."""
    original = colormaps[name]
    return ListedColormap(_restyled(original(np.arange(original.N))), name)


@contextmanager
def style_of(panel: Axes) -> Iterator[None]:
    """Take the colours from the user's panel, which may have been made under another style."""
    with rc_context():
        rcParams["figure.facecolor"] = panel.figure.figure.get_facecolor()
        rcParams["axes.facecolor"] = panel.get_facecolor()
        labels = panel.xaxis.label.get_color()  # for a colour bar beside it
        rcParams["axes.labelcolor"] = rcParams["axes.edgecolor"] = rcParams["ytick.color"] = labels
        rcParams["text.color"] = panel.title.get_color()
        rcParams["text.color"] = styled("black")  # the same, unless it is lost on this panel
        yield


def _restyled(colours: Any) -> Floats:
    rgb, (dark, light) = to_rgba_array(colours)[:, :3], _ink_and_paper()
    white, black = rgb.min(axis=1, keepdims=True), 1 - rgb.max(axis=1, keepdims=True)
    return np.array((rgb - white + white * light + black * dark).round(12))


def _ink_and_paper() -> tuple[Floats, Floats]:
    text = np.array(to_rgba(rcParams["text.color"])[:3])
    background = _opposite(text)  # what a transparent figure is meant to lie on
    for layer in rcParams["figure.facecolor"], rcParams["axes.facecolor"]:
        *rgb, opacity = to_rgba(layer)
        background = opacity * np.array(rgb) + (1 - opacity) * background
    is_legible = abs((text - background) @ _LUMA) >= _LEAST_CONTRAST
    return text if is_legible else _opposite(background), background


def _opposite(rgb: Floats) -> Floats:
    """Return black for a bright colour, and white for a dark one."""
    return np.full(3, float(rgb @ _LUMA < 0.5))
