"""The overlap ODE's solution, and the coefficients of the linear process about it."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.finite_n.long_steps.tails import large_values
from meanfield_pde.finite_n.spread.step_covariance import StepCovariance
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import OverlapTrajectory, jacobian

# The most that a step may change Q, and the logarithms of what scales the noise: of τ, of
# 1 − |row of Q|², and of the part of v that a source's large values make.
_CHANGES = 0.025, 0.15, 0.3, 0.1
_LEAST_RESIDUAL = 1e-7
_IDLE = 1e-3  # τ t, below which a change of τ hardly matters
_NEGLIGIBLE = 0.05  # of those changes
_FELT = 0.1  # a large value times its overlap's spread: from here on it alters the noise


class Point(NamedTuple):
    time: float
    Q: Floats
    tau: Floats


class Coefficients(NamedTuple):
    J: Floats
    noise: Floats  # Cov(Δ)
    kept: Floats  # the deviation of SGD's whole step at this n, over that of Δ, for each entry


class Path:
    """The limit's Q up to the time `end`, with the noise about it in dimension n."""

    def __init__(self, problem: Problem, end: float, n: int) -> None:
        self.end, self.n, self.large_values = end, n, large_values(problem)
        self.equation, self.step_covariance = FokkerPlanck(problem, end), StepCovariance(problem, n)
        self._segments = list(OverlapTrajectory(self.equation).advance(end))
        self._last: tuple[Point, Floats, Coefficients] | None = None

    def at(self, time: float) -> Point:
        Q = self.equation.initial_overlap
        if time > 0:
            segment = self._segments[bisect_left(self._segments, time, key=lambda s: s.end)]
            Q = segment.Q(np.array([time]))[0]
        return Point(time, Q, self.equation.schedules.tau.at(time))

    def distance(self, first: Point, second: Point) -> float:
        """Return how many steps lie between two points."""
        idle = _IDLE / max(first.time, second.time, self.equation.time_scale)

        def scales(point: Point) -> tuple[Floats, ...]:
            residual = (1 - (point.Q**2).sum(1)).clip(0) + _LEAST_RESIDUAL
            from_large_values = np.arcsinh(point.Q * self.large_values)
            return point.Q, np.log(point.tau + idle), np.log(residual), from_large_values

        changes = zip(scales(first), scales(second), _CHANGES, strict=True)
        return max(float(abs(a - b).max()) / most for a, b, most in changes)

    def velocity(self, time: float, y: Floats) -> Floats:
        Q = y.reshape(self.equation.initial_overlap.shape)
        return self.equation.overlap_velocity(time, Q).ravel()

    def coefficients(self, point: Point, covariance: Floats) -> Coefficients:
        """Return J and the noise at a point, about which the runs have this covariance."""
        spread = np.sqrt(covariance.diagonal().clip(0, 1)).reshape(point.Q.shape)
        felt = np.where(spread * self.large_values > _FELT, spread, 0)
        if (
            self._last is None
            or self.distance(point, self._last[0]) > _NEGLIGIBLE
            or (abs(felt - self._last[1]) * self.large_values > _FELT / 2).any()
        ):
            J = jacobian(self.velocity, point.time, point.Q.ravel())
            noise, kept = self.step_covariance(point.Q, point.tau, felt)
            self._last = point, felt, Coefficients(J, noise, kept)
        return self._last[2]
