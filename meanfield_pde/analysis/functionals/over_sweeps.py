"""A call that takes the result of one problem, at each point of a sweep."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.storage.fine_axis import all_edges, on_fine_edges
from meanfield_pde.storage.layout import derived_result, recipe, with_point_masses
from meanfield_pde.storage.swept import as_point, open_keys, swept_keys, unpadded

_POINT = "sweep_point"


def at_each_point(
    kind: str,
    result: xr.Dataset,
    settings: Mapping[str, Any],
    compute: Callable[[xr.Dataset], xr.Dataset],
) -> xr.Dataset:
    """Return the result of the call `kind`, which is `compute` of a result that has one problem.

    Of a sweep it has the leading dimensions, and NaN where a point failed or has no branch.
    `settings` are the call's, to which the record of `result` is added.
    """
    keys, settings = open_keys(result), {**settings, "result": recipe(result)}
    if not swept_keys(result):
        return derived_result(kind, result, settings, compute(result))
    shape, parts = [result.sizes[key] for key in keys], {}
    for place, at in enumerate(np.ndindex(*shape)):
        if (point := _point(result.isel(dict(zip(keys, at, strict=True))))) is not None:
            part = compute(point).drop_vars(
                [*swept_keys(result), "reduction_error"], errors="ignore"
            )
            parts[place] = part
    if not parts:
        raise InputError(
            f"result has nothing for {kind}: each of its points failed or has no steady state."
        )
    labels = {key: result[key].variable for key in swept_keys(result) if key in result.coords}
    return derived_result(
        kind, result, settings, _stacked(parts, keys, shape).assign_coords(labels)
    )


def point_at(result: xr.Dataset, values: Mapping[str, Any]) -> xr.Dataset | None:
    """Return a sweep's point at these values of its keys, and any other result as it is."""
    return _point(result.sel(values)) if swept_keys(result) else result


def _point(selected: xr.Dataset) -> xr.Dataset | None:
    """Return a point as its call gave it, without the sweep's padding; None if it holds nothing."""
    if "status" in selected and selected["status"].item() in ("failed", "missing"):
        return None
    point = unpadded(as_point(selected))
    return point if point.sizes.get("branch", 1) else None


def _stacked(parts: dict[int, xr.Dataset], keys: list[str], shape: list[int]) -> xr.Dataset:
    """Return the datasets, given by their flat places, along the dimensions `keys`."""
    datasets = with_point_masses(list(parts.values()))
    if not keys:
        return datasets[0]
    if all("fine_edge" in each.coords for each in datasets):
        edges = all_edges([each["fine_edge"].to_numpy() for each in datasets])
        datasets = [on_fine_edges(each, edges) for each in datasets]
    flat = xr.concat(
        datasets, _POINT, data_vars="all", coords="minimal", compat="override", join="outer"
    )
    blanks = {name: False for name, each in flat.items() if each.dtype == bool}
    flat = flat.assign_coords({_POINT: list(parts)})
    flat = flat.reindex({_POINT: np.arange(np.prod(shape))}, fill_value=blanks)
    variables = {
        name: ((*keys, *each.dims[1:]), each.to_numpy().reshape(*shape, *each.shape[1:]))
        for name, each in flat.transpose(_POINT, ...).items()
    }
    return xr.Dataset(variables, flat.drop_vars(_POINT).coords, datasets[0].attrs)
