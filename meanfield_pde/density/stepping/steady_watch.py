"""Watching a march for a steady state, so that it need not step on to a very late time."""

from functools import partial
from typing import Generic

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.algorithms.equation import Coefficients, squared_length
from meanfield_pde.algorithms.steady_state import DRIFT_OF_A_RATE, LongRun, steadiness
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.stepping.perturbation import growth_rate, least_rate

_FIRST_LOOK = 10  # time scales after the equation has ceased to change
_WORTH_TRYING = 8  # the time to come, over that gone by
_RADII = 0.5, 2.0  # the shape may relax while the moments stand still
_NEAR = 10  # a change, in units of a step's tolerance, that may be no more than ringing
_NEGLIGIBLE = 0.01  # a change in the same units, even if it went on to the stretch's end
_ROUNDING = 1e-11


class SteadyWatch(Generic[S]):
    """The watch over one stretch between breakpoints, from `start` to `end`.

    It compares the state with itself whenever the time since the last change has doubled.
    """

    def __init__(
        self, method: DensityMethod[S], start: float, end: float, tolerance: float, holds: bool
    ) -> None:
        """`tolerance` is that of a step. Unless it `holds`, it says only if a state is near."""
        self._method, self._end, self._tolerance, self._holds = method, end, tolerance, holds
        self._origin = max(start, method.equation.constant_since(end))
        self._next_look = self._origin + _FIRST_LOOK * method.equation.time_scale
        self._last: tuple[float, Floats] | None = None
        self._move = np.zeros(0)  # between the last two looks
        self.is_near = False  # whether shorter steps should damp the ringing
        self.is_reached = False
        self.unseen_drift = 0.0  # the speed at which a state that is held may in truth move

    def watch(self, state: S, coefficients: Coefficients, is_growing: bool) -> None:
        """Look at the state after a step, and at whether a faint overlap `is_growing`."""
        if self.is_reached or state.time < self._next_look:
            return
        elapsed, last = state.time - self._origin, self._last
        measures = *state.moments, *map(state.squares_beyond, _RADII)
        now = np.concatenate(measures, axis=None)
        self._last, self._next_look = (state.time, now), state.time + elapsed
        if last is None:
            return
        span, move, before = state.time - last[0], now - last[1], self._move
        change = float(abs(move).max()) / squared_length(self._method.equation, state.moments)
        windows = (self._end - state.time) / elapsed
        # What is left of a transient keeps its direction, and so does a drift.
        jitters = self.is_near and move @ before <= 0
        self.is_near = change <= _NEAR * self._tolerance and windows >= _WORTH_TRYING
        self._move = move
        if is_growing or not self._holds or windows < _WORTH_TRYING:
            return
        still = self._tolerance if jitters else _NEGLIGIBLE * self._tolerance / windows
        if not (learning := _learning(coefficients)).any():
            self.is_reached = not coefficients.A.any()
            return
        least = least_rate(self._method, state, coefficients, learning)
        rate = partial(growth_rate, self._method, state, span, learning)
        verdict = steadiness(change, span, rate, max(still, _ROUNDING), least)
        self.is_reached = verdict is not LongRun.UNDECIDED
        self.unseen_drift = DRIFT_OF_A_RATE * least if verdict is LongRun.NEUTRAL else 0.0


def _learning(coefficients: Coefficients) -> Booleans:
    """Return which estimates have a rate above 0. The others stay wherever they are put."""
    _, B, D, c = coefficients
    return np.asarray(B.any(axis=1) | D.any(axis=1) | (c != 0))
