"""The Fokker–Planck equation of a problem, from its algorithm, its constraint and its schedules.

With τ and λ the diagonal matrices of each estimate's learning rate and strength of penalty,

    B = τ Ψᵀ        D = τ C τ / 2        c = τ λ        A = τ J − T(D) − T′(Jᵀτ + Q Bᵀ − R c)

The `algorithm` gives J, Ψ and C, and the `constraint` gives T and T′. R = E[x φ(x)ᵀ] is at unit
strength here, and results report R λ. Without a penalty the moments obey equations of their own:

    dQ/dt = A Q + B        dS/dt = M + Mᵀ        M = A S + B Qᵀ + D
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np

from meanfield_pde._support.arrays import Floats, for_a_kernel
from meanfield_pde._support.jit import kernel, lean_kernel
from meanfield_pde.algorithms.algorithm import algorithm_of
from meanfield_pde.algorithms.constraints import Constraint
from meanfield_pde.algorithms.cumulative import CUMULATIVE_PHI
from meanfield_pde.algorithms.equation import (
    LEAST_GRID_WIDTH,
    Coefficients,
    InitialLaw,
    Moments,
    PenaltyGradient,
)
from meanfield_pde.algorithms.threshold import Threshold
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, schedules_of
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.model.start import Start

_LEAST_SHARE = 1e-4  # of a start's width, so that its cells stay far above rounding
_ORDINARY_SPREAD = 0.03  # of an estimate when it is first seen, for which a start's width is made
_WORK_OF_A_POINT = 10  # of a cubature rule, in cell updates


class FokkerPlanck:
    """The `Equation` of one problem, up to the time `end`. The solvers learn τ and λ from here."""

    def __init__(self, problem: Problem, end: float = np.inf, start: Start | None = None) -> None:
        """A `start` takes the place of the problem's."""
        start, penalty = start or problem.initial, problem.regularizer
        self.atoms, self.weights = problem.prior.atoms, problem.prior.weights
        self.initial_overlap, self.initial_second_moment = start.overlap, start.second_moment
        self.initial = InitialLaw(self.atoms @ start.overlap.T, start.spread, start.shape)
        self.phi = at_unit_strength(penalty) if penalty else None
        self.algorithm, self.constraint = algorithm_of(problem), Constraint.of(problem)
        self.is_free, self._shares = self.constraint.is_free, self.constraint.shares
        self.keeps_zero_overlap = self.algorithm.keeps_zero_overlap
        self._damps, self._least_variance = False, 0.0
        self._threshold_origin, self._first_spreads = (0.0, 0.0), np.full(problem.k, np.inf)
        self._follow(schedules_of(problem, end))

    def _follow(self, schedules: Schedules) -> None:
        self.schedules = schedules
        # R is reported with λ in it, so steps must end even on the noise of λ.
        stops = np.union1d(schedules.tau.breakpoints_above_noise, schedules.strength.breakpoints)
        self.breakpoints: Sequence[float] = stops.tolist()
        self.time_scale = schedules.time_scale
        self._fixed = None if schedules.varies else (schedules.tau.last, schedules.strength.last)
        is_cumulative = self.phi is not None and self.phi.is_cumulative
        self._threshold = Threshold(schedules, *self._threshold_origin) if is_cumulative else None

    def threshold(self, time: float) -> float:
        return self._threshold(time) if self._threshold else 0.0

    def with_threshold(self, time: float, threshold: float) -> "FokkerPlanck":
        """Return the same equation, with this θ at `time` if its penalty is cumulative."""
        other = copy(self)
        other._threshold_origin = time, threshold  # noqa: SLF001
        return other.with_schedules(self.schedules)

    @property
    def work(self) -> float:
        cubature = self.algorithm.cubature
        return _WORK_OF_A_POINT * cubature.points if cubature else 0.0

    def constant_since(self, time: float) -> float:
        if self._threshold:  # the cells depend on θ
            return time
        return max(schedule.constant_since(time) for schedule in self.schedules)

    def with_schedules(self, schedules: Schedules) -> "FokkerPlanck":
        """Return the same equation with another τ and λ, without expanding the score again."""
        other = copy(self)
        other._follow(schedules)  # noqa: SLF001
        return other

    def on_atoms(self, atoms: Floats, weights: Floats) -> "FokkerPlanck":
        """Return the same equation, with another rule for the expectation over u."""
        other = copy(self)
        other.atoms, other.weights = atoms, weights
        other.initial = self.initial._replace(means=atoms @ self.initial_overlap.T)
        return other

    def seen_at(self, times: Floats) -> "FokkerPlanck":
        """Return the same equation, whose `widened` start is narrow beside the laws at `times`."""
        if self.initial_second_moment.diagonal().all():
            return self
        other, tau = copy(self), self.schedules.tau
        spreads = np.sqrt(tau.integral(0.0, times, power=2))  # roughly, for an estimate from 0
        other._first_spreads = spreads.min(axis=0, initial=np.inf, where=spreads > 0)  # noqa: SLF001
        return other

    def widened(self, width: float) -> "FokkerPlanck":
        """Return the same equation, with densities that a grid can hold.

        A free start is at least so wide, and no density narrows below the `LEAST_GRID_WIDTH`. An
        estimate that starts at 0 is narrower in proportion, if it learns more slowly than another
        or is seen before it has spread far.
        """
        other = copy(self)
        other._least_variance = LEAST_GRID_WIDTH**2  # noqa: SLF001
        if self.is_free:
            start, rates = self.initial.widened(width), self._at(0.0)[0]
            shares = np.where(rates > 0, rates / (rates.max() or 1), 1)
            shares = np.minimum(shares, self._first_spreads / _ORDINARY_SPREAD).clip(_LEAST_SHARE)
            shares[self.initial_second_moment.diagonal() > 0] = 1
            other.initial = start._replace(spread=shares[:, None] * start.spread)
        return other

    def at_resolution(self, resolution: float) -> "FokkerPlanck":
        """Return the same equation, with expectations whose errors fall like the grids'."""
        other = copy(self)
        other.algorithm = self.algorithm.at_resolution(resolution)
        return other

    def damped(self) -> "FokkerPlanck":
        """Return an equation with the same solutions, in which errors of the constraint die.

        While one estimate runs away and others are undecided, they would outgrow any resolution.
        """
        other = copy(self)
        other._damps = True  # noqa: SLF001
        return other

    def coefficients(self, time: float, moments: Moments) -> Coefficients:
        Q, R = for_a_kernel(moments.Q), for_a_kernel(moments.R)
        expectations, k = self.algorithm.expectations(Q, moments.second), len(Q)
        out = Coefficients(np.empty(R.shape), np.empty(Q.shape), np.empty(R.shape), np.empty(k))
        rates, least = self._at(time), self._least_variance
        assemble_coefficients(Q, R, *expectations, *rates, *self._shares, least, *out)
        if self._damps and out.A.diagonal().max() > 0:
            return out._replace(A=out.A + self.constraint.damping(out.A, moments.second))
        return out

    def observed(self, time: float, moments: Moments) -> Moments:
        strength = self._fixed[1] if self._fixed else self.schedules.strength.at(time)
        return Moments(moments.Q, moments.R * strength, moments.second)

    def invariant_error(self, moments: Moments) -> float:
        return self.constraint.error(moments.second)

    def overlap_velocity(self, time: float, Q: Floats) -> Floats:
        """Return dQ/dt (k, p) without a penalty, where S is that of the start."""
        Q, (of_noise, of_drift) = for_a_kernel(Q), self._shares
        J, psi, C = self.algorithm.expectations(Q, self.initial_second_moment)
        return _overlap_velocity(Q, J, psi, C, self._at(time)[0], of_noise, of_drift)

    def moment_velocity(self, time: float, Q: Floats, S: Floats) -> tuple[Floats, Floats]:
        """Return dQ/dt and dS/dt without a penalty."""
        A, B, D, _ = self.coefficients(time, Moments(Q, np.zeros(S.shape), S))
        half = A @ S + B @ Q.T + D
        return A @ Q + B, half + half.T

    def forgetting_rate(self) -> float:
        """Return the last D at Q = 0 and S = I. An overlap fades at this, the slowest rate."""
        self.schedules.require_learning()
        Q = np.zeros(self.initial_overlap.shape)
        noise = self.algorithm.expectations(Q, np.eye(len(Q))).C.diagonal()
        if not noise.all():
            raise InputError("score or rule is zero everywhere, so nothing moves: give another.")
        return float((self.schedules.tau.last**2 * noise).min() / 2)

    def _at(self, time: float) -> tuple[Floats, Floats]:
        return self._fixed or (self.schedules.tau.at(time), self.schedules.strength.at(time))


def at_unit_strength(penalty: Regularizer) -> PenaltyGradient:
    if penalty.cumulative:
        return CUMULATIVE_PHI
    if penalty.function is not None:  # it may change between calls, so it is not remembered
        return PenaltyGradient(penalty.function, penalty.kinks)
    return _remembered(replace(penalty, strength=1.0))


@lru_cache(maxsize=32)
def _remembered(penalty: Regularizer) -> PenaltyGradient:
    return PenaltyGradient(penalty.at_unit_strength, penalty.kinks)


@lean_kernel
def assemble_coefficients(
    Q: Floats,
    R: Floats,
    J: Floats,
    psi: Floats,
    C: Floats,
    tau: Floats,
    strength: Floats,
    of_noise: Floats,
    of_drift: Floats,
    least_variance: float,
    A: Floats,
    B: Floats,
    D: Floats,
    c: Floats,
) -> None:
    """Fill in A, B, D and c by the formulas above, from the `Expectations` and the `Constraint`.

    Where the noise dies away, D stays so large that the variance D/|A| is the `least_variance`.
    """
    k, p = Q.shape
    for i in range(k):
        c[i] = tau[i] * strength[i]
        for m in range(p):
            B[i, m] = tau[i] * psi[i, m]
    for i in range(k):
        for j in range(k):
            D[i, j] = tau[i] * tau[j] / 2 * C[i, j]
            drift = tau[i] * J[i, j] + tau[j] * J[j, i] - R[i, j] * c[j] - R[j, i] * c[i]
            for m in range(p):
                drift += Q[i, m] * B[j, m] + Q[j, m] * B[i, m]
            A[i, j] = tau[i] * J[i, j] - 2 * of_noise[i, j] * D[i, j] - of_drift[i, j] * drift
        D[i, i] = max(D[i, i], -A[i, i] * least_variance)


@kernel
def _overlap_velocity(
    Q: Floats, J: Floats, psi: Floats, C: Floats, tau: Floats, of_noise: Floats, of_drift: Floats
) -> Floats:
    """Return A Q + B at R = 0, from the arguments of `assemble_coefficients`."""
    k, p = Q.shape
    A, D, R, velocity = np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, p))
    strength, c = np.zeros(k), np.zeros(k)
    assemble_coefficients(
        Q, R, J, psi, C, tau, strength, of_noise, of_drift, 0.0, A, velocity, D, c
    )
    for i in range(k):
        for j in range(k):
            for m in range(p):
                velocity[i, m] += A[i, j] * Q[j, m]
    return velocity
