"""The exact flow of the linear process dδ = (J δ + r) dt + N^½ dW, with J, r and N held fixed."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

from meanfield_pde._support.arrays import Floats

_SHORT = 0.25  # |J| dt


class Propagator(NamedTuple):
    """δ becomes `transition` δ + `response` r, plus a normal vector of covariance `noise`."""

    transition: Floats
    response: Floats
    noise: Floats

    @classmethod
    def over(cls, dt: float, J: Floats, N: Floats) -> "Propagator":
        """Van Loan's (1978) exponential holds exp(−J dt), so it serves a short step, doubled."""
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
