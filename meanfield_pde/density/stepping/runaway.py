"""Recognizing the regime in which an estimate's norm escapes into ever fewer coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde.algorithms.equation import Equation, PenaltyGradient
from meanfield_pde.density.method import State
from meanfield_pde.density.stepping.march import Step

_FAR = 4.0  # beyond the largest entry of any atom
ESCAPED = 0.05  # the share of the norm out there that counts as an escape
WEAK_OVERLAP = 0.25  # an overlap this small no longer holds the density together


def far_field(equation: Equation) -> tuple[float, float]:
    """The |x| at which the tails begin, and the lesser of φ(x)/x at either end, far beyond it."""
    far = float(abs(equation.atoms).max()) + _FAR
    ends = 100 * far * np.array([-1.0, 1.0])
    with np.errstate(all="ignore"):  # a user's φ may overflow so far out
        return far, float(np.min(equation.phi(ends) / ends)) if equation.phi else 0.0


def running_away(equation: Equation, state: State, step: Step[Any]) -> NDArray[np.bool_]:
    """For each estimate, at a `state` within `step`: the drift far out points outward, the overlap
    is not rising, and either the norm has begun to escape or no steady state could hold it."""
    (A, _, D, c), phi = step.coefficients, equation.phi
    flags = np.zeros(len(A), bool)
    if phi is None:
        return flags
    overlaps = np.linalg.norm(state.moments.Q, axis=1)
    rising = overlaps > np.linalg.norm(step.before.moments.Q, axis=1) + 1e-9
    far, slope = far_field(equation)
    for i in range(len(A)):
        if A[i, i] > float(c[i]) * slope and not (rising[i] and overlaps[i] > 1e-3):
            flags[i] = (overlaps[i] < WEAK_OVERLAP and _held_variance(phi, c[i] / D[i, i]) < 1) or (
                equation.weights @ state.squares_beyond(far)[:, i] > ESCAPED
            )
    return flags


def _held_variance(phi: PenaltyGradient, stiffness: float) -> float:
    """The most that a steady state at Q = 0 can hold of E[x²]: that of exp(−stiffness Φ)."""
    x = np.sinh(np.linspace(-8, 8, 4001)) / 10
    middles, widths = (x[1:] + x[:-1]) / 2, np.diff(x)
    rises = stiffness * phi(middles) * widths
    potential = np.cumsum(rises) - rises / 2
    return float(np.average(middles**2, weights=np.exp(potential.min() - potential) * widths))


def runaway_message(estimate: int, time: float) -> str:
    return (
        f"Estimate {estimate} is running away at t = {time:g}: the penalty is too strong for this"
        " learning rate and overlap, so most coordinates collapse to zero while the norm escapes"
        " into ever fewer, ever larger ones. The solver follows the tail, but the estimate is not"
        " learning, and SGD will agree only while n times the tail's mass is large. Lower"
        " regularizer.strength, or raise tau or the initial overlap."
    )
