"""A legend that grows when several calls draw on the same axes."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from meanfield_pde.plot._text import text_properties, typeset

LegendEntries = Mapping[str, Artist]  # markup -> what it stands for

_MOST_ENTRIES = 12
_HANDLE_INCHES, _CHARACTER_INCHES = 0.55, 0.062
_STYLE = "legend-style"
# A legend's gid records its place, for the call that adds to it.
BESIDE, BELOW, INSIDE = "legend-beside", "legend-below", "legend-inside"


def thinned(entries: LegendEntries) -> dict[str, Artist]:
    """Return every few entries of a long ramp."""
    return dict(list(entries.items())[:: -(-len(entries) // _MOST_ENTRIES) or 1])


def add_legend(
    panel: Axes, place: str, curves: LegendEntries, styles: LegendEntries, title: str
) -> None:
    """Add the entries to the panel's legend, which is put in `place` if there is none yet.

    Each of the `curves` gets an entry, with a number if its name is taken. The `styles` explain
    a kind of line or mark, and are listed once, at the end.
    """
    figure = panel.figure.figure
    below = [legend for legend in figure.legends if legend.get_gid() == BELOW]
    rows: list[tuple[Any, dict[str, Any]]] = []  # each handle, with its text's properties
    heading = typeset(title)
    if earlier := panel.get_legend() or next(iter(below), None):
        place = earlier.get_gid() or INSIDE
        texts = [text_properties(text) | {"gid": text.get_gid()} for text in earlier.get_texts()]
        rows = list(zip(filter(None, earlier.legend_handles), texts, strict=True))
        if title and earlier.get_title().get_text() != heading["text"]:
            curves = {f"{title}: {name}": handle for name, handle in curves.items()}
        heading = text_properties(earlier.get_title())
        earlier.remove()

    def is_new(name: str) -> bool:
        return typeset(name)["text"] not in [text["text"] for _, text in rows]

    for name, handle in curves.items():
        numbered = (f"{name} ({number})" if number > 1 else name for number in count(1))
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
    if place == BESIDE:
        style |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    elif place == BELOW:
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
