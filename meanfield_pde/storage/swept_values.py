"""How a sweep records the values of its keys: as labels and for each point's problem.

A value by which a point reads a prior's file is recorded as {"value": …, "priors": {…}}, with the
matrix that was read. There is one matrix for each choice of the other keys that steer the reading.
"""

import json
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.files import without_folders
from meanfield_pde.errors import InputError
from meanfield_pde.model.functions import function_name
from meanfield_pde.model.problem import Problem, notes_of, table_of

N = "n"  # the one key that is a keyword of the call, and not a key of the problem

_READING = ("file", "variable", "header")
_READING_KEYS = ("prior.file", "prior", "prior.variable", "prior.header")  # by who holds the matrix
_READ = ("matrix", "column_cosines")
_MOST_KNOTS = 4  # that a label lists


def file_key(keys: Collection[str]) -> str | None:
    """Return the swept key whose values hold the matrices, if the sweep may read any."""
    return next((key for name in _READING_KEYS for key in keys if key.lower() == name), None)


def file_named(key: str, value: Any) -> Any:
    """Return the prior's file that this value of a swept key names, or None."""
    if key.lower() == "prior" and isinstance(value, Mapping):
        return next((item for name, item in value.items() if str(name).lower() == "file"), None)
    return value if key.lower() == "prior.file" and not has_priors(value) else None


def has_priors(value: Any) -> bool:
    return isinstance(value, Mapping) and value.keys() == {"value", "priors"}


def bare(value: Any) -> Any:
    """Return the value without the matrices that it may hold."""
    return value["value"] if has_priors(value) else value


def reading_of(values: Mapping[str, Any]) -> str:
    """Return the name of a point's matrix among those that its value of the `file_key` holds."""
    others = {key for key in values if key.lower() in _READING_KEYS} - {file_key(values)}
    return text_of({key.lower(): bare(values[key]) for key in others})


def prior_record(problem: Problem) -> dict[str, Any]:
    """Return what is kept of a prior that was read from a file."""
    note = notes_of(problem).get("prior.matrix")
    table = {name: table_of(problem, "prior").get(name) for name in _READ}
    return table | {"note": note and without_folders(note)}


def recorded_prior(values: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return the `prior_record` of the point with these values, or None if it reads no file."""
    key = file_key(values)
    if key is None or not has_priors(values[key]):
        return None
    priors = values[key]["priors"]
    if (reading := reading_of(values)) not in priors:
        raise InputError(
            f"The sweep lacks the matrix that it read at {key} = {text_of(bare(values[key]))}"
            f"{reading and f' and {reading}'}, and the file may have changed since: name the file "
            "again, in a command with --over or --set."
        )
    return dict(priors[reading])


def problem_changes(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that make the problem at these values, with a matrix for a file."""
    changes = {key: bare(value) for key, value in values.items() if key != N}
    if (prior := recorded_prior(values)) is None:
        return changes
    for key in [key for key in changes if key.lower() in _READING_KEYS]:
        table = changes[key]
        if isinstance(table, Mapping):
            changes[key] = {name: table[name] for name in table if name.lower() not in _READING}
        else:
            del changes[key]
    return changes | {f"prior.{name}": prior.get(name) for name in _READ}


def labels_of(values: list[Any]) -> NDArray[Any]:
    """Return a key's coordinate: numbers, or else text. Only a value given twice repeats."""
    numbers = [_lone_number(value) for value in values]
    if None not in numbers:
        return np.array(numbers, float)
    texts, exact = [label(value) for value in values], [text_of(value) for value in values]
    # Different functions can share a name, as lambdas do, and different schedules a label.
    shared = {
        text
        for text, whole in zip(texts, exact, strict=True)
        if texts.count(text) > (1 if "<function " in text else exact.count(whole))
    }
    return np.array([f"{text} {i}" if text in shared else text for i, text in enumerate(texts)])


def label(value: Any) -> str:
    """Return a value as text, like `text_of`, but with a schedule cut short."""
    if not isinstance(value, Mapping):
        return text_of(value)
    table = {str(key).lower(): item for key, item in value.items()}
    times, levels = table.get("times"), table.get("values")
    if not isinstance(times, list | range) or not isinstance(levels, list | range):
        return ", ".join(sorted(f"{key}={label(item)}" for key, item in value.items()))
    how = str(table.get("interpolation") or "linear").lower()
    return f"{_brief(levels)} at t = {_brief(times)}" + f" ({how})" * (how != "linear")


def text_of(value: Any) -> str:
    """Return a value as text, the same for 1 and 1.0 and in any order of keys. Seeds use it."""
    if isinstance(value, list):
        return f"[{', '.join(map(text_of, value))}]"
    if isinstance(value, dict):
        return ", ".join(sorted(f"{key}={text_of(item)}" for key, item in value.items()))
    if isinstance(value, Real):
        return json.dumps(float(value)).removesuffix(".0")
    if callable(value):
        return f"<function {function_name(value)}>"
    return "none" if value is None else str(value)


def _brief(value: Any) -> str:
    if not isinstance(value, list | range):
        return f"{value:.6g}" if isinstance(value, float) else text_of(value)
    entries = [*value[:2], "...", value[-1]] if value[_MOST_KNOTS:] else value
    return f"[{', '.join(map(_brief, entries))}]"


def _lone_number(value: Any) -> float | None:
    """Return the number in 0.3, [0.3] or [[0.3]]."""
    while isinstance(value, list) and len(value) == 1:
        (value,) = value
    return float(value) if isinstance(value, Real) else None
