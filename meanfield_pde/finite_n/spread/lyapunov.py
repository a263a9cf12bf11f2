"""The covariance of Q without a penalty: Σ/n, where

    dΣ/dt = J Σ + Σ Jᵀ + Cov(Δ)        Σ(0) = 0

along the overlap ODE, whose Jacobian is J. Each half of a step is exact for the J and Cov(Δ) of
its own end. That is of second order, and a step of any length ends on the right steady covariance.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from math import nextafter
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.finite_n.spread.prediction import Prediction
from meanfield_pde.finite_n.spread.probes import Probes
from meanfield_pde.finite_n.spread.propagator import Propagator
from meanfield_pde.finite_n.spread.step_covariance import StepCovariance
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import OverlapTrajectory, jacobian

# The most that a step may change Q, log τ, and log (1 − |row of Q|²), which scales the noise.
_CHANGES = 0.025, 0.15, 0.3
_LEAST_RESIDUAL = 1e-7
_NEGLIGIBLE = 0.05  # of those changes
_GROWTH = 0.3  # of the largest spread's logarithm, in a step
_FIRST_STEP = 1e-3  # of the time scale
_SHORTEST_STEP = 1e-9  # of the time
_LARGEST_VARIANCE = 1e100  # at a saddle it grows without end


class _Point(NamedTuple):
    time: float
    Q: Floats
    tau: Floats

    def distance(self, other: "_Point") -> float:
        """In steps."""
        residuals = [(1 - (Q**2).sum(1)).clip(0) + _LEAST_RESIDUAL for Q in (self.Q, other.Q)]
        changes = self.Q - other.Q, np.log(self.tau / other.tau), np.log(np.divide(*residuals))
        return max(float(abs(x).max()) / most for x, most in zip(changes, _CHANGES, strict=True))


class _Path:
    """The overlap ODE's solution, and the linear process about it."""

    def __init__(self, problem: Problem, end: float, n: int) -> None:
        self.equation, self._n = OnlineICA(problem, end), n
        self._step_covariance = StepCovariance(problem)
        self._segments = list(OverlapTrajectory(self.equation).advance(end))
        self._last: tuple[_Point, Floats, Floats, Floats] | None = None

    def at(self, time: float) -> _Point:
        Q = self.equation.initial_overlap
        if time > 0:
            segment = self._segments[bisect_left(self._segments, time, key=lambda s: s.end)]
            Q = segment.Q(np.array([time]))[0]
        return _Point(time, Q, self.equation.schedules.tau.at(time))

    def velocity(self, time: float, y: Floats) -> Floats:
        Q = y.reshape(self.equation.initial_overlap.shape)
        return self.equation.overlap_velocity(time, Q).ravel()

    def coefficients(self, point: _Point) -> tuple[Floats, Floats, Floats]:
        """J, Cov(Δ), and the share of the noise that saturation leaves."""
        if self._last is None or point.distance(self._last[0]) > _NEGLIGIBLE:
            J = jacobian(self.velocity, point.time, point.Q.ravel())
            self._last = point, J, *self._step_covariance(point.Q, point.tau, self._n)
        return self._last[1:]


def lyapunov_prediction(
    problem: Problem, times: Floats, n: int, report: Callable[[float], object]
) -> Prediction:
    """`report` gets the share of the time that is done."""
    asked, nodes, covariances = set(times.tolist()), [], []
    for time, covariance, is_linear in _steps(problem, times, n):
        nodes.append((time, covariance.diagonal().copy(), is_linear))
        covariances += [covariance] * (time in asked)
        report(time and time / times[-1])
    at, variance, linear = map(np.array, zip(*nodes, strict=True))
    return Prediction(at, variance, linear, np.array(covariances))


def _steps(problem: Problem, times: Floats, n: int) -> Iterator[tuple[float, Floats, bool]]:
    """The time, Σ/n, and whether that holds: at t = 0, and after steps that end on `times`."""
    path, size = _Path(problem, times[-1], n), problem.k * problem.p
    stops = np.union1d(times, path.equation.breakpoints)
    time, dt = 0.0, _FIRST_STEP * path.equation.time_scale
    covariance, probes = np.zeros((size, size)), Probes(path.velocity, size)
    yield time, covariance, True
    for stop in stops[stops <= times[-1]].tolist():
        while time < stop:
            poll()
            start, end = path.at(time), min(time + dt, stop)
            while (finish := path.at(nextafter(end, time))).distance(start) > 1:
                if end - time < _SHORTEST_STEP * end:  # a pulse of τ that its outline missed
                    break
                end = time + (dt := (end - time) * 0.6)
            J, N, kept = path.coefficients(start)
            with np.errstate(over="ignore", invalid="ignore"):
                flow = Propagator.over((end - time) / 2, J, N / n)
                later_J, N, _ = path.coefficients(finish)
                flow = flow.then(Propagator.over((end - time) / 2, later_J, N / n))
                before, covariance = covariance, flow.covariance(covariance)
            if not covariance.diagonal().max() < _LARGEST_VARIANCE:
                yield from ((t, before * np.nan, False) for t in times[times >= end])
                return
            probes.advance((time, finish.time), (start.Q.ravel(), finish.Q.ravel()), J, flow, kept)
            yield end, (covariance + covariance.T) / 2, probes.are_linear()
            time, dt = end, min(1.5 * dt, _longest_step(end - time, before, covariance))


def _longest_step(last: float, before: Floats, after: Floats) -> float:
    """Such that the steps trace the spread, at the pace that it had in the `last` one."""
    old, new = before.diagonal().max(), after.diagonal().max()
    growth = abs(np.log(new / old)) / 2 if old > 0 and new > 0 else 0
    return float(last * _GROWTH / growth) if growth > 1e-9 else np.inf
