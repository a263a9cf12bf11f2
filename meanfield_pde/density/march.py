"""The march through time at one resolution: the length of each step, and where steps stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.method import DensityMethod, S
from meanfield_pde.density.rest import Rest
from meanfield_pde.density.stops import Stopped, Unresolved
from meanfield_pde.equations.protocol import Coefficients

_MOST_REJECTIONS = 30
_MOST_INVARIANT_ERROR = 0.2
_DAMPED = 1.5  # rate · dt. The feedback is explicit, and longer steps ring about a state at rest
_ROUGH_STEPS = 3  # after a start or a jump, the cusp at a kink forms like √t
_SLOW, _STEADY = 0.1, 1.3


@dataclass(frozen=True)
class Step(Generic[S]):
    """An accepted step. `before` is already discretized as `after` is."""

    before: S
    coefficients: Coefficients  # those of `before`
    after: S
    is_smooth: bool = True  # whether a parabola in time follows it
    is_at_rest: bool = False


def _held(state: S, time: float) -> S:
    return state.blend(time, [], np.zeros(0))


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
        period = 1 if fineness < 4 else max(2, round(fineness / 6))  # steps shrink like 1/fineness
        rest = Rest(equation, state.time, end, self._step_tolerance)
        for stop in *(time for time in equation.breakpoints if state.time < time < end), end:
            dt, last, count = 0.01 * equation.time_scale / fineness, 0.0, 0
            while state.time < stop:
                coefficients = self._coefficients(state)
                if rest.is_reached:  # doubling the steps keeps the path's cubics well posed
                    after = _held(state, min(state.time + dt, stop))
                    yield Step(state, coefficients, after, is_at_rest=True)
                    state, dt = after, 2 * dt
                    continue
                # The density changes little in a few short steps, once their length has settled.
                is_slow = dt * abs(coefficients.A).max() <= _SLOW and dt <= _STEADY * last
                adapts = count % period == 0 or count < _ROUGH_STEPS or not is_slow
                adapted = self._method.adapt(state, coefficients) if adapts else state
                if adapted is not state:
                    state, coefficients = adapted, self._coefficients(adapted)
                # Far longer steps would damp a growing mode while it is too small to show as error.
                rate = max(abs(coefficients.A).max(), abs(coefficients.B).max(), least_rate)
                dt = min(dt, 20 / (rate * fineness), _DAMPED / rate if rest.is_near else np.inf)
                after, dt = self._controlled_step(state, coefficients, dt, stop)
                yield Step(state, coefficients, after, count >= _ROUGH_STEPS)
                state, last, count = after, after.time - state.time, count + 1
                rest.watch(state)

    def within(self, accepted: Step[S], times: Floats, interpolates: bool) -> Iterator[S]:
        """The states at some times of an accepted step. They leave the march as it was.

        Each takes a shorter step, unless this `interpolates`: by the parabola through the step's
        middle, which errs by the order of the step's own error estimate.
        """
        if not (interpolates and accepted.is_smooth and len(times) > 1):
            yield from (self._side_step(accepted, time) for time in times.tolist())
            return
        before, after = accepted.before, accepted.after
        middle = self._side_step(accepted, (before.time + after.time) / 2)
        for time in times.tolist():
            s = (time - before.time) / (after.time - before.time)
            weights = np.array([4 * s * (1 - s), s * (2 * s - 1)])
            yield after if time == after.time else before.blend(time, [middle, after], weights)

    def _side_step(self, accepted: Step[S], time: float) -> S:
        if time == accepted.after.time:
            return accepted.after
        if accepted.is_at_rest:
            return _held(accepted.before, time)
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
