"""One dataset from those of the points, which may differ in their sizes and their axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.callers import warn
from meanfield_pde.storage.fine_axis import all_edges, fine_coordinates, on_finer_bins
from meanfield_pde.storage.layout import POINT_MASSES, Variables
from meanfield_pde.storage.pair_axes import (
    PAIR_AXES,
    coarsest_edges,
    on_coarser_bins,
    pair_coordinates,
    pair_of,
)
from meanfield_pde.sweeps.grid import Point, SweepGrid
from meanfield_pde.sweeps.point import Array, PointResult

_RESERVED_NAMES = ("status", "message", "seed")
_BLANKS = {"b": False, "U": "", "S": b"", "M": "NaT", "m": "NaT"}
_PATH_TIME = "path_time"


def stack(
    grid: SweepGrid, outcomes: Mapping[Point, PointResult]
) -> tuple[Variables, Variables, Variables]:
    """Return the variables, coordinates and attributes. This empties the outcomes.

    Every variable gets the grid's dimensions; a coordinate gets them only if the points disagree
    on it. Attributes on which they disagree become variables.
    """
    good = {point: outcomes[point] for point in sorted(outcomes) if not outcomes[point].failure}
    for share_axis in _share_path_time, _share_fine_axis, _share_pair_axes, _share_point_masses:
        share_axis(list(good.values()))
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
        return f"point_{name}" if name in grid.keys or name in _RESERVED_NAMES else name

    def stacked(named: dict[str, dict[Point, Array]], share: bool) -> Variables:
        result = {}
        for name, arrays in named.items():
            dims, _, notes = max(arrays.values(), key=lambda array: len(array.dims))
            arrays = {point: _for_each_estimate(a, dims, sizes) for point, a in arrays.items()}
            if any(array.dims != dims for array in arrays.values()):
                message = f"The sweep leaves out {name}: its dimensions differ between points."
                warn(message, RuntimeWarning)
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
    """Repeat an array along `estimate`, which `learnability` omits if the estimates agree."""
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
    """Return the full-sized array, if every other is its start, as with counts of branches."""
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


def _share_point_masses(results: Sequence[PointResult]) -> None:
    """Give the points without a cumulative penalty no exact zeros, where NaN would be unknown."""
    for name, of in POINT_MASSES.items():
        if any(name in result.variables for result in results):
            for result in results:
                if (array := result.variables.get(of)) and array.dims[-1:] in (("x",), ("fine_x",)):
                    none = Array(array.dims[:-1], np.zeros_like(array.values[..., 0]), {})
                    result.variables.setdefault(name, none)


def _share_path_time(results: Sequence[PointResult]) -> None:
    """Put paths over one span of time on the union of their axes, by lines between their points."""
    with_path = [result for result in results if _PATH_TIME in result.coordinates]
    axes = [result.coordinates[_PATH_TIME].values for result in with_path]
    if any(axis.ndim != 1 or len(axis) < 2 for axis in axes):
        return
    if len({(axis[0], axis[-1]) for axis in axes}) != 1:
        return
    union = np.unique(np.concatenate(axes))
    for result, axis in zip(with_path, axes, strict=True):
        if len(axis) == len(union):
            continue
        below = (axis.searchsorted(union, "right") - 1).clip(max=len(axis) - 2)
        share = (union - axis[below]) / (axis[below + 1] - axis[below])
        result.coordinates[_PATH_TIME] = result.coordinates[_PATH_TIME]._replace(values=union)
        for name, array in result.variables.items():
            if _PATH_TIME in array.dims:
                values = np.moveaxis(array.values, at := array.dims.index(_PATH_TIME), -1)
                low, high = values[..., below], values[..., below + 1]
                if values.dtype == bool:  # between two points, a flag holds if it does at both
                    values = (low | (share == 1)) & (high | (share == 0))
                else:  # in this form a constant stays one, to the last bit
                    values = np.where(low == high, low, (1 - share) * low + share * high)
                result.variables[name] = array._replace(values=np.moveaxis(values, -1, at))


def _share_fine_axis(results: Sequence[PointResult]) -> None:
    """Put the fine marginals on the union of their edges."""
    fine = [
        (result, name, result.variables[name], result.coordinates["fine_edge"].values)
        for result in results
        for name in ("fine_marginal", "support_marginal")
        if name in result.variables and "fine_edge" in result.coordinates
    ]
    if not fine or any(
        array.dims[-1:] != ("fine_x",) or array.values.shape[-1] + 1 != old.size
        for *_, array, old in fine
    ):
        return
    edges = all_edges([old for *_, old in fine])
    for result, variable, array, old in fine:
        result.variables[variable] = array._replace(values=on_finer_bins(array.values, old, edges))
        for name, axis in fine_coordinates(edges).items():
            result.coordinates[name] = Array((name,), axis, {})


def _share_pair_axes(results: Sequence[PointResult]) -> None:
    """Put the pairs' densities on the coarsest of their bins, and each pair in one place."""
    paired = [result for result in results if _has_whole_pairs(result)]
    if not paired:
        return
    edges = coarsest_edges([result.coordinates["pair_edge"].values for result in paired])
    names = sorted({name for r in paired for name in r.coordinates["pair"].values}, key=pair_of)
    for result in paired:
        array, axes = result.variables["pair_density"], result.coordinates
        values = array.values
        if edges is not None:
            values = on_coarser_bins(values, axes["pair_edge"].values, edges)
            axes |= {name: Array((name,), x, {}) for name, x in pair_coordinates(edges).items()}
        if len(places := [names.index(name) for name in axes["pair"].values]) < len(names):
            axis = array.dims.index("pair")
            spread = np.full((*values.shape[:axis], len(names), *values.shape[axis + 1 :]), np.nan)
            spread.swapaxes(0, axis)[places] = values.swapaxes(0, axis)
            values, axes["pair"] = spread, Array(("pair",), np.array(names), {})
        result.variables["pair_density"] = array._replace(values=values)


def _has_whole_pairs(result: PointResult) -> bool:
    """Return whether `pair_density` is whole, and alone on its axes. A user's call may differ."""
    along = [name for name, a in result.variables.items() if {"pair", *PAIR_AXES} & {*a.dims}]
    if along != ["pair_density"] or not {"pair", "pair_edge"} <= result.coordinates.keys():
        return False
    dims, values, _ = result.variables["pair_density"]
    bins = result.coordinates["pair_edge"].values.size - 1
    return "pair" in dims and dims[-2:] == PAIR_AXES and values.shape[-2:] == (bins, bins)
