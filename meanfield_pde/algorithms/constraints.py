"""What holds the estimates after each step: an orthogonalization, or nothing.

A step that would change E[x xᵀ] by M + Mᵀ is undone by the drift −T(M) x, where

    T(M) = L ∘ (M + Mᵀ)

L holds the shares in which two estimates give way to each other. Under Gram–Schmidt the later one
gives way, so L is lower triangular. Under Löwdin both do, by half. With no constraint, L = 0.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem


class Constraint(NamedTuple):
    """The tangent gradient shares a step's first order equally, so there are two L (k, k)."""

    of_noise: Floats  # L of T, for the second order of a step
    of_drift: Floats  # L of T′, for its first order

    @classmethod
    def of(cls, problem: Problem) -> "Constraint":
        k, equal = problem.k, np.full((problem.k, problem.k), 0.5)
        named = {"none": np.zeros((k, k)), "lowdin": equal}
        shares = named.get(problem.orthogonalization, np.tri(k) - np.eye(k) / 2)
        return cls(shares, equal if problem.gradient == "tangent" else shares)

    @property
    def is_free(self) -> bool:
        """Whether E[x xᵀ] may move. If not, it stays I."""
        return not self.of_noise[0, 0]

    @property
    def leaves_the_first_alone(self) -> bool:
        """Whether the first estimate moves as if there were no others."""
        return not self.of_drift[0, 1:].any()

    def error(self, S: Floats) -> float:
        """Return how far the second moment S is from what the constraint keeps."""
        return 0.0 if self.is_free else float(abs(S - np.eye(len(S))).max())

    def damping(self, A: Floats, S: Floats) -> Floats:
        """Return the drift that makes that error die at the rate A_ii + A_jj at which it grows."""
        rates = A.diagonal()
        growth = np.maximum(rates[:, None] + rates, 0) * (S - np.eye(len(S)))
        return np.asarray(-self.of_drift * (growth + growth.T))
