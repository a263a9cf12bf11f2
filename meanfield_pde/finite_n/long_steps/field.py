"""The drift A X + B U − c φ(X) and the diffusion D of `algorithms.fokker_planck`, for many runs.

A Euclidean step also stretches X by 1 + τ E f′/n on average. The limit does not see that, but at
finite n the orthogonalization divides the rest of the step by it. So τ is divided by it here.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.algorithms.ica import score_moments
from meanfield_pde.finite_n.long_steps.kernels.matrices import stacked_coefficients
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.stepwise import Stepwise


class Field(NamedTuple):
    """The moments and the coefficients of each run at one step."""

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
    """The fields of one problem in dimension n. Unless it `has_samples`, f counts as 0."""

    def __init__(self, problem: Problem, schedules: Schedules, n: int, has_samples: bool) -> None:
        self.n, self.schedules = n, schedules
        self.tau, self.strength = (Stepwise(schedule, n) for schedule in schedules)
        self.moments = score_moments(score_of(problem), problem.sources) if has_samples else None
        self._constraint = Constraint.of(problem)

    def field(self, Q: Floats, R: Floats, steps: Integers) -> Field:
        if self.moments:
            psi, C, slope = self.moments.stacked(Q)
        else:
            psi, C, slope = np.zeros(Q.shape), np.zeros(R.shape), np.zeros(Q.shape[:2])
        tau = self.tau.at(steps)
        if not self._constraint.is_tangent:  # the floor is met only where single samples are large
            tau = tau / np.maximum(1 + tau * slope / self.n, 0.5)
        coefficients = stacked_coefficients(
            Q, R, psi, C, tau, self.strength.at(steps), *self._constraint.shares
        )
        return Field(Q, R, tau, psi, C, slope, *coefficients)

    def response(self, frame: Floats, sums: Floats, tau: Floats) -> Floats:
        """Return Q's change, to first order, by samples with the `sums` [f cᵀ, f zᵀ, f fᵀ]/n.

        They act as Ψᵀ and C do, with the `frame` [Q, S] in the place of Q.
        """
        k, size = frame.shape[1:]
        psi, C, shares = sums[..., :size].copy(), sums[..., size:].copy(), self._constraint.shares
        A, B, _, _ = stacked_coefficients(frame, 0 * C, psi, C, tau, 0 * tau, *shares)
        return np.asarray(A @ frame[..., :-k] + B[..., :-k])
