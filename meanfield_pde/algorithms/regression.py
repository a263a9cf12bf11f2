"""Online linear regression, which under L1 is the online LASSO.

A sample's label is c + σε, so the update is the residual g = c + σε − v. With the source's variance
s, and v = Q c + z,

    J = −1        Ψ = s (1 − Q) + Q        C = s (1 − Q)² + S − Q² + σ²

The limit for s = 1 is that of Wang, Mattingly and Lu (arXiv:1712.04332).
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.algorithm import Algorithm, Expectations
from meanfield_pde.model.problem import Problem, table_of


class Regression(Algorithm):
    has_loss = True

    def __init__(self, problem: Problem) -> None:
        self._variance = problem.sources[0].variance
        self._noise = table_of(problem, "rule")["noise"]

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        psi = self._variance * (1 - Q) + Q
        return Expectations(-np.ones((1, 1)), psi, self._residual(Q, S) + self._noise**2)

    def excess_loss(self, Q: Floats, S: Floats) -> Floats:
        return self._residual(Q, S)[..., 0, 0] / 2

    def _residual(self, Q: Floats, S: Floats) -> Floats:
        """Return E(c − v)². Rounding may take S below Q² as x nears u."""
        return np.asarray(self._variance * (1 - Q) ** 2 + np.maximum(S - Q * Q, 0))


THEORY = Regression
