"""Figures and panels. Styles are set on each artist, so matplotlib's own stay as they are."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from meanfield_pde.errors import InputError
from meanfield_pde.plot._colours import colours, colours_in
from meanfield_pde.plot._legend import BELOW, BESIDE, INSIDE, LegendEntries, add_legend
from meanfield_pde.plot._notebook import show_once
from meanfield_pde.plot._text import literal

AxesLike = Axes | Sequence[Any] | NDArray[Any] | None
Limits = tuple[float, float]

_LONGEST_BESIDE = 36  # characters; a longer label would leave the panel little width
_ROW_INCHES = 0.17


class Canvas:
    """`count` panels: the user's, or new ones of `size` inches in rows of up to `columns`.

    Each run of `group` panels stays in one row.
    """

    def __init__(
        self,
        ax: AxesLike,
        title: str | None,
        count: int = 1,
        columns: int = 1,
        size: tuple[float, float] = (5.2, 3.5),
        group: int = 1,
    ) -> None:
        self._own, self._title = ax is None, title
        if ax is None:
            rows = -(-count // columns)
            columns = group * -(-count // (group * rows))
            margin = 0.8 if count > 1 else 0
            figure = plt.figure(
                figsize=(size[0] * columns + margin, size[1] * rows + margin / 2),
                layout="constrained",
            )
            self.axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
            for panel in self.axes:
                panel.spines[["top", "right"]].set_visible(False)
        else:
            self.axes = given_axes(ax)
            if len(self.axes) != count or not all(isinstance(a, Axes) for a in self.axes):
                raise InputError(
                    f"ax holds {len(self.axes)} object(s), and this plot has {count} panel(s): "
                    f"give {count} matplotlib Axes, or none."
                )
        self.ax = self.axes[0]
        self.figure = self.ax.figure.figure  # the root, if it is in a subfigure
        self.used_colours = colours_in(self.axes)

    def finished(self) -> Figure:
        """The figure, with the title over it, or over the first of the user's panels."""
        if self._title is not None:
            literal((self.figure.suptitle if self._own else self.ax.set_title)(self._title))
        show_once(self.figure)
        return self.figure

    def colours(self, count: int, *, ordered: bool = False) -> list[Any]:
        """Colours that no earlier call has used on these panels."""
        return colours(count, self.used_colours, ordered=ordered)

    def two_colours(self, label: str) -> list[Any]:
        """For two kinds of curve. Where calls share the axes, a colour stands for the call."""
        return self.colours(1) * 2 if label or self.used_colours else self.colours(2)

    def legend(
        self,
        curves: LegendEntries | None = None,
        styles: LegendEntries | None = None,
        title: str | None = None,
        *,
        below: bool = False,
    ) -> None:
        """Beside or below our own panels, where it hides nothing, or inside the user's first."""
        curves = {name: handle for name, handle in (curves or {}).items() if name}
        if curves or styles:
            if self._own and any(len(name) > _LONGEST_BESIDE for name in curves):
                below = True
                self.figure.set_figheight(self.figure.get_figheight() + _ROW_INCHES * len(curves))
            outside = BESIDE if len(self.axes) == 1 and not below else BELOW
            add_legend(self.ax, outside if self._own else INSIDE, curves, styles or {}, title or "")


def widen_view(panel: Axes, x: Limits, y: Limits) -> None:
    """Show these intervals, and what an earlier call showed here or on a shared axis."""
    if not panel.get_autoscalex_on():
        x = hull([x, panel.get_xlim()])
    if not panel.get_autoscaley_on():
        y = hull([y, panel.get_ylim()])
    panel.set(xlim=x, ylim=y)


def hull(intervals: Sequence[Limits]) -> Limits:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def given_axes(ax: AxesLike) -> list[Any]:
    """The user's panels, row by row."""
    return [] if ax is None else list(np.ravel(np.array(ax, object)))
