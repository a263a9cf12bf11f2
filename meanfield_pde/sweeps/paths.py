"""One `path_time` for all the points, though each has added times where its own path bends."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde.sweeps.point import PointResult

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
