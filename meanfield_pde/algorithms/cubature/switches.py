"""The functions of a rule's arguments at whose roots it may jump or have a corner."""

from collections.abc import Callable
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.model.formulas.formula import Visitor
from meanfield_pde.model.formulas.kinks import switches_of

Traceable = Callable[[Floats, Visitor], Floats]

_MOST = 64  # beyond so many, finding their roots costs more than plain points do


class Switches:
    def __init__(self, rule: Traceable, count: int, kept: Integers) -> None:
        self._rule, self._count, self._kept = rule, count, kept

    @classmethod
    def of(cls, rule: Traceable, probes: Floats) -> "Switches | None":
        """Return those that change sign among the `probes`, once each. None if there are none."""
        try:
            signs = np.sign(_traced(rule, probes))
        except Exception:  # the user's function may refuse a traced array
            return None
        changes = np.flatnonzero((signs > 0).any(axis=1) & (signs < 0).any(axis=1))
        patterns = np.nan_to_num(signs[changes]) * np.where(signs[changes, -1:] < 0, -1, 1) + 0.0
        kept = changes[np.sort(np.unique(patterns, axis=0, return_index=True)[1])]
        return cls(rule, len(signs), kept) if 0 < len(kept) <= _MOST else None

    def __len__(self) -> int:
        return len(self._kept)

    def __call__(self, arguments: Floats) -> Floats:
        """Return their values (switch, point). A function that takes another branch shows none."""
        values = _traced(self._rule, arguments)
        if len(values) != self._count:
            return np.ones((len(self), arguments.shape[1]))
        return values[self._kept]


def _traced(rule: Traceable, arguments: Floats) -> Floats:
    count = arguments.shape[1]
    rows = [np.zeros((0, count))]

    def visit(operation: str, operands: list[Any]) -> None:
        switches = switches_of(operation, operands)
        if operation in ("floor", "%"):
            switches = [np.sin(np.pi * operands[0] / (operands[1] if operation == "%" else 1))]
        rows.extend(each.reshape(-1, count) for each in switches if np.shape(each)[-1:] == (count,))

    rule(arguments, visit)
    return np.concatenate(rows)
