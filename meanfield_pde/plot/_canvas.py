"""Figures with their panels and legends, and what every plot does before it draws.

Styles are set on each artist, so matplotlib's settings stay as they are.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, wraps
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import NDArray

from meanfield_pde._support.callers import Arguments, Result, public
from meanfield_pde.errors import InputError
from meanfield_pde.plot._style import colours, colours_in, style_of
from meanfield_pde.plot._text import literal, text_properties, typeset
from meanfield_pde.storage.layout import in_memory
from meanfield_pde.storage.migration import migrated
from meanfield_pde.storage.swept import open_keys

AxesLike = Axes | Sequence[Any] | NDArray[Any] | None
Limits = tuple[float, float]

_LONGEST_BESIDE = 36  # characters; a longer label would leave the panel little width
_ROW_INCHES = 0.17

# A whole sweep's densities may not fit in memory, and the plots read them a point at a time.
_LEFT_LAZY = "density", "pair_density", "marginal", "fine_marginal", "law_faces", "law_masses"

LegendEntries = Mapping[str, Artist]  # markup -> what it stands for

_MOST_ENTRIES = 12
_HANDLE_INCHES, _CHARACTER_INCHES = 0.55, 0.062
_STYLE = "legend-style"
# A legend's gid records its place, for the call that adds to it.
_BESIDE, _BELOW, _INSIDE = "legend-beside", "legend-below", "legend-inside"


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
        self._is_new, self._title = ax is None, title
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
        """Return the figure, with the title over it, or over the first of the user's panels."""
        if self._title is not None:
            literal((self.figure.suptitle if self._is_new else self.ax.set_title)(self._title))
        _show_once(self.figure)
        return self.figure

    def colours(self, count: int, *, ordered: bool = False) -> list[Any]:
        """Return colours that no earlier call has used on these panels."""
        return colours(count, self.used_colours, ordered=ordered)

    def two_colours(self, label: str) -> list[Any]:
        """Return colours for two kinds of curve. On shared axes one colour stands for the call."""
        return self.colours(1) * 2 if label or self.used_colours else self.colours(2)

    def legend(
        self,
        curves: LegendEntries | None = None,
        styles: LegendEntries | None = None,
        title: str | None = None,
        *,
        below: bool = False,
        thin: bool = False,
    ) -> None:
        """Put a legend beside or below a new figure's panels, or inside the user's first.

        With `thin`, only every few of many `curves` are listed, as suits a ramp of colours.
        """
        curves = {name: handle for name, handle in (curves or {}).items() if name}
        if thin and curves:
            curves = dict(list(curves.items())[:: -(-len(curves) // _MOST_ENTRIES)])
        if curves or styles:
            if self._is_new and any(len(name) > _LONGEST_BESIDE for name in curves):
                below = True
                self.figure.set_figheight(self.figure.get_figheight() + _ROW_INCHES * len(curves))
            outside = _BESIDE if len(self.axes) == 1 and not below else _BELOW
            place = outside if self._is_new else _INSIDE
            _add_legend(self.ax, place, curves, styles or {}, title or "")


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
    """Return the user's panels, row by row."""
    return [] if ax is None else list(np.ravel(np.array(ax, object)))


def public_plot(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make `draw` a public call that takes results backed by dask, in the style of its `ax`."""

    @public
    @wraps(draw)
    def prepared(*arguments: Any, **keywords: Any) -> Result:
        panels = [panel for panel in given_axes(keywords.get("ax")) if isinstance(panel, Axes)]
        keywords = {name: _computed(value) for name, value in keywords.items()}
        with style_of(panels[0]) if panels else nullcontext():
            return draw(*map(_computed, arguments), **keywords)

    return prepared


def _computed(given: Any) -> Any:
    """Return a copy that dask has computed. The user's result stays lazy."""
    given = migrated(given) if isinstance(given, xr.Dataset) else given
    if isinstance(given, xr.Dataset) and open_keys(given):
        small = in_memory(given.drop_vars(_LEFT_LAZY, errors="ignore"))
        return small.assign({name: given[name].variable for name in _LEFT_LAZY if name in given})
    if isinstance(given, xr.Dataset):
        return in_memory(given)
    if isinstance(given, xr.DataArray):
        return given.compute()
    if isinstance(given, Mapping):
        return {label: _computed(result) for label, result in given.items()}
    return given


def _show_once(figure: Figure) -> None:
    """Keep a notebook from showing the figure twice.

    Jupyter shows a cell's last value, and then every figure that pyplot still holds. So a figure
    leaves pyplot when Jupyter asks to show it.
    """
    if plt.get_backend().endswith("inline"):
        # On the instance, since the figure may be the user's. A partial can be pickled with it.
        vars(figure)["_repr_mimebundle_"] = partial(_release, figure)


def _release(figure: Figure, **_: Any) -> None:
    """Close the figure and offer no picture, which leaves the format to the notebook."""
    plt.close(figure)


def _add_legend(
    panel: Axes, place: str, curves: LegendEntries, styles: LegendEntries, title: str
) -> None:
    """Add the entries to the panel's legend, which is put in `place` if there is none yet.

    Each of the `curves` gets an entry, with a number if its name is taken. The `styles` explain
    a kind of line or mark, and are listed once, at the end.
    """
    figure = panel.figure.figure
    below = [legend for legend in figure.legends if legend.get_gid() == _BELOW]
    rows: list[tuple[Any, dict[str, Any]]] = []  # each handle, with its text's properties
    heading = typeset(title)
    if earlier := panel.get_legend() or next(iter(below), None):
        place = earlier.get_gid() or _INSIDE
        texts = [text_properties(text) | {"gid": text.get_gid()} for text in earlier.get_texts()]
        rows = list(zip(filter(None, earlier.legend_handles), texts, strict=True))
        if title and earlier.get_title().get_text() != heading["text"]:
            curves = {f"{title}: {name}": handle for name, handle in curves.items()}
        heading = text_properties(earlier.get_title())
        earlier.remove()

    def is_new(name: str) -> bool:
        return typeset(name)["text"] not in [text["text"] for _, text in rows]

    for name, handle in curves.items():
        numbered = (f"{name} ({number})" if number > 1 else name for number in itertools.count(1))
        rows.append((handle, text := typeset(unique := next(filter(is_new, numbered)))))
        handle.set_label(text["text"] if text["usetex"] else unique)  # for the user's ax.legend()
    for name in filter(is_new, styles):
        rows.append((styles[name], typeset(name) | {"gid": f"{_STYLE}-{len(rows)}"}))
    rows.sort(key=lambda row: str(row[1].get("gid")).startswith(_STYLE))

    # matplotlib drops labels that begin with "_", so they are put in afterwards.
    handles, lengths = [handle for handle, _ in rows], [len(text["text"]) for _, text in rows]
    legend = _blank_legend(panel, place, handles, lengths, bool(heading["text"]))
    legend.set_gid(place)
    for blank, (_, text) in zip(legend.get_texts(), rows, strict=True):
        blank.set(**text)
    legend.get_title().set(**heading, fontsize="small")


def _blank_legend(
    panel: Axes, place: str, handles: list[Any], lengths: list[int], titled: bool
) -> Legend:
    blanks, figure = [" "] * len(handles), panel.figure.figure
    style: dict[str, Any] = {"fontsize": "small", "title": " " if titled else None}
    if place == _BESIDE:
        style |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    elif place == _BELOW:
        columns = _columns(lengths, figure.get_figwidth())
        style |= {"loc": "outside lower center", "ncols": columns, "frameon": False}
        return figure.legend(handles, blanks, **style)
    return panel.legend(handles, blanks, **style)


def _columns(lengths: list[int], inches: float) -> int:
    """Return how many columns fit side by side, for labels of so many characters."""
    for columns in range(min(len(lengths), int(inches / 1.6)), 1, -1):
        longest = [part.max() for part in np.array_split(lengths, columns)]
        if columns * _HANDLE_INCHES + sum(longest) * _CHARACTER_INCHES <= inches:
            return columns
    return 1
