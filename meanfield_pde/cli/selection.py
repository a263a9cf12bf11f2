"""Which entries of a result a command shows: those that `--at` names, and no padding.

A sweep pads its arrays with NaN, to give all its points a common shape.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Booleans
from meanfield_pde._support.checks import finite_array, refusal, suggestion
from meanfield_pde.cli.options import values_of
from meanfield_pde.errors import InputError
from meanfield_pde.storage.swept import open_keys, swept_keys
from meanfield_pde.storage.swept_values import label

_MOST_CHOICES = 12

_OF_EVERY_POINT = ("status", "message", "seed")

# A NaN along these can be a result, so they count as padded only if such a key is swept.
_RESIZED_BY = {
    "source": ("sources",),
    "estimate": ("initial", "initial.overlap", "initial.random", "initial.estimates"),
}


def named_labels(labels: NDArray[Any], dim: str, text: str) -> Booleans:
    """Return a mask of the labels that `text` lists."""
    option = f"--at {dim}"
    if labels.dtype.kind not in "fiu":
        labels = labels.astype(str)
        # A label may hold commas itself, as "kind=l1, strength=0.1" does.
        for words in [text], [word.strip() for word in text.split(",")], _as_swept(text):
            if words and np.isin(words, labels).all():
                return np.isin(labels, words)
        raise refusal(option, text, suggestion(text, dict.fromkeys(labels.ravel().tolist())))
    known, chosen = np.unique(labels[np.isfinite(labels)]), np.zeros(labels.shape, bool)
    for number in finite_array(option, values_of(text), 3).ravel():  # [0.3] is labelled 0.3
        # The six digits that the commands print are enough, and so is 0 for 1e-17.
        near = known[np.isclose(known, number, rtol=1e-5, atol=1e-14)]
        if not near.size:
            raise refusal(option, number, f"choose among {_listed(known)}")
        chosen |= np.isclose(labels, near[abs(near - number).argmin()], rtol=1e-13, atol=0)
    return chosen


def _as_swept(text: str) -> list[str]:
    """Return the labels of values that are typed as they were for --over."""
    try:
        return [label(value) for value in values_of(text)]
    except click.BadParameter:
        return []


def _listed(numbers: NDArray[Any]) -> str:
    words = [f"{number:.6g}" for number in numbers]
    if len(words) > _MOST_CHOICES:
        words[_MOST_CHOICES - 2 : -1] = ["..."]
    return ", ".join(words) or "none"


def selected_points(results: dict[Path, xr.Dataset], at: dict[str, str]) -> dict[Path, xr.Dataset]:
    """Return each result at the chosen values of those keys that it has."""
    keys = {file: open_keys(result) for file, result in results.items()}
    known = list(dict.fromkeys(key for some in keys.values() for key in some))
    for key in at:
        if key not in known:
            remedy = f"give one of the keys {', '.join(known)}" if known else "give a sweep's file"
            raise InputError(f"--at {key}: {remedy}.")
    return {
        file: result.isel({key: _index(result[key], at[key]) for key in at if key in keys[file]})
        for file, result in results.items()
    }


def _index(key: xr.DataArray, text: str) -> int:
    (places,) = named_labels(key.values, str(key.name), text).nonzero()
    if len(places) != 1:
        raise InputError(f"--at {key.name}={text}: give one value.")
    return int(places[0])


def computed_masks(result: xr.Dataset, name: str) -> list[xr.Variable]:
    """Return masks that broadcast against the variable, and all hold where it is not padding."""
    swept, dims = swept_keys(result), result.variables[name].dims
    keys = open_keys(result)
    if not swept or name in (*_OF_EVERY_POINT, *swept) or not {*keys} <= {*dims}:
        return []
    masks = [_extent(result, keys, str(dim)) for dim in dims if _may_differ(str(dim), swept)]
    return [*masks, has_result(result) if "status" in result else _has_numbers(result, keys)]


def has_result(sweep: xr.Dataset) -> xr.Variable:
    """Return a mask of the points that neither failed nor were left out by a stop."""
    return sweep["status"].isin(["ok", "warned"]).variable


def _may_differ(dim: str, swept: list[str]) -> bool:
    resizing = _RESIZED_BY.get(dim)
    return dim not in swept and (resizing is None or any(k.lower() in resizing for k in swept))


def _extent(result: xr.Dataset, keys: list[str], dim: str) -> xr.Variable:
    """Return a mask along `dim` up to each point's last number. Padding comes only after that."""
    filled = _has_numbers(result, [*keys, dim])
    if dim == "pair":  # fewer estimates leave gaps among the pairs
        return filled
    if dim in ("time", "estimate"):  # every point has some, so NaN throughout is its result
        filled = filled | ~filled.any(dim)
    return filled.copy(data=np.logical_or.accumulate(filled.values[..., ::-1], axis=-1)[..., ::-1])


def _has_numbers(result: xr.Dataset, dims: list[str]) -> xr.Variable:
    """Return where along `dims` any variable has a number: everywhere, if none has those dims."""
    # A coordinate that all points share says nothing of one of them.
    shared = [name for name, array in result.coords.items() if array.dims == (name,)]
    masks = [
        variable.notnull().any([dim for dim in variable.dims if dim not in dims]).transpose(*dims)
        for name, variable in result.variables.items()
        if variable.dtype.kind in "fiu" and {*dims} <= {*variable.dims} and name not in shared
    ]
    shape = [result.sizes[dim] for dim in dims]
    return xr.Variable(dims, np.any(masks, axis=0) if masks else np.ones(shape, bool))
