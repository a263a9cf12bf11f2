"""Which of the variables in a MATLAB or Octave file holds the components."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from meanfield_pde._support.checks import refusal, suggestion
from meanfield_pde._support.limits import check_entries
from meanfield_pde.errors import InputError

_REMEDY = "save the components as a separate real matrix, full or sparse"


class Variable(NamedTuple):
    name: str
    kind: str
    shape: tuple[int, ...]  # empty unless it holds numbers
    is_readable: bool


def choose(name: str, variables: Sequence[Variable], p: int, wanted: str | None) -> Variable:
    """Return the variable that was asked for, or the only one that can be the components."""
    if not variables:
        raise InputError(f"{name} holds no variables: {_REMEDY}.")
    if wanted is None:
        wanted = _only_candidate(name, variables, p)
    matches = [variable for variable in variables if variable.name == wanted]
    if not matches:
        names = [variable.name for variable in variables if variable.shape][:100]
        remedy = f"no matrix has that name; {suggestion(wanted, names) if names else _REMEDY}"
        raise refusal("prior.variable", wanted, remedy)
    if len(matches) > 1:
        remedy = "save it once, in a new file"
        raise InputError(f"{name} holds {wanted} {len(matches)} times: {remedy}.")
    chosen = matches[0]
    if not chosen.is_readable or len(chosen.shape) > 2 or min(chosen.shape, default=0) < 1:
        raise InputError(f"{name}: {_described(chosen)} is not read; {_REMEDY}.")
    check_entries(name, math.prod(chosen.shape))
    return chosen


def _only_candidate(name: str, variables: Sequence[Variable], p: int) -> str:
    """Return the one matrix that fits. An unreadable one counts, lest another replace it."""
    numeric = [variable for variable in variables if variable.shape]
    candidates = [
        variable
        for variable in numeric
        if len(variable.shape) == 2 and p in variable.shape and math.prod(variable.shape) > p
    ] or [variable for variable in numeric if math.prod(variable.shape) > 1 or len(variables) == 1]
    names = list(dict.fromkeys(variable.name for variable in candidates))
    if not names:
        held = ", ".join(map(_described, variables[:10]))
        raise InputError(f"{name} holds no matrix at its top level, only {held}: {_REMEDY}.")
    if len(names) > 1:
        choices = ", ".join(names[:10])
        raise InputError(f"{name} holds the matrices {choices}: name one in prior.variable.")
    return names[0]


def _described(variable: Variable) -> str:
    size = " × ".join(map(str, variable.shape))
    return f"{variable.name} ({f'{size} {variable.kind}'.strip()})"
