"""Which entries of a sweep are results, and which only fill its arrays to a common shape."""

import numpy as np
import xarray as xr

from meanfield_pde.storage.swept import open_keys, swept_keys

_OF_EVERY_POINT = ("status", "message", "seed")

# A NaN along these can be a result, so they count as padded only if such a key is swept.
_RESIZED_BY = {
    "source": ("sources",),
    "estimate": ("initial", "initial.overlap", "initial.random", "initial.estimates"),
}


def computed_masks(result: xr.Dataset, name: str) -> list[xr.Variable]:
    """Masks that broadcast against the variable, and all hold where it is not padding."""
    swept, dims = swept_keys(result), result.variables[name].dims
    keys = open_keys(result)
    if not swept or name in (*_OF_EVERY_POINT, *swept) or not {*keys} <= {*dims}:
        return []
    masks = [_extent(result, keys, str(dim)) for dim in dims if _may_differ(str(dim), swept)]
    return [*masks, has_result(result) if "status" in result else _has_numbers(result, keys)]


def has_result(sweep: xr.Dataset) -> xr.Variable:
    """The points that neither failed nor were left out by a stop."""
    return sweep["status"].isin(["ok", "warned"]).variable


def _may_differ(dim: str, swept: list[str]) -> bool:
    resizing = _RESIZED_BY.get(dim)
    return dim not in swept and (resizing is None or any(k.lower() in resizing for k in swept))


def _extent(result: xr.Dataset, keys: list[str], dim: str) -> xr.Variable:
    """True along `dim` as far as each point has a number. Padding comes only after that."""
    filled = _has_numbers(result, [*keys, dim])
    if dim == "pair":  # fewer estimates leave gaps among the pairs
        return filled
    if dim in ("time", "estimate"):  # every point has some, so NaN throughout is its result
        filled = filled | ~filled.any(dim)
    return filled.copy(data=np.logical_or.accumulate(filled.values[..., ::-1], axis=-1)[..., ::-1])


def _has_numbers(result: xr.Dataset, dims: list[str]) -> xr.Variable:
    """Where along `dims` any variable has a number; everywhere, if none is there to tell."""
    # A coordinate that all points share says nothing of one of them.
    shared = [name for name, array in result.coords.items() if array.dims == (name,)]
    masks = [
        variable.notnull().any([dim for dim in variable.dims if dim not in dims]).transpose(*dims)
        for name, variable in result.variables.items()
        if variable.dtype.kind in "fiu" and {*dims} <= {*variable.dims} and name not in shared
    ]
    shape = [result.sizes[dim] for dim in dims]
    return xr.Variable(dims, np.any(masks, axis=0) if masks else np.ones(shape, bool))
