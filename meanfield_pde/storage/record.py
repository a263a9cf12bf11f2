"""How a result records its problem and its settings: as JSON text, which any reader can take."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from meanfield_pde._support.checks import finite_array
from meanfield_pde.errors import InputError
from meanfield_pde.model.dotted import entry_at, with_change
from meanfield_pde.model.functions import NotStored, function_name
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.problem import Problem, assemble, notes_of
from meanfield_pde.model.rounding import second_moment
from meanfield_pde.model.schema import Keys, validated

_FUNCTION_KEYS = ("score", "regularizer.function")
_NOT_STORED = "function_not_stored"


def to_json(value: Any) -> str:
    """JSON text in which arrays are lists, and a function is only named."""
    return json.dumps(value, default=_plain)


def problem_attributes(problem: Problem) -> dict[str, str]:
    """The attributes from which `problem_from` makes the same problem, bit for bit."""
    attributes, prior = {"problem": to_json(problem)}, problem.prior
    if prior.reduction_error is not None:
        # Kept, so that no change to the reduction or to a library alters a stored problem.
        fields = {key: value for key, value in vars(prior).items() if key != "matrix"}
        attributes["prior"] = to_json(fields)
    if problem.notes:
        attributes["notes"] = to_json(notes_of(problem))
    return attributes


def problem_from(attributes: Mapping[str, Any]) -> Problem:
    """The recorded problem. This reads no file, runs no code and repeats no warning."""
    keys = json_table(attributes, "problem")
    for key in _FUNCTION_KEYS:
        if (name := entry_at(keys, f"{key}.{_NOT_STORED}")) is not None:
            keys = with_change(keys, key, NotStored(key, str(name)))
    try:
        keys = validated(keys)
        if "file" in keys["prior"]:
            raise InputError("its prior names a file, where the matrix should be.")
        prior = _prior(json_table(attributes, "prior"), keys) if "prior" in attributes else None
        notes = json_table(attributes, "notes") if "notes" in attributes else {}
        return assemble(keys, prior, {key: str(note) for key, note in notes.items()})
    except InputError as error:
        raise InputError(f"The result's problem is damaged: {error}") from None


def json_table(attributes: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The table that the attribute `name` holds."""
    try:
        table = json.loads(attributes[name])
    except (KeyError, TypeError, ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        remedy = "use the result as it was computed or loaded"
        raise InputError(f"The result's attribute {name!r} is missing or damaged: {remedy}.")
    return table


def _prior(fields: Keys, keys: Keys) -> Prior:
    atoms = finite_array("prior.atoms", fields.get("atoms"), 2)
    weights = finite_array("prior.weights", fields.get("weights"), 1)
    moved, error = finite_array("prior", [fields.get("moved"), fields.get("reduction_error")], 1)
    p, matrix, labels = len(keys["sources"]), keys["prior"].get("matrix"), None
    if atoms.shape != (len(weights), p) or not np.allclose(
        second_moment(atoms, weights), np.eye(p)
    ):
        raise InputError("its atoms do not have E[u uᵀ] = I.")
    if matrix is not None:
        stored = finite_array("prior.labels", fields.get("labels"), 1)
        if matrix.shape != (len(stored), p) or not np.isin(stored, range(len(weights))).all():
            raise InputError("its atoms do not fit its matrix.")
        labels = stored.astype(np.int64)
    return Prior(atoms, weights, matrix, labels, float(moved), float(error))


def _plain(value: Any) -> Any:
    if isinstance(value, Problem):
        return value.to_dict()
    if callable(value):
        return {_NOT_STORED: function_name(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range) or hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return repr(value)
