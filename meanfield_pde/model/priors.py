"""The law of one row of the components."""

from dataclasses import dataclass
from typing import Any

from meanfield_pde._support.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Prior:
    """Atoms with positive weights and E[u uᵀ] = I. The arrays are read-only."""

    atoms: Floats  # (atom, source)
    weights: Floats  # (atom,)
    matrix: Floats | None = None  # (row, source) with UᵀU = nI, if the prior came from one
    labels: Integers | None = None  # (row,): the atom that stands for each row of `matrix`
    moved: float = 0.0  # the largest relative change of a column when it was made orthogonal
    reduction_error: float | None = None  # √E|row − its atom|²; None if the atoms were given

    def __post_init__(self) -> None:
        for array in self.atoms, self.weights, self.matrix, self.labels:
            if array is not None:
                array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior, tuple(vars(self).values())  # unpickled arrays would be writable
