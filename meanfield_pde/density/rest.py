"""Recognizing a state at rest, so that a march to a very late time need not go on stepping.

It is at rest once nothing but rounding has changed over the later half of the time so far. A mode
that grows from below `_FAINT` is missed, but rounding alone would decide its fate.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.method import State
from meanfield_pde.equations.protocol import Equation

_FIRST_LOOK = 10  # time scales after the equation has ceased to change
_ROUNDING, _FAINT = 1e-11, 1e-13
_WORTH_TRYING = 16  # the time to come, over that gone by
_RADII = 0.5, 2.0  # the shape may relax while the moments stand still


class Rest:
    def __init__(self, equation: Equation, start: float, end: float, tolerance: float) -> None:
        """`tolerance` is that of a step."""
        self._origin, self._end, self._tolerance = max(start, equation.settles_at), end, tolerance
        self._next_look = self._origin + _FIRST_LOOK * equation.time_scale
        self._last: tuple[Floats, Floats] | None = None
        self.is_near = False  # whether shorter steps should try to reach it
        self.is_reached = False

    def watch(self, state: State) -> None:
        if self.is_reached or state.time < self._next_look:
            return
        elapsed, Q = state.time - self._origin, abs(state.moments.Q)
        measures = *state.moments, *map(state.squares_beyond, _RADII)
        now = np.concatenate([each.ravel() for each in measures])
        if self._last is not None:
            change, windows = abs(now - self._last[0]).max(), (self._end - state.time) / elapsed
            grows = (Q - self._last[1] > _FAINT + _ROUNDING * Q).any()
            # Even as a steady drift, the change must stay far below the run's other errors.
            is_still = change <= _ROUNDING and change * windows <= 0.01 * self._tolerance
            self.is_reached = bool(is_still and not grows)
            self.is_near = bool(change <= 10 * self._tolerance and windows >= _WORTH_TRYING)
        self._last, self._next_look = (now, Q), state.time + elapsed
