"""The linear process dδ = (J δ + r) dt + N^½ dW, by which a run strays from the limit's Q."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from meanfield_pde._support.arrays import Booleans, Floats

MOST_ESCAPED = 1 / 300  # of the runs, while a prediction holds. More would widen the spread
_SHORT = 0.25  # |J| dt


class Prediction(NamedTuple):
    """The spread of Q at one n. `nodes` run from 0, trace it, and include the times asked for."""

    nodes: Floats
    variance: Floats  # (node, k p)
    is_linear: Booleans  # (node,)
    covariance: Floats  # (time, k p, k p)


class Propagator(NamedTuple):
    """The exact flow over a step, with J, r and N held fixed.

    δ becomes `transition` δ + `response` r, plus a normal vector of covariance `noise`.
    """

    transition: Floats
    response: Floats
    noise: Floats

    @classmethod
    def over(cls, dt: float, J: Floats, N: Floats) -> "Propagator":
        """Double a short step up to dt, since Van Loan's (1978) exponential holds exp(−J dt)."""
        size = len(J)
        doublings = math.ceil(math.log2(max(np.linalg.norm(J, 1) * dt / _SHORT, 1)))
        dt /= 2**doublings
        whole = expm(dt * np.block([[-J, N], [np.zeros_like(J), J.T]]))
        transition = whole[size:, size:].T
        response = dt * (transition + np.eye(size)) / 2
        flow = cls(transition, response, transition @ whole[:size, size:])
        for _ in range(doublings):
            flow = flow.then(flow)
        return flow

    def then(self, later: "Propagator") -> "Propagator":
        return Propagator(
            later.transition @ self.transition,
            later.transition @ self.response + later.response,
            later.covariance(self.noise),
        )

    def covariance(self, before: Floats) -> Floats:
        return np.asarray(self.transition @ before @ self.transition.T + self.noise)
