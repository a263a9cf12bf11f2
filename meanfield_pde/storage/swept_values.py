"""How a sweep records the values of its keys, so that each point's problem can be made again.

A value by which a point reads a prior's file is recorded as {"value": …, "priors": {…}}, with the
matrix that was read. There is one matrix for each choice of the other keys that steer the reading.
"""

from collections.abc import Collection, Mapping
from typing import Any

from meanfield_pde._support.files import without_folders
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, notes_of, table_of
from meanfield_pde.storage.sweep_labels import text_of

N = "n"  # the one key that is a keyword of the call, and not a key of the problem

_READING = ("file", "variable", "header")
_READING_KEYS = ("prior.file", "prior", "prior.variable", "prior.header")  # by who holds the matrix
_READ = ("matrix", "column_cosines")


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
