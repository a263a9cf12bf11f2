"""The drift A X + B U − c φ(X) and the diffusion D of `algorithms.fokker_planck`, for many runs.

A Euclidean step also stretches X by 1 + τ E f′/n on average. The limit does not see that, but at
finite n the orthogonalization divides the rest of the step by it. So τ is divided by it here.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.algorithms.ica import cumulants
from meanfield_pde.algorithms.scores.general import GeneralScore
from meanfield_pde.finite_n.long_steps.kernels.matrices import closed_forms, stacked_coefficients
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.stepwise import Stepwise

_POWERS = {"x": 1, "x^2": 2, "x^3": 3}


class Field(NamedTuple):
    """What holds for each run at one step."""

    Q: Floats
    R: Floats  # with φ at unit strength
    tau: Floats
    psi: Floats  # Ψᵀ, (run, k, p)
    C: Floats
    slope: Floats  # E f′(v)
    A: Floats
    B: Floats
    D: Floats
    c: Floats


class Dynamics:
    """The fields of one problem in dimension n. Without the samples' share, f counts as 0."""

    def __init__(
        self, problem: Problem, schedules: Schedules, n: int, has_samples: bool = True
    ) -> None:
        self.n, self.schedules = n, schedules
        self.tau, self.strength = (Stepwise(schedule, n) for schedule in schedules)
        self._power = _POWERS.get(problem.score.name, 0) if has_samples else 1
        self._sign = float(problem.score.sign) * has_samples
        self._kappa = cumulants(problem.sources)
        self.general = None if self._power else GeneralScore(problem.score, problem.sources, False)
        self._is_tangent = problem.gradient == "tangent"
        self._constraint = Constraint.of(problem)

    def field(self, Q: Floats, R: Floats, steps: Integers) -> Field:
        psi, C, slope = self._score_moments(Q)
        tau = self.tau.at(steps)
        if not self._is_tangent:  # the floor is met only where single samples are large
            tau = tau / np.maximum(1 + tau * slope / self.n, 0.5)
        coefficients = stacked_coefficients(
            Q, R, psi, C, tau, self.strength.at(steps), *self._constraint
        )
        return Field(Q, R, tau, psi, C, slope, *coefficients)

    def _score_moments(self, Q: Floats) -> tuple[Floats, Floats, Floats]:
        if not self._sign:
            return np.zeros(Q.shape), np.zeros((*Q.shape[:2], Q.shape[1])), np.zeros(Q.shape[:2])
        if self.general:
            psi, C, slopes = zip(*map(self.general.with_slope, np.nan_to_num(Q)), strict=True)
            return np.array(psi).mT.copy(), np.array(C), np.array(slopes)
        slope = np.full(Q.shape[:2], self._sign * (self._power == 1))
        if self._power == 3:
            slope = 3 * self._sign * (1 + (Q * Q * (self._kappa[2] - 1)).sum(2))
        return *closed_forms(Q, self._power, self._sign, self._kappa, False), slope

    def response(self, frame: Floats, sums: Floats, tau: Floats) -> Floats:
        """Q's change, to first order, by samples with the `sums` [f cᵀ, f zᵀ, f fᵀ]/n.

        They act as Ψᵀ and C do, with the `frame` [Q, S] in the place of Q.
        """
        k, size = frame.shape[1:]
        psi, C = sums[..., :size].copy(), sums[..., size:].copy()
        A, B, _, _ = stacked_coefficients(frame, 0 * C, psi, C, tau, 0 * tau, *self._constraint)
        return np.asarray(A @ frame[..., :-k] + B[..., :-k])
