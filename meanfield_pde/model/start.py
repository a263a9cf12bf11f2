"""Where the estimates start."""

from dataclasses import dataclass

import numpy as np

from meanfield_pde._support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Start:
    """x = Q₀ u + (I − Q₀Q₀ᵀ)^½ z, where z has independent entries of the given `shape`."""

    overlap: Floats  # (estimate, source)
    shape: str = "gaussian"

    @property
    def spread(self) -> Floats:
        """The symmetric root (I − Q₀Q₀ᵀ)^½."""
        Q = self.overlap
        variances, directions = np.linalg.eigh(np.eye(len(Q)) - Q @ Q.T)
        root: Floats = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
        return root
