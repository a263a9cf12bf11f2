"""The equation of one estimate that no other disturbs, at any constant τ and λ.

The searches for steady states, folds and basins try many τ and λ, and come back to the same Q. So
those are arguments here, and the algorithm's expectations are remembered.
"""

from functools import lru_cache, partial

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.algorithms.algorithm import Algorithm, Expectations
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.algorithms.fokker_planck import assemble_coefficients

LoneCoefficients = tuple[float, Floats, float, float]  # A at R = 0, B (p,), D and c

_REMEMBERED = 512  # moments whose expectations are kept
_UNIT = np.ones((1, 1))


class LoneEstimate:
    """Q is a row (p,) here, and S a number."""

    def __init__(self, algorithm: Algorithm, constraint: Constraint) -> None:
        self.algorithm, self._constraint, self.is_free = algorithm, constraint, constraint.is_free
        self._shares = tuple(float(each[0, 0]) for each in constraint.shares)
        self._remembered = lru_cache(_REMEMBERED)(partial(_expectations, algorithm))

    def at_resolution(self, resolution: float) -> "LoneEstimate":
        return LoneEstimate(self.algorithm.at_resolution(resolution), self._constraint)

    def expectations(self, Q: Floats, S: float = 1.0) -> Expectations:
        return self._remembered(Q.tobytes(), S)

    def coefficients(
        self, Q: Floats, tau: float, strength: float = 0.0, S: float = 1.0
    ) -> LoneCoefficients:
        return _coefficients(Q, *self._remembered(Q.tobytes(), S), tau, strength, *self._shares)

    def velocity(self, Q: Floats, tau: float) -> Floats:
        """Return dQ/dt without a penalty, at S = 1."""
        J, psi, C = self.algorithm.expectations(Q[None], _UNIT)  # an ODE never repeats a Q
        return _velocity(Q, J, psi, C, tau, *self._shares)

    def steady_tau(self, overlap: float, expectations: Expectations) -> float:
        """Return the τ at which the overlap with a single source stands still; 0 if none."""
        return _steady_tau(overlap, *expectations, *self._shares)


def _expectations(algorithm: Algorithm, overlap: bytes, S: float) -> Expectations:
    return algorithm.expectations(np.frombuffer(overlap)[None], _UNIT if S == 1 else S * _UNIT)


@kernel
def _coefficients(
    Q: Floats,
    J: Floats,
    psi: Floats,
    C: Floats,
    tau: float,
    strength: float,
    of_noise: float,
    of_drift: float,
) -> LoneCoefficients:
    """Call `assemble_coefficients` with k = 1, and with numbers in place of its small arrays."""
    numbers, matrices, rows = np.empty((3, 1)), np.zeros((5, 1, 1)), np.empty((2, 1, len(Q)))
    numbers[0, 0], numbers[1, 0], matrices[0, 0, 0] = tau, strength, of_noise
    matrices[1, 0, 0] = of_drift
    for source in range(len(Q)):
        rows[0, 0, source] = Q[source]
    R, A, B, D, c = matrices[2], matrices[3], rows[1], matrices[4], numbers[2]
    assemble_coefficients(
        rows[0], R, J, psi, C, numbers[0], numbers[1], matrices[0], matrices[1], 0.0, A, B, D, c
    )
    return A[0, 0], B[0], D[0, 0], c[0]


@kernel
def _velocity(
    Q: Floats, J: Floats, psi: Floats, C: Floats, tau: float, of_noise: float, of_drift: float
) -> Floats:
    A, velocity, _, _ = _coefficients(Q, J, psi, C, tau, 0.0, of_noise, of_drift)
    for source in range(len(Q)):
        velocity[source] += A * Q[source]
    return velocity


@kernel
def _steady_tau(
    overlap: float, J: Floats, psi: Floats, C: Floats, of_noise: float, of_drift: float
) -> float:
    """Balance the terms of dQ/dt in J and Ψ, which are linear in τ, against the quadratic in C."""
    Q, zero = np.empty(1), np.zeros((1, 1))
    Q[0] = overlap
    linear = _velocity(Q, J, psi, zero, 1.0, of_noise, of_drift)[0]
    quadratic = _velocity(Q, zero, zero, C, 1.0, of_noise, of_drift)[0]
    return float(-linear / quadratic) if quadratic else 0.0
