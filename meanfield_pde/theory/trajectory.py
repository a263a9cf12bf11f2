"""Steps of the overlap ODE."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.integrate import DOP853, Radau

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import RunError
from meanfield_pde.model.checks import refusal, require_problem
from meanfield_pde.model.problem import Problem
from meanfield_pde.theory.coefficients import MeanField

# Learning has rates of order τ and forgetting of order τ², so a long run is stiff. It turns
# implicit after a number of steps that pays for the Jacobian, if that is small enough to factor.
_EXPLICIT_STEPS = 150
_LARGEST_JACOBIAN = 1000


def require_no_penalty(value: Any, call: str) -> Problem:
    """A problem whose overlaps close."""
    problem = require_problem(value)
    if problem.regularizer is not None:
        raise refusal(
            "regularizer.strength",
            problem.regularizer.strength,
            f"{call} rests on the overlap ODE, which holds only without a penalty. "
            "Use solve, or remove the regularizer",
        )
    return problem


def steps(field: MeanField, tau: float, end: float, tolerance: float = 1e-10) -> Iterator[Any]:
    """SciPy's stepper after each step from the problem's start to `end`; its `y` is Q, flat."""
    start = field.problem.initial.overlap

    def velocity(_: float, y: Floats) -> Floats:
        return field.overlap_velocity(y.reshape(start.shape), tau).ravel()

    accuracy = {"rtol": tolerance, "atol": tolerance / 100}
    # Trial steps that are far too long overflow the polynomials, and are then rejected.
    with np.errstate(over="ignore", invalid="ignore"):
        stepper = DOP853(velocity, 0.0, start.flatten(), end, **accuracy)
    taken = 0
    while stepper.status == "running":
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if taken == _EXPLICIT_STEPS + start.size and start.size <= _LARGEST_JACOBIAN:
                stepper = Radau(velocity, stepper.t, stepper.y, end, **accuracy)
            failure = stepper.step()
        if failure:
            raise RunError(f"The overlap ODE stopped at t = {stepper.t:g}. {failure}")
        taken += 1
        yield stepper
