"""The law of one row of the components."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde.model.row_laws import MatrixRows, RowLaw

SMALLEST_ENTRY = 0.01  # of a support, in a column of mean square 1


@dataclass(frozen=True, eq=False)
class Prior:
    """Atoms with positive weights and E[u uᵀ] = I. The arrays are read-only.

    If there is a `law`, each atom only stands for a class of its rows.
    """

    atoms: Floats  # (atom, source)
    weights: Floats  # (atom,)
    support: Floats  # (atom, source): the share of the class whose entry was given as non-zero
    spread: Floats  # (atom, source): the standard deviation of the entry within the class
    law: RowLaw | None = None
    matrix: Floats | None = None  # (row, source) with UᵀU = nI, if the prior came from one
    labels: Integers | None = None  # (row,): the class of each row of `matrix`
    moved: float = 0.0  # the largest relative change of a column when it was made orthogonal
    reduction_error: float | None = None  # √E|row − its atom|²; None if the atoms were given

    @classmethod
    def of_atoms(cls, atoms: Floats, weights: Floats) -> "Prior":
        return cls(atoms, weights, (atoms != 0).astype(float), np.zeros(atoms.shape))

    @property
    def mixes_support(self) -> bool:
        """Return whether some class has rows both in and out of a source's support."""
        return self.law is not None and self.law.mixes_support

    @property
    def in_support(self) -> Booleans | None:
        """Return where the entries of `matrix` lie in the support, unless their classes tell it."""
        return self.law.in_support if isinstance(self.law, MatrixRows) else None

    @property
    def reach(self) -> float:
        """Return a size that a row's share of an estimate rarely exceeds."""
        farthest = float(np.linalg.norm(self.atoms, axis=1).max())
        return max(farthest, self.law.reach) if self.law else farthest

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior, tuple(vars(self).values())  # unpickled arrays would be writable
