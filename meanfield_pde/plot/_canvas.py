"""Figures, panels and text. Styles are set on each artist, so matplotlib's own stay as they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import NDArray

from meanfield_pde.errors import InputError

Panels = Axes | Sequence[Any] | NDArray[Any] | None
Legend = Mapping[str, Artist | tuple[Artist, ...]]

# Okabe and Ito's colours, which stay apart under colour blindness, without their pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
INK = "#222222"
SHADE = "#A9CCE8"

_SYMBOLS = {
    "tau": "τ",
    "regularizer.strength": "λ",
    "regularizer.scale": "δ",
    "critical_tau": "critical τ",
}


class Canvas:
    """`count` panels: the user's, or new ones in rows of `columns`."""

    def __init__(
        self,
        ax: Panels,
        title: str | None,
        count: int = 1,
        columns: int = 1,
        size: tuple[float, float] = (5.2, 3.5),
    ) -> None:
        self._own, self._title = ax is None, title
        if ax is None:
            rows = -(-count // columns)
            columns = -(-count // rows)
            margin = 0.8 if count > 1 else 0
            figure = plt.figure(
                figsize=(size[0] * columns + margin, size[1] * rows + margin / 2),
                layout="constrained",
            )
            self.axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
            for panel in self.axes:
                panel.spines[["top", "right"]].set_visible(False)
        else:
            self.axes = list(np.ravel(np.array(ax, object)))
            if len(self.axes) != count or not all(isinstance(a, Axes) for a in self.axes):
                raise InputError(
                    f"ax holds {len(self.axes)} object(s), and this plot has {count} panel(s): "
                    f"give {count} matplotlib Axes, or none."
                )
        self.ax = self.axes[0]
        self.figure = self.ax.figure.figure  # the root, if it is in a subfigure

    def finished(self) -> Figure:
        """The figure, with the title over it, or over the first of the user's panels."""
        if self._title is not None:
            literal((self.figure.suptitle if self._own else self.ax.set_title)(self._title))
        return self.figure

    def legend(
        self, entries: Legend, title: str | None = None, *, math: bool = False, below: bool = False
    ) -> None:
        """Beside or below our own panels, where it hides nothing, or inside the user's first."""
        if not entries:
            return
        # matplotlib drops labels that begin with "_", so they are put in afterwards.
        handles: list[Any] = list(entries.values())
        blanks = [" "] * len(entries)
        style: dict[str, Any] = {"frameon": not self._own, "fontsize": "small", "title": title}
        if not self._own:
            legend = self.ax.legend(handles, blanks, **style)
        elif len(self.axes) == 1 and not below:
            legend = self.ax.legend(
                handles, blanks, loc="upper left", bbox_to_anchor=(1.01, 1), **style
            )
        else:
            columns = min(len(entries), int(self.figure.get_figwidth() / 1.6))
            style |= {"loc": "outside lower center", "ncols": columns}
            legend = self.figure.legend(handles, blanks, **style)
        literal(legend.get_title()).set_fontsize("small")
        for text, label in zip(legend.get_texts(), entries, strict=True):
            (text if math else literal(text)).set_text(label)


def literal(text: Text) -> Text:
    """Show `$` and `_` as they are."""
    text.set(parse_math=False, usetex=False)
    return text


def symbol(key: str) -> str:
    return _SYMBOLS.get(key, key)


def entry_name(estimate: int, source: int) -> str:
    comma = "," if max(estimate, source) > 9 else ""
    return f"$Q_{{{estimate}{comma}{source}}}$"


def colours(count: int, *, ordered: bool = False) -> list[Any]:
    """Distinct colours; a ramp if they stand for numbers, or if there are too many."""
    if count <= len(COLOURS) and not ordered:
        return list(COLOURS[:count])
    return list(plt.colormaps["viridis"](np.linspace(0, 0.88, count)))


def spans_decades(values: NDArray[Any]) -> bool:
    """Whether the values are spaced more evenly on a logarithmic axis than on a linear one."""
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.max() / logarithmic.sum() < linear.max() / linear.sum())
