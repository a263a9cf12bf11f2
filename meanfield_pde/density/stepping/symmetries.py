"""Which overlaps the equation keeps at exactly 0, where a grid would give them its error.

That depends on the symmetries of φ, the score, the sources and the prior. Rather than list them,
this pushes a mean of x that has no other symmetry along each term of the equation, and sees which
overlaps it gains.
"""

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.algorithms.equation import Equation, Moments
from meanfield_pde.algorithms.steady_state import generic_overlaps, relaxation_rates

Entries = Booleans  # (k, p)

_ROUNDING = 1e-10
_PUSH = 0.3  # along each term
_ROUNDS = 3  # of pushes, so that each term acts on what the others have done


def stay_zero(equation: Equation, time: float, zero: Entries) -> Entries:
    """Return those of the overlaps that are `zero` at this time which the others never move."""
    while zero.any() and (gained := zero & _gained(equation, time, ~zero)).any():
        zero = zero & ~gained
    return zero


def drivers(equation: Equation, time: float, zero: Entries) -> Booleans:
    """Return which of the overlaps that stay `zero` move which: (driven, driver), both flat."""
    out = np.zeros((zero.size, zero.size), bool)
    for entry in np.flatnonzero(zero):
        others = zero & (np.arange(zero.size) != entry).reshape(zero.shape)
        out[:, entry] = (zero & ~stay_zero(equation, time, others)).ravel()
    return out


def _gained(equation: Equation, time: float, present: Entries) -> Entries:
    u, Q, k = equation.atoms, generic_overlaps(present.shape) * present, len(present)
    weights, shift = equation.weights, 0.0 if equation.phi is None or equation.phi.is_odd else 1.0
    mean = u @ Q.T
    for _ in range(_ROUNDS):
        phi: Floats = np.tanh(mean + shift)
        R = mean.T * weights @ phi
        A, B, _D, c = coefficients = equation.coefficients(time, Moments(Q, R, np.eye(k)))
        rates = relaxation_rates(coefficients) + 1e-300
        mean = mean + _PUSH * ((mean @ A.T + u @ B.T) / rates - (c != 0) * phi)
    return np.asarray(abs(mean.T * weights @ u) > _ROUNDING)
