"""What a density shows of runaway, for the test in `algorithms.runaway`."""

from functools import cache, partial
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Booleans
from meanfield_pde.algorithms.equation import Coefficients, Equation
from meanfield_pde.algorithms.runaway import ESCAPED, WEAK_OVERLAP, diverges, far_field, runs_away
from meanfield_pde.density.method import State
from meanfield_pde.density.stepping.march import Step
from meanfield_pde.equilibrium.gibbs import escapes_without_overlap
from meanfield_pde.equilibrium.potential import potential
from meanfield_pde.model.regularizers import Regularizer

_RISE, _NO_OVERLAP = 1e-9, 1e-3  # in a step; and an overlap whose rise says nothing


def tail_signs(
    equation: Equation, state: State, coefficients: Coefficients
) -> tuple[Booleans, Booleans]:
    """Return for each estimate whether its far drift is outward, and whether its norm escaped."""
    far, slope = far_field(equation)
    is_outward = coefficients.A.diagonal() > coefficients.penalty_weight * slope
    if not is_outward.any():
        return is_outward, is_outward
    return is_outward, np.asarray(equation.weights @ state.squares_beyond(far) > ESCAPED)


class RunawayWatch:
    """The `runaway` flags of one problem's solves."""

    def __init__(self, penalty: Regularizer | None) -> None:
        self._potential = cache(partial(potential, penalty))  # few runs need it

    def flags(self, equation: Equation, state: State, step: Step[Any]) -> Booleans:
        """Return for each estimate whether it runs away or diverges, at a `state` within `step`."""
        if equation.is_free:
            return diverges(equation, state.time, state.moments)
        if equation.phi is None:
            return np.zeros(len(state.moments.Q), bool)
        is_outward, has_escaped = tail_signs(equation, state, step.coefficients)
        size, before = (np.linalg.norm(each.moments.Q, axis=1) for each in (state, step.before))
        has_peaked = (size <= before + _RISE) | (size <= _NO_OVERLAP)
        is_unheld = is_outward & has_peaked & ~has_escaped & (size < WEAK_OVERLAP)
        for i in np.flatnonzero(is_unheld):
            stiffness = step.coefficients.stiffness[i]
            is_unheld[i] = escapes_without_overlap(self._potential(), stiffness)
        return runs_away(is_outward, has_peaked, has_escaped, is_unheld)
