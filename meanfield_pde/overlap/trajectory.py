"""The overlaps' `Trajectory` without a penalty, where they obey dQ/dt = A Q + B."""

from collections.abc import Callable, Iterator
from functools import partial
from math import nextafter
from typing import Any

import numpy as np
from scipy.integrate import DOP853, Radau
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equations.trajectory import Segment
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem, require_problem, table_of

# Learning has rates of order τ and forgetting of order τ², so a long run is stiff. It turns
# implicit after a number of steps that pays for the Jacobian, if that is small enough to factor.
_EXPLICIT_STEPS = 150
_LARGEST_JACOBIAN = 1000
_NEWTON_TOL = 0.03  # of a step's; SciPy's own lies below the rounding of a Fourier series
_SHIFT = 1e-6  # of an overlap, for a central difference
_LARGEST_SPECTRUM = 400  # beyond this, Arnoldi's method finds its edge

_Velocity = Callable[[float, Floats], Floats]


def require_no_penalty(value: Any, call: str) -> Problem:
    """A problem whose overlaps close."""
    problem = require_problem(value)
    if problem.regularizer is not None:
        raise refusal(
            "regularizer.strength",
            table_of(problem, "regularizer")["strength"],
            f"{call} rests on the overlap ODE, which holds only without a penalty. "
            "Use solve, or remove the regularizer",
        )
    return problem


class OverlapTrajectory:
    def __init__(self, equation: OnlineICA, tolerance: float = 1e-10) -> None:
        self._equation, self._accuracy = equation, {"rtol": tolerance, "atol": tolerance / 100}
        self.time, self.change, self.running_away = 0.0, np.inf, False
        self.Q = equation.initial_overlap  # at `time`
        self._steps = 0
        self._dt: float | None = None  # the last whole step

    def advance(self, end: float) -> Iterator[Segment]:
        before = self.Q
        for stop in *(time for time in self._equation.breakpoints if self.time < time < end), end:
            yield from self._steps_to(stop)
        self.change = float(abs(self.Q - before).max())

    def growth_rate(self) -> float:
        """The largest real part in the Jacobian's spectrum."""
        y = self.Q.ravel()
        if len(y) <= _LARGEST_SPECTRUM:
            return float(np.linalg.eigvals(jacobian(self._velocity, self.time, y)).real.max())
        slope = partial(_slope, self._velocity, self.time, y)
        operator, guess = LinearOperator((len(y),) * 2, slope, dtype=float), np.cos(range(len(y)))
        try:
            return float(eigs(operator, 1, which="LR", v0=guess, tol=0.05, maxiter=200)[0][0].real)
        except ArpackNoConvergence:
            return np.nan

    def _velocity(self, time: float, y: Floats) -> Floats:
        return self._equation.overlap_velocity(time, y.reshape(self.Q.shape)).ravel()

    def _steps_to(self, stop: float) -> Iterator[Segment]:
        shape, last = self.Q.shape, nextafter(stop, -np.inf)

        def velocity(time: float, y: Floats) -> Floats:
            return self._velocity(min(time, last), y)

        stepper = None
        while self.time < stop:
            stiff = _EXPLICIT_STEPS + self.Q.size <= self._steps
            method = Radau if stiff and self.Q.size <= _LARGEST_JACOBIAN else DOP853
            # Trial steps that are far too long overflow the polynomials, and are then rejected.
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                if stepper is None or not isinstance(stepper, method):
                    options: dict[str, Any] = {"jac": partial(jacobian, velocity)}
                    options = self._accuracy | (options if method is Radau else {})
                    options["first_step"] = self._dt and min(self._dt, stop - self.time)
                    stepper = method(velocity, self.time, self.Q.flatten(), stop, **options)
                    stepper.newton_tol = _NEWTON_TOL
                failure = stepper.step()
            if failure:
                raise RunError(f"The overlap ODE stopped at t = {self.time:g}. {failure}")
            self.time, self.Q, self._steps = stepper.t, stepper.y.reshape(shape), self._steps + 1
            self._dt = stepper.step_size if self.time < stop else self._dt
            yield _segment(stepper.dense_output(), shape)


def jacobian(velocity: _Velocity, time: float, y: Floats) -> Floats:
    """SciPy's own differences shrink with y, and drown in rounding as an overlap decays to 0."""
    return np.transpose([_slope(velocity, time, y, direction) for direction in np.eye(len(y))])


def _slope(velocity: _Velocity, time: float, y: Floats, direction: Floats) -> Floats:
    shift = _SHIFT * direction.ravel()
    return (velocity(time, y + shift) - velocity(time, y - shift)) / (2 * _SHIFT)


def _segment(curve: Any, shape: tuple[int, ...]) -> Segment:
    return Segment(curve.t_old, curve.t, lambda times: curve(times).T.reshape(-1, *shape))
