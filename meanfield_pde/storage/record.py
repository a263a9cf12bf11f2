"""How a result records its problem and its settings: as JSON text, which any reader can take."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from meanfield_pde._support.checks import finite_array
from meanfield_pde.errors import InputError
from meanfield_pde.model.entries import LEVELS
from meanfield_pde.model.functions import NotStored, function_name
from meanfield_pde.model.prior_forms import prior_of_entries, prior_of_rows
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.problem import Problem, assemble, notes_of
from meanfield_pde.model.rounding import second_moment
from meanfield_pde.model.row_laws import IndependentEntries
from meanfield_pde.model.schema import Keys, validated

_NOT_STORED, _FINDS_THE_SIGN = "function_not_stored", "finds_the_sign"
_PRIOR_FIELDS = ("atoms", "weights", "labels", "moved", "reduction_error")


def to_json(value: Any) -> str:
    """Return JSON text in which arrays are lists, and a function is only named."""
    return json.dumps(value, default=_plain)


def problem_attributes(problem: Problem) -> dict[str, str]:
    """Return the attributes from which `problem_from` makes the same problem, bit for bit."""
    attributes, prior = {"problem": to_json(problem)}, problem.prior
    if prior.reduction_error is not None:
        # Kept, so that no change to the choice of classes or to a library alters a stored problem.
        fields = {name: getattr(prior, name) for name in _PRIOR_FIELDS}
        if isinstance(prior.law, IndependentEntries):
            fields["boxes"] = prior.law.boxes
        attributes["prior"] = to_json(fields)
    if problem.notes:
        attributes["notes"] = to_json(notes_of(problem))
    return attributes


def problem_from(attributes: Mapping[str, Any]) -> Problem:
    """Return the recorded problem. This reads no file, runs no code and repeats no warning."""
    table = json_table(attributes, "problem")
    try:
        keys = stored_keys(table)
        if "file" in keys["prior"]:
            raise InputError("its prior names a file, where the matrix should be.")
        prior = _prior(json_table(attributes, "prior"), keys) if "prior" in attributes else None
        notes = json_table(attributes, "notes") if "notes" in attributes else {}
        return assemble(keys, prior, {key: str(note) for key, note in notes.items()})
    except (InputError, RecursionError) as error:
        raise InputError(f"The result's problem is damaged: {error}") from None


def stored_keys(table: Keys) -> Keys:
    """Return a recorded problem's validated keys, with a stand-in for each lost function."""
    return validated({key: with_stand_ins(key, value) for key, value in table.items()})


def with_stand_ins(key: str, value: Any) -> Any:
    """Return the recorded value of `key` with a stand-in for each function that it has lost."""
    if not isinstance(value, dict):
        return value
    if _NOT_STORED in value:
        return NotStored(key, str(value[_NOT_STORED]), bool(value.get(_FINDS_THE_SIGN, True)))
    return {name: with_stand_ins(f"{key}.{name}", item) for name, item in value.items()}


def json_table(
    attributes: Mapping[str, Any], name: str, each: Callable[[Keys], Keys] | None = None
) -> dict[str, Any]:
    """Return the table that the attribute `name` holds, with `each` applied to every one in it."""
    try:
        table = json.loads(attributes[name], object_hook=each)
    except (KeyError, TypeError, ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        remedy = "use the result as it was computed or loaded"
        raise InputError(f"The result's attribute {name!r} is missing or damaged: {remedy}.")
    return table


def with_rule_recorded(value: Any, problem: Problem) -> Any:
    """Return keys in which the problem's rule, if it is a function, says if it finds the sign."""
    if (rule := problem.user_rule) is None or rule.function is None:
        return value
    if value is rule.function:
        return _plain(value) | {_FINDS_THE_SIGN: rule.finds_the_sign}
    if isinstance(value, Mapping):
        return {key: with_rule_recorded(item, problem) for key, item in value.items()}
    return value


def names_a_function(value: Any) -> bool:
    """Return whether a stored value has lost a function, at any depth."""
    return f'{{"{_NOT_STORED}":' in to_json(value)


def _prior(fields: Keys, keys: Keys) -> Prior | None:
    """Return the prior in its recorded classes, or None if it has none and its keys give it."""
    atoms = finite_array("prior.atoms", fields.get("atoms"), 2)
    weights = finite_array("prior.weights", fields.get("weights"), 1)
    moved, error = finite_array("prior", [fields.get("moved"), fields.get("reduction_error")], 1)
    p, matrix = len(keys["sources"]), keys["prior"].get("matrix")
    fits = atoms.shape == (len(weights), p)
    if not (fits and np.allclose(second_moment(atoms, weights), np.eye(p))):
        raise InputError("its atoms do not have E[u uᵀ] = I.")
    if matrix is not None:
        labels = finite_array("prior.labels", fields.get("labels"), 1)
        if matrix.shape != (len(labels), p) or set(labels) != set(range(len(weights))):
            raise InputError("its atoms do not fit its matrix.")
        prior = prior_of_rows(keys["prior"], labels.astype(np.int64), float(moved))
    elif "boxes" in fields and "kind" in keys["prior"]:
        boxes = finite_array("prior.boxes", fields["boxes"], 3).astype(np.int64)
        low, high = boxes[..., 0], boxes[..., -1]
        is_piece = (low >= -1) & (low < high) & (high <= LEVELS)
        if boxes.shape != (*atoms.shape, 2) or not is_piece.all():
            raise InputError("its classes do not fit its atoms.")
        prior = prior_of_entries(keys["prior"], p, boxes)
    else:
        return None
    if not np.allclose(prior.weights, weights):
        raise InputError("its classes do not have its weights.")
    return replace(prior, atoms=atoms, weights=weights, reduction_error=float(error))


def _plain(value: Any) -> Any:
    if isinstance(value, Problem):
        return with_rule_recorded(value.to_dict(), value)
    if callable(value):
        return {_NOT_STORED: function_name(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, range) or hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return repr(value)
