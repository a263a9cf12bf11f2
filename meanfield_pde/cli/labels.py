"""What `--at` names: labels along a dimension, and points of a sweep."""

from pathlib import Path
from typing import Any

import click
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from meanfield_pde._support.checks import finite_array, refusal, suggestion
from meanfield_pde.cli.options import values_of
from meanfield_pde.errors import InputError
from meanfield_pde.storage.sweep_labels import label
from meanfield_pde.storage.swept import open_keys

_MOST_CHOICES = 12


def named_labels(labels: NDArray[Any], dim: str, text: str) -> NDArray[np.bool_]:
    """Where the labels are among those that `text` lists."""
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
    """The labels of values that are typed as they were for --over."""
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
    """Each result at the chosen values of those keys that it has."""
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
