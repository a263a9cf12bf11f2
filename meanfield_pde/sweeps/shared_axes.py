"""One `path_time`, `fine_x` and axes of pairs for all the points, though each chose its own."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde.storage.fine_axis import all_edges, fine_coordinates, on_finer_bins
from meanfield_pde.storage.pair_axes import (
    PAIR_AXES,
    coarsest_edges,
    on_coarser_bins,
    pair_coordinates,
    pair_of,
)
from meanfield_pde.sweeps.point import Array, PointResult

_AXIS = "path_time"


def share_path_time(results: Sequence[PointResult]) -> None:
    """Put paths over one span of time on the union of their axes, by lines between their points."""
    with_path = [result for result in results if _AXIS in result.coordinates]
    axes = [result.coordinates[_AXIS].values for result in with_path]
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
        result.coordinates[_AXIS] = result.coordinates[_AXIS]._replace(values=union)
        for name, array in result.variables.items():
            if _AXIS in array.dims:
                values = np.moveaxis(array.values, at := array.dims.index(_AXIS), -1)
                low, high = values[..., below], values[..., below + 1]
                if values.dtype == bool:  # between two points, a flag holds if it does at both
                    values = (low | (share == 1)) & (high | (share == 0))
                else:  # in this form a constant stays one, to the last bit
                    values = np.where(low == high, low, (1 - share) * low + share * high)
                result.variables[name] = array._replace(values=np.moveaxis(values, -1, at))


def share_fine_axis(results: Sequence[PointResult]) -> None:
    """Put the fine marginals on the union of their edges."""
    fine = [
        (result, name, result.variables[name], result.coordinates["fine_edge"].values)
        for result in results
        for name in ("fine_marginal", "support_marginal")
        if name in result.variables and "fine_edge" in result.coordinates
    ]
    if not fine or any(
        array.dims[-1:] != ("fine_x",) or array.values.shape[-1] + 1 != own.size
        for *_, array, own in fine
    ):
        return
    edges = all_edges([own for *_, own in fine])
    for result, variable, array, own in fine:
        result.variables[variable] = array._replace(values=on_finer_bins(array.values, own, edges))
        for name, axis in fine_coordinates(edges).items():
            result.coordinates[name] = Array((name,), axis, {})


def share_pair_axes(results: Sequence[PointResult]) -> None:
    """Put the pairs' densities on the coarsest of their bins, and each pair in one place."""
    paired = [result for result in results if _has_whole_pairs(result)]
    if not paired:
        return
    edges = coarsest_edges([result.coordinates["pair_edge"].values for result in paired])
    names = sorted({name for r in paired for name in r.coordinates["pair"].values}, key=pair_of)
    for result in paired:
        array, own = result.variables["pair_density"], result.coordinates
        values = array.values
        if edges is not None:
            values = on_coarser_bins(values, own["pair_edge"].values, edges)
            own |= {name: Array((name,), x, {}) for name, x in pair_coordinates(edges).items()}
        if len(places := [names.index(name) for name in own["pair"].values]) < len(names):
            axis = array.dims.index("pair")
            spread = np.full((*values.shape[:axis], len(names), *values.shape[axis + 1 :]), np.nan)
            spread.swapaxes(0, axis)[places] = values.swapaxes(0, axis)
            values, own["pair"] = spread, Array(("pair",), np.array(names), {})
        result.variables["pair_density"] = array._replace(values=values)


def _has_whole_pairs(result: PointResult) -> bool:
    """A user's own call may have selected from them, or laid more variables along their axes."""
    along = [name for name, a in result.variables.items() if {"pair", *PAIR_AXES} & {*a.dims}]
    if along != ["pair_density"] or not {"pair", "pair_edge"} <= result.coordinates.keys():
        return False
    dims, values, _ = result.variables["pair_density"]
    bins = result.coordinates["pair_edge"].values.size - 1
    return "pair" in dims and dims[-2:] == PAIR_AXES and values.shape[-2:] == (bins, bins)
