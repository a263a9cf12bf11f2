"""The drift A X + B U − c φ(X) and the diffusion D of `equations.online_ica`, for many runs."""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.equations.general_scores import GeneralScore
from meanfield_pde.equations.online_ica import assemble
from meanfield_pde.equations.polynomial_scores import cube_moments, linear_moments, square_moments
from meanfield_pde.equations.score_moments import cumulants
from meanfield_pde.finite_n.long_steps.span import Moments
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.stepwise import Stepwise

_POWERS = {"x": 1, "x^2": 2, "x^3": 3}


class Field(NamedTuple):
    """What holds for each run at one step, where its `Moments` are the first three."""

    Q: Floats
    R: Floats
    pull: Floats
    tau: Floats
    psi: Floats  # Ψᵀ, (run, k, p)
    C: Floats
    A: Floats
    B: Floats
    D: Floats
    c: Floats


class Dynamics:
    """The fields of one problem in dimension n."""

    def __init__(self, problem: Problem, schedules: Schedules, n: int) -> None:
        self.n, self.schedules = n, schedules
        self.tau, self.strength = (Stepwise(schedule, n) for schedule in schedules)
        self._power, self._sign = _POWERS.get(problem.score.name, 0), float(problem.score.sign)
        self._kappa = cumulants(problem.sources)
        self.general = None if self._power else GeneralScore(problem.score, problem.sources, False)
        is_lowdin = problem.orthogonalization == "lowdin"
        self._symmetric = is_lowdin, is_lowdin or problem.gradient == "tangent"

    def field(self, moments: Moments, steps: Integers) -> Field:
        Q, R, _ = moments
        if self.general:
            each = [self.general(overlaps) for overlaps in np.nan_to_num(Q)]
            psi, C = np.array([psi.T for psi, _ in each]), np.array([C for _, C in each])
        else:
            psi, C = _closed_forms(Q, self._power, self._sign, self._kappa, False)
        tau = self.tau.at(steps)
        coefficients = _assembled(Q, R, psi, C, tau, self.strength.at(steps), *self._symmetric)
        return Field(*moments, tau, psi, C, *coefficients)

    def mean_slope(self, Q: Floats) -> Floats:
        """E f′(v), (run, k)."""
        if self.general:
            return np.array([self.general.mean_slope(overlaps) for overlaps in np.nan_to_num(Q)])
        variance = 1 + (Q * Q) @ (self._kappa[2] - 1)
        return self._sign * (3 * (self._power == 3) * variance + (self._power == 1))

    def response(self, frame: Floats, sums: Floats, tau: Floats) -> Floats:
        """Q's change, to first order, by samples with the `sums` [f cᵀ, f zᵀ, f fᵀ]/n.

        They act as Ψᵀ and C do, with the `frame` [Q, S] in the place of Q.
        """
        k, size = frame.shape[1:]
        psi, C = sums[..., :size].copy(), sums[..., size:].copy()
        A, B, _, _ = _assembled(frame, 0 * C, psi, C, tau, 0 * tau, *self._symmetric)
        return np.asarray(A @ frame[..., :-k] + B[..., :-k])


@kernel
def _closed_forms(
    Q: Floats, power: int, sign: float, kappa: Floats, independent: bool
) -> tuple[Floats, Floats]:
    runs, k, p = Q.shape
    all_psi, all_C = np.empty((runs, k, p)), np.empty((runs, k, k))
    for run in range(runs):
        if power == 3:
            psi, C = cube_moments(Q[run], sign, kappa, independent)
        elif power == 2:
            psi, C = square_moments(Q[run], sign, kappa, independent)
        else:
            psi, C = linear_moments(Q[run], sign, kappa, independent)
        for i in range(k):
            for j in range(p):
                all_psi[run, i, j] = psi[j, i]
                if j < k:
                    all_C[run, i, j] = C[i, j]
    return all_psi, all_C


@kernel
def _assembled(
    Q: Floats,
    R: Floats,
    psi: Floats,
    C: Floats,
    tau: Floats,
    strength: Floats,
    symmetric_noise: bool,
    symmetric_drift: bool,
) -> tuple[Floats, Floats, Floats, Floats]:
    """`assemble` for each run."""
    out = np.empty(C.shape), np.empty(Q.shape), np.empty(C.shape), np.empty(tau.shape)
    for r in range(len(Q)):
        A, B, D, c = assemble(
            Q[r], R[r], psi[r], C[r], tau[r], strength[r], symmetric_noise, symmetric_drift
        )
        for i in range(len(A)):
            out[3][r, i] = c[i]
            for j in range(B.shape[1]):
                out[1][r, i, j] = B[i, j]
                if j < len(A):
                    out[0][r, i, j], out[2][r, i, j] = A[i, j], D[i, j]
    return out
