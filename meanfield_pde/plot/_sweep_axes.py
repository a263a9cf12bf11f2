"""The keys of a sweep, laid along axes."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import (
    FixedLocator,
    LogFormatterMathtext,
    LogLocator,
    NullFormatter,
    StrMethodFormatter,
)
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.plot._names import name_of
from meanfield_pde.plot._results import without_lone_keys
from meanfield_pde.plot._text import quoted, text_properties, typeset, write
from meanfield_pde.storage.swept import open_keys


def with_keys(result: xr.Dataset, least: int, most: int) -> tuple[xr.Dataset, list[str]]:
    """Return the sweep sorted by its numeric keys, and its keys: from `least` to `most` of them."""
    if not isinstance(result, xr.Dataset) or not open_keys(result):
        raise InputError("This plot follows the keys of a sweep: give a result of sweep.")
    result = without_lone_keys(result, leave=least)
    keys = open_keys(result)
    if not least <= len(keys) <= most:
        remedy = "sweep over more"
        if len(keys) > most:
            remedy = f"choose values, as in result.isel({dict.fromkeys(keys[most:], 0)})"
        raise InputError(
            f"This plot follows {most} key(s), and the sweep has {len(keys)}: {remedy}."
        )
    numeric = [key for key in keys if result[key].dtype.kind == "f"]
    return result.sortby(numeric) if numeric else result, keys


def lay_along(panel: Axes, axis: Axis, key: xr.DataArray) -> tuple[Floats, bool]:
    """Lay a key along an axis. Return its values' positions, and whether the axis is in logs."""
    write(axis.label, name_of(key.name))
    if key.dtype.kind != "f":
        return _place_texts(axis, key.values.tolist(), axis is panel.xaxis), False
    if log := key.name == "n" or _spans_decades(key.values):
        (panel.set_xscale if axis is panel.xaxis else panel.set_yscale)("log")
        drawn = np.array(axis.get_data_interval())
        shown = np.append(key.values, drawn)
        shown = shown[np.isfinite(shown) & (shown > 0)]
        label_finely(axis, shown.max() / shown.min())
    return key.values, log


def label_finely(axis: Axis, ratio: float) -> None:
    """Label more than the powers of ten, on a logarithmic axis whose ends have a small `ratio`."""
    steps: tuple[float, ...]
    steps = (1, 1.5, 2, 3, 4, 5, 7) if ratio < 10 - 1e-6 else (1, 2, 5) if ratio < 1e3 else (1,)
    if isinstance(axis, XAxis) and 100 < ratio < 1e3:  # side by side, more labels would touch
        steps = 1, 3
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(StrMethodFormatter("{x:g}") if steps[1:] else LogFormatterMathtext())
    axis.set_minor_formatter(NullFormatter())


def _place_texts(axis: Axis, values: list[str], horizontal: bool) -> Floats:
    """Add a tick for each value, after the ticks of earlier calls, and return their positions."""
    texts: list[dict[str, Any]] = []
    if isinstance(axis.get_major_locator(), FixedLocator):
        texts = [text_properties(label) for label in axis.get_ticklabels()]
    wanted = [typeset(quoted(value)) for value in values]
    texts += [text for text in wanted if text not in texts]
    slant = 20 if horizontal and sum(len(text["text"]) for text in texts) > 40 else 0
    align = "center" if horizontal and not slant else "right"
    axis.set_ticks(range(len(texts)), [text["text"] for text in texts], rotation=slant, ha=align)
    for label, text in zip(axis.get_ticklabels(), texts, strict=True):
        label.set(**text)
    return np.array([texts.index(text) for text in wanted], float)


def cell_edges(centres: Floats, log: bool) -> Floats:
    if log:
        return np.exp(cell_edges(np.log(centres), False))
    if len(centres) == 1:
        return np.array(centres[0] + (abs(centres[0]) or 1) * np.array([-0.5, 0.5]))
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def _spans_decades(values: NDArray[Any]) -> bool:
    """Say whether the values are spaced more evenly on a logarithmic axis than on a linear one."""
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    linear, logarithmic = np.diff(values), np.diff(np.log(values))
    return bool(logarithmic.max() / logarithmic.sum() < linear.max() / linear.sum())
