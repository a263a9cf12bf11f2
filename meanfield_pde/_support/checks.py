"""Checks of single arguments. Each returns the value, or refuses it with the remedy."""

import math
import reprlib
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, as_array
from meanfield_pde._support.limits import MAX_ENTRIES, MAX_TIMES, check_entries
from meanfield_pde.errors import InputError

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxlist, _BRIEF.maxtuple = 2, 4, 4
_BRIEF.maxstring = _BRIEF.maxother = 60


def shown(value: Any) -> str:
    """Return a value as a message quotes it: short, on one line, without NumPy's type names."""
    if isinstance(value, np.ndarray) and value.ndim:
        value = value[(slice(5),) * value.ndim]
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    try:
        return " ".join(_BRIEF.repr(value).split())
    except ValueError:  # an integer with more digits than Python prints
        return "a huge number"


def refusal(name: str, value: Any, remedy: str) -> InputError:
    """Return the error that names the key, its value and the remedy."""
    return InputError(f"{name} = {shown(value)}: {remedy}.")


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return the remedy for a name that is not among `choices`."""
    choices = list(choices)
    nearest = get_close_matches(word[:100].lower(), choices, 1) if isinstance(word, str) else []
    listed = "one of " + ", ".join(map(repr, choices))
    return f"did you mean {nearest[0]!r}? Give {listed}" if nearest else f"give {listed}"


def positive_number(name: str, value: Any) -> float:
    """Require a finite number above 0."""
    number = scalar(value)
    if not isinstance(number, int | float) or not 0 < number <= sys.float_info.max:
        raise refusal(name, value, "give a finite number above 0")
    return float(number)


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """Require an integer from `least` to `most`. A float such as 1e4 will do."""
    number = scalar(value)
    whole = isinstance(number, Integral) or (isinstance(number, float) and number.is_integer())
    if not whole or number < least or (most is not None and number > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise refusal(name, value, f"give a whole number {span}")
    return int(number)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """Require one of the lower-case `choices`, in any letter case."""
    choices = list(choices)
    if not isinstance(value, str) or value.lower() not in choices:
        raise refusal(name, value, suggestion(value, choices))
    return value.lower()


def finite_array(
    name: str, value: Any, ndim: int, most: int = MAX_ENTRIES, *, booleans: bool = False
) -> Floats:
    """Return a new array of 1 to `most` finite reals. Missing leading axes are added."""
    form = "a list of numbers" if ndim == 1 else "a list of rows of numbers"
    check_entries(name, _entries(value), most)
    try:
        array = as_array(value)
    except InputError:
        raise
    except (ValueError, TypeError):
        even = "" if ndim == 1 else ", all of one length"
        raise refusal(name, value, f"give {form}{even}") from None
    is_numbers = array.dtype.kind in "iuf" and not _has_bool(value)
    if (
        not (is_numbers or (booleans and array.dtype == bool))
        or array.ndim > ndim
        or not array.size
    ):
        raise refusal(name, value, f"give {form}")
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise refusal(name, value, "fill or remove the masked entries")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        entry = ".".join(map(str, [name, *index]))
        raise refusal(entry, array[tuple(index)], "give a finite number")
    return np.array(array, float, ndmin=ndim, order="C")


def component_matrix(name: str, value: Any) -> Floats:
    """Require a finite matrix, which may be sparse or Boolean. A flat list is one column."""
    matrix = finite_array(name, value, 2, booleans=not isinstance(value, list | tuple))
    return matrix.reshape(-1, 1) if len(matrix) == 1 else matrix


def increasing(name: str, values: Floats) -> Floats:
    """Require strictly increasing values."""
    faults = np.flatnonzero(values[1:] <= values[:-1])
    if faults.size:
        before, after = values[faults[0] :][:2]
        remedy = f"{after:g} follows {before:g}; give them in increasing order, each once"
        raise refusal(name, values, remedy)
    return values


def increasing_times(name: str, value: Any) -> Floats:
    """Require one time or several increasing ones, from 0 up."""
    times = finite_array(name, value, 1, MAX_TIMES)
    if times.min() < 0:
        raise refusal(name, times, f"{times.min():g} is negative; give times of at least 0")
    return increasing(name, times)


def scalar(value: Any) -> Any:
    """Return an array's one value as Python's, and None for a Boolean, which is no number."""
    if getattr(value, "ndim", None) == 0:
        value = as_array(value).item()
    return None if isinstance(value, bool) else value


def length(entries: Any) -> int:
    """Return `len(entries)`, even of a range that is too long for `len`."""
    if isinstance(entries, range) and entries:
        return (entries[-1] - entries[0]) // entries.step + 1
    return len(entries)


def _entries(value: Any) -> int:
    """Return the size of an array, or of nested lists if they are even, without building it."""
    count = 1
    for _ in range(4):
        if not isinstance(value, list | tuple | range) or not value:
            break
        count, value = count * length(value), value[0]
    return count * int(math.prod(getattr(value, "shape", ())))


def _has_bool(value: Any) -> bool:
    """Say whether a list holds a Boolean, since NumPy would read [true, 0.5] as [1.0, 0.5]."""
    if isinstance(value, list | tuple):
        return any(map(_has_bool, value))
    return isinstance(value, bool | np.bool_)
