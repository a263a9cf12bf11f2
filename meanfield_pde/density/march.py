"""The march through time at one resolution: the length of each step, and where steps stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.stops import Stopped, Unresolved
from meanfield_pde.equations.protocol import Coefficients

_MOST_REJECTIONS = 30
_MOST_INVARIANT_ERROR = 0.2


@dataclass(frozen=True)
class Step(Generic[S]):
    """An accepted step. `before` is already discretized as `after` is."""

    before: S
    coefficients: Coefficients  # those of `before`
    after: S


class March(Generic[S]):
    def __init__(self, method: DensityMethod[S]) -> None:
        self._method, self._equation = method, method.equation
        self._step_tolerance = 1.5e-2 * method.resolution**-6

    def steps(self, state: S, end: float, span: float | None = None) -> Iterator[Step[S]]:
        """Each step up to `end`. One ends on each breakpoint, and the next is a short one again.

        With the `span` of an earlier march, they are its steps from one of its breakpoints on.
        """
        equation, fineness = self._equation, self._method.resolution**2
        span = end - state.time if span is None else span
        # Finer runs take more steps, however short the span, or their error in time would not show.
        least_rate = max(40 / max(span, 0.2 * equation.time_scale), 5 / span) if span else 0.0
        for stop in *(time for time in equation.breakpoints if state.time < time < end), end:
            dt = 0.01 * equation.time_scale / fineness
            while state.time < stop:
                coefficients = self._coefficients(state)
                adapted = self._method.adapt(state, coefficients)
                if adapted is not state:
                    state, coefficients = adapted, self._coefficients(adapted)
                # Far longer steps would damp a growing mode while it is too small to show as error.
                rate = max(abs(coefficients.A).max(), abs(coefficients.B).max(), least_rate)
                dt = min(dt, 20 / (rate * fineness))
                after, dt = self._controlled_step(state, coefficients, dt, stop)
                yield Step(state, coefficients, after)
                state = after

    def within(self, accepted: Step[S], time: float) -> S:
        """The state inside an accepted step, by a shorter one that leaves the march as it was."""
        if time == accepted.after.time:
            return accepted.after
        state, error = self._method.step(accepted.before, accepted.coefficients, time)
        if not np.isfinite(error):
            raise Unresolved(f"the step to t = {time:g} overflowed")
        return state

    def _coefficients(self, state: S) -> Coefficients:
        if self._equation.invariant_error(state.moments) > _MOST_INVARIANT_ERROR:
            raise Unresolved(f"the conserved moments had drifted far by t = {state.time:g}")
        coefficients = self._equation.coefficients(state.time, state.moments)
        if not np.isfinite(coefficients.A).all():
            raise Stopped(f"the drift became NaN or infinite at t = {state.time:g}")
        return coefficients

    def _controlled_step(
        self, state: S, coefficients: Coefficients, dt: float, stop: float
    ) -> tuple[S, float]:
        """The first step that meets the tolerance, and the length to try next."""
        for rejections in range(_MOST_REJECTIONS):
            time = stop if state.time + 1.05 * dt >= stop else state.time + dt
            if time == state.time:
                break
            after, error = self._method.step(state, coefficients, time)
            change = 0.9 * (self._step_tolerance / (error + 1e-300)) ** (1 / 3)
            if error <= self._step_tolerance:
                return after, (time - state.time) * min(change, 4.0)
            # The error of a stiff transient hardly falls with the step, so do not creep.
            dt = (time - state.time) * (0.25 if rejections else max(change, 0.2))
        raise Stopped(f"no time step, however short, gave a finite result at t = {state.time:g}")
