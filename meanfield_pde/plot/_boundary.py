"""What every plot does with its arguments before it draws."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import wraps
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from meanfield_pde._support.callers import Arguments, Result, public
from meanfield_pde.plot._canvas import given_axes
from meanfield_pde.plot._style import style_of
from meanfield_pde.storage.layout import in_memory
from meanfield_pde.storage.swept import open_keys

# Those of a whole sweep may not fit in memory, and the plots read them a point at a time.
_LEFT_LAZY = "density", "pair_density", "marginal", "fine_marginal"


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
    """Return a copy that dask has computed. The user's own result stays lazy."""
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
