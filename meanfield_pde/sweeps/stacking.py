"""One dataset from the points' own, which may differ in size."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.callers import users_level
from meanfield_pde.storage.layout import Variables
from meanfield_pde.sweeps.grid import Point, SweepGrid
from meanfield_pde.sweeps.point import Array, PointResult
from meanfield_pde.sweeps.shared_axes import share_fine_axis, share_pair_axes, share_path_time

_OWN_NAMES = ("status", "message", "seed")
_BLANKS = {"b": False, "U": "", "S": b"", "M": "NaT", "m": "NaT"}


def stack(
    grid: SweepGrid, outcomes: Mapping[Point, PointResult]
) -> tuple[Variables, Variables, Variables]:
    """The variables, coordinates and attributes. The outcomes are emptied as they are copied.

    Every variable gets the grid's dimensions; a coordinate gets them only if the points disagree
    on it. Attributes on which they disagree become variables.
    """
    good = {point: outcomes[point] for point in sorted(outcomes) if not outcomes[point].failure}
    share_path_time(list(good.values()))
    share_fine_axis(list(good.values()))
    share_pair_axes(list(good.values()))
    variables = _by_name({point: outcome.variables for point, outcome in good.items()})
    coordinates = _by_name({point: outcome.coordinates for point, outcome in good.items()})
    attrs = {}
    for name, values in _by_name({point: outcome.attrs for point, outcome in good.items()}).items():
        if len(values) == len(good) and len(set(values.values())) == 1:
            attrs[name] = values.popitem()[1]
        elif name not in variables and name not in coordinates:
            variables[name] = {point: Array((), np.array(v), {}) for point, v in values.items()}

    sizes: dict[str, int] = {}
    for arrays in (*variables.values(), *coordinates.values()):
        for array in arrays.values():
            for dim, size in zip(array.dims, array.values.shape, strict=True):
                sizes[dim] = max(size, sizes.get(dim, 0))

    def free(name: str) -> str:
        return f"point_{name}" if name in grid.keys or name in _OWN_NAMES else name

    def stacked(named: dict[str, dict[Point, Array]], share: bool) -> Variables:
        result = {}
        for name, arrays in named.items():
            dims, _, notes = max(arrays.values(), key=lambda array: len(array.dims))
            arrays = {point: _for_each_estimate(a, dims, sizes) for point, a in arrays.items()}
            if any(array.dims != dims for array in arrays.values()):
                message = f"The sweep leaves out {name}: its dimensions differ between points."
                warnings.warn(message, RuntimeWarning, stacklevel=users_level())
                continue
            shape, dims = tuple(sizes[dim] for dim in dims), tuple(map(free, dims))
            if share and (common := _common(arrays, shape)) is not None:
                result[free(name)] = dims, common, notes
            else:
                result[free(name)] = (*grid.keys, *dims), _padded(grid, arrays, shape), notes
        return result

    ordered = [outcomes.get(point) for point in grid]
    record = {
        "status": [outcome.status if outcome else "missing" for outcome in ordered],
        "message": [outcome.message if outcome else "" for outcome in ordered],
    }
    return (
        stacked(variables, share=False)
        | {name: (grid.keys, np.reshape(texts, grid.shape)) for name, texts in record.items()},
        {axis.key: axis.labels for axis in grid.axes} | stacked(coordinates, share=True),
        attrs,
    )


def _for_each_estimate(array: Array, dims: tuple[str, ...], sizes: dict[str, int]) -> Array:
    """`learnability` lies along `estimate` only where the estimates' values differ."""
    if "estimate" not in dims or array.dims != tuple(dim for dim in dims if dim != "estimate"):
        return array
    axis = dims.index("estimate")
    values = np.expand_dims(array.values, axis).repeat(sizes["estimate"], axis)
    return array._replace(dims=dims, values=values)


def _by_name(tables: dict[Point, dict[str, Any]]) -> dict[str, dict[Point, Any]]:
    """Move the entries out of each point's table, into one table for each name."""
    named: dict[str, dict[Point, Any]] = {}
    for point, table in tables.items():
        for name in list(table):
            named.setdefault(name, {})[point] = table.pop(name)
    return named


def _common(arrays: dict[Point, Array], shape: tuple[int, ...]) -> NDArray[Any] | None:
    """The full-sized array, if every other is the start of it, as with counts of branches."""
    full = next((a.values for a in arrays.values() if a.values.shape == shape), None)
    if full is None:
        return None
    same = all(np.array_equal(a.values, full[_corner(a.values)]) for a in arrays.values())
    return full if same else None


def _padded(grid: SweepGrid, arrays: dict[Point, Array], shape: tuple[int, ...]) -> NDArray[Any]:
    dtype = np.result_type(*{array.values.dtype for array in arrays.values()})
    gaps = len(arrays) < grid.size or any(a.values.shape != shape for a in arrays.values())
    if gaps and dtype.kind in "iu":
        dtype = np.dtype(float)
    # An empty array takes memory only as it is filled, while the points give theirs back.
    whole = np.empty(grid.shape + shape, dtype)
    for point in grid:
        if gaps:
            whole[point] = _BLANKS.get(dtype.kind, np.nan)
        if array := arrays.pop(point, None):
            whole[point + _corner(array.values)] = array.values
    return whole


def _corner(values: NDArray[Any]) -> tuple[slice, ...]:
    return tuple(map(slice, values.shape))
