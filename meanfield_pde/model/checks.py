"""Checks of single arguments. Each returns the value, or refuses it with the mend."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError

if TYPE_CHECKING:
    from meanfield_pde.model.problem import Problem

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxlist, _BRIEF.maxtuple, _BRIEF.maxstring, _BRIEF.maxother = (
    3,
    4,
    4,
    60,
    60,
)


def shown(value: Any) -> str:
    """A value as a message quotes it: short, on one line, and without NumPy's type names."""
    if isinstance(value, np.ndarray | np.generic):
        value = value[(slice(5),) * value.ndim].tolist()
    if isinstance(value, int) and value.bit_length() > 1024:
        return "a huge integer"
    return " ".join(_BRIEF.repr(value).split())


def refusal(name: str, value: Any, mend: str) -> InputError:
    """The error that names the key, its value and the mend."""
    return InputError(f"{name} = {shown(value)}: {mend}.")


def suggestion(word: object, choices: Iterable[str]) -> str:
    """The mend for a name that is not among `choices`."""
    choices = list(choices)
    nearest = get_close_matches(word[:100].lower(), choices, 1) if isinstance(word, str) else []
    listed = "one of " + ", ".join(map(repr, choices))
    return f"did you mean {nearest[0]!r}? Give {listed}" if nearest else f"give {listed}"


def positive_number(name: str, value: Any) -> float:
    """A finite number above 0."""
    number = _scalar(value)
    if not isinstance(number, Real) or not 0 < number <= np.finfo(float).max.item():
        raise refusal(name, value, "give a finite number above 0")
    return float(number)


def whole_number(name: str, value: Any, least: int) -> int:
    """An integer of at least `least`. A float such as 1e4 will do."""
    number = _scalar(value)
    whole = isinstance(number, Integral) or (
        isinstance(number, float) and math.isfinite(number) and number.is_integer()
    )
    if not whole or number < least:
        raise refusal(name, value, f"give a whole number of at least {least}")
    return int(number)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """One of the lower-case `choices`, in any letter case."""
    choices = list(choices)
    if not isinstance(value, str) or value.lower() not in choices:
        raise refusal(name, value, suggestion(value, choices))
    return value.lower()


def finite_array(name: str, value: Any, ndim: int) -> Floats:
    """A new, non-empty array of finite reals. Missing leading axes are added."""
    form = "a list of numbers" if ndim == 1 else "a list of rows of numbers"
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        even = "" if ndim == 1 else ", all of one length"
        raise refusal(name, value, f"give {form}{even}") from None
    if array.dtype.kind not in "iuf" or array.ndim > ndim or array.size == 0 or _has_bool(value):
        raise refusal(name, value, f"give {form}")
    if np.ma.is_masked(value):
        raise refusal(name, array, "fill or remove the masked entries")
    array = np.array(array, float, ndmin=ndim, order="C")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        entry = ".".join(map(str, [name, *index]))
        raise refusal(entry, array[tuple(index)], "give a finite number")
    return array


def require_problem(value: Any) -> Problem:
    """A `Problem`, as opposed to its keys or its file's name."""
    from meanfield_pde.model.problem import Problem  # which is built on this module

    if not isinstance(value, Problem):
        mend = "give a Problem, from mf.load_problem(file) or mf.Problem(tau=..., ...)"
        raise refusal("problem", value, mend)
    return value


def _scalar(value: Any) -> Any:
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    return None if isinstance(value, bool) else value


def _has_bool(value: Any) -> bool:
    """NumPy would read [true, 0.5] as [1.0, 0.5]."""
    if isinstance(value, list | tuple):
        return any(map(_has_bool, value))
    return isinstance(value, bool)
