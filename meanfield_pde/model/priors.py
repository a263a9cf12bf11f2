"""The law of one row of the components."""

from dataclasses import dataclass

from meanfield_pde._arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Prior:
    """Atoms with positive weights and E[u uᵀ] = I. The arrays are read-only."""

    atoms: Floats  # (atom, source)
    weights: Floats  # (atom,)
    matrix: Floats | None = None  # (row, source) with UᵀU = nI, if the prior came from one
    labels: Integers | None = None  # (row,): the atom that stands for each row of `matrix`
