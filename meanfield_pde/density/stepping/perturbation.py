"""Small perturbations of a density, and whether they grow: the power method.

The perturbed state has the cells and the steps of the plain one, so their errors cancel in the
difference.
"""

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.algorithms.equation import Coefficients, squared_length
from meanfield_pde.algorithms.steady_state import relaxation_rates
from meanfield_pde.density.grid.tableau import FIRST_STAGE_WEIGHT
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.method import DensityMethod, S, at_time
from meanfield_pde.density.stops import Unresolved

Rows = Booleans | slice  # some of the estimates

PERTURBATION = 1e-6  # of an overlap: small enough to be linear, and far above rounding

_INSTANT = 1e-30  # a step in which the equation's own terms do nothing
_STILL = 0.01  # the most by which Q may move meanwhile
_GONE, _GROWN = 1e-4, 1e3  # what is left of a perturbation, once the answer is plain
_TRANSIENT_STEPS = 24  # after which the modes as fast as the equation's terms have gone
_ONE_MODE = 0.01  # the share of the change that may be off the perturbation's own direction
_GRID_RATE = 1e-2  # that a neutral mode gets from the error in space, at resolution 1; relative


def least_rate(
    method: DensityMethod[S], state: S, coefficients: Coefficients, rows: Rows = slice(None)
) -> float:
    """Return the least rate of a mode of these estimates that cannot be the error of the grids."""
    rates = relaxation_rates(coefficients, squared_length(method.equation, state.moments))
    return _GRID_RATE * method.resolution**-ORDER * float(rates[rows].min())


def shifted(method: DensityMethod[S], state: S, shift: Floats, turn: Floats | float = 0.0) -> S:
    """Return the state with Q larger by a small `shift`, and an E[x xᵀ] that its constraint allows.

    Each x moves by a linear function of x and u. The matrix `turn` is added to that, and must be
    antisymmetric under a constraint.
    """
    Q, zero = state.moments.Q, np.zeros_like(state.moments.second)
    Q = 0 * Q if method.equation.is_free else Q  # nothing need then be taken back
    B = np.linalg.solve(np.eye(Q.shape[1]) - Q.T @ Q, shift.T).T
    speed = 1 / (_INSTANT * FIRST_STAGE_WEIGHT)  # later stages take the equation's coefficients
    push = Coefficients(speed * (turn - B @ Q.T), speed * B, zero, zero[0])
    after, error = method.step(at_time(state, 0.0), push, _INSTANT)
    if not np.isfinite(error):
        raise Unresolved(f"a small perturbation overflowed at t = {state.time:g}")
    return at_time(after, state.time)


def growth_rate(
    method: DensityMethod[S], state: S, longest: float, rows: Rows = slice(None)
) -> float:
    """Return the rate of the mode that outlasts the others, or NaN, from a look of `longest`.

    It perturbs and watches the estimates in `rows`, by default all.
    """
    equation, (k, p) = method.equation, state.moments.Q.shape
    is_pushed = np.zeros(k)
    is_pushed[rows] = 1
    coefficients = equation.coefficients(state.time, state.moments)
    fastest = float(relaxation_rates(coefficients, squared_length(equation, state.moments)).max())
    dt, gaps = longest / max(8, fastest * longest), list[Floats]()

    def step(state: S) -> S:
        coefficients = equation.coefficients(state.time, state.moments)
        after, error = method.step(state, coefficients, state.time + dt)
        if not np.isfinite(error):
            raise Unresolved("a step overflowed")
        return after

    rng, Q = np.random.default_rng(0), state.moments.Q
    push, turn = (PERTURBATION * rng.uniform(0.5, 1.5, (k, n)) * is_pushed[:, None] for n in (p, k))
    if not equation.is_free:
        turn = np.tril(turn * is_pushed, -1)
        push, turn = push - push @ Q.T @ Q, turn - turn.T
    try:
        perturbed = shifted(method, state, push, turn)
        while len(gaps) * dt <= longest:
            poll()
            ours, theirs = state.moments, perturbed.moments
            of_Q, *squares = (b - a for a, b in zip(ours, theirs, strict=True))
            watched = (each[:, rows] for each in squares[: 1 + equation.is_free])
            gaps.append(np.hstack([of_Q, *watched])[rows].ravel())
            has_moved = abs(ours.Q - Q)[rows].max() > _STILL
            if has_moved or _is_plain(gaps, longest / dt):
                break
            state, perturbed = step(state), step(perturbed)
    except Unresolved:
        return np.nan
    half = (len(gaps) - 1) // 2
    before, after = (np.linalg.norm(gap) + 1e-300 for gap in (gaps[half], gaps[-1]))
    if has_moved and after <= before:
        return np.nan  # a decay on the way to another state says nothing of this one
    return float(np.log(after / before) / ((len(gaps) - 1 - half) * dt))


def _is_plain(gaps: list[Floats], most_steps: float) -> bool:
    """Return whether the perturbation has gone or grown, hardly changes, or is a single mode."""
    first, middle, last = gaps[0], gaps[len(gaps) // 2], gaps[-1]
    if not _GONE * abs(first).max() < abs(last).max() < _GROWN * abs(first).max():
        return True
    if len(gaps) < _TRANSIENT_STEPS:
        return False
    change = abs(last - middle).max()
    if change * most_steps < abs(last).max() * len(gaps) / 2:
        return True
    aside = last - middle * (last @ middle) / (middle @ middle)
    return bool(abs(aside).max() <= _ONE_MODE * change)
