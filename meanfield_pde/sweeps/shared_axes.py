"""One `path_time` and one `fine_x` for all the points, though each has refined them for itself."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde.storage.fine_axis import all_edges, fine_coordinates, on_finer_bins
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
                values = (1 - share) * values[..., below] + share * values[..., below + 1]
                result.variables[name] = array._replace(values=np.moveaxis(values, -1, at))


def share_fine_axis(results: Sequence[PointResult]) -> None:
    """Put the fine marginals on the union of their edges."""
    fine = [r for r in results if "fine_marginal" in r.variables and "fine_edge" in r.coordinates]
    pairs = [(r.variables["fine_marginal"], r.coordinates["fine_edge"].values) for r in fine]
    if not pairs or any(
        array.dims[-1:] != ("fine_x",) or array.values.shape[-1] + 1 != own.size
        for array, own in pairs
    ):
        return
    edges = all_edges([own for _, own in pairs])
    for result, (array, own) in zip(fine, pairs, strict=True):
        values = on_finer_bins(array.values, own, edges)
        result.variables["fine_marginal"] = array._replace(values=values)
        for name, axis in fine_coordinates(edges).items():
            result.coordinates[name] = Array((name,), axis, {})
