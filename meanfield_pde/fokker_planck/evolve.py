"""The march through time at one resolution."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde._runtime.team import Team
from meanfield_pde.fokker_planck.budget import Budget
from meanfield_pde.fokker_planck.grading import Grading
from meanfield_pde.fokker_planck.rosenbrock import Stepper
from meanfield_pde.fokker_planck.start import blur_lengths, first_state
from meanfield_pde.fokker_planck.state import Map, State
from meanfield_pde.fokker_planck.stops import Stopped, Unresolved
from meanfield_pde.theory.coefficients import Coefficients, MeanField

_MOST_REJECTIONS = 30
_MOST_DRIFT = 0.2  # of E[x xᵀ] from I
_THREADED_CELLS = 8_000  # in one atom; below this, threads cost more than they gain


class Step(NamedTuple):
    """An accepted step. `before` is already on the grids of `after`."""

    before: State
    coefficients: Coefficients
    after: State


class Evolution:
    """Every error of a run, in space, in time and at the walls, falls like resolution⁻⁶."""

    def __init__(self, field: MeanField, resolution: float, budget: Budget, team: Team) -> None:
        self.field, self.resolution, self.budget, self.team = field, resolution, budget, team
        self._stepper = Stepper(field)
        self._grading = Grading(field.problem, resolution, budget)
        self._step_tolerance = 1.5e-2 * resolution**-6
        self._blur: Floats = np.zeros(field.problem.k)

    def begin(self, first_time: float) -> State:
        """The problem's start, resolved well enough for an output at `first_time`."""
        problem = self.field.problem
        coefficients = self.field.coefficients(problem.initial.overlap)
        self._blur = blur_lengths(problem, coefficients, first_time)
        return first_state(self._grading, coefficients, self._blur)

    def resume(self, state: State) -> State:
        """Another run's state, on this run's grids."""
        for _ in range(2):  # R is the new penalty's only once the grids are
            state = self._grading.follow(
                state, self.coefficients(state), self._blur, self.map_over(state), afresh=True
            )
        return state

    def steps(self, state: State, end: float) -> Iterator[Step]:
        span, dt = end - state.time, 0.01 / (self.field.problem.tau * self.resolution**2)
        while state.time < end:
            coefficients = self.coefficients(state)
            # Until diffusion has overtaken the blur, a finer grid would only resolve the blur.
            finest = self._blur * (2 * coefficients.D.diagonal() * state.time < self._blur**2)
            moved = self._grading.follow(state, coefficients, finest, self.map_over(state))
            if moved is not state:
                state, coefficients = moved, self.coefficients(moved)
            # Far longer steps would damp a growing mode while it is too small to show as error.
            pace = max(abs(coefficients.A).max(), abs(coefficients.B).max(), 40 / span)
            dt = min(dt, 20 / (pace * self.resolution**2))
            after, dt = self._controlled_step(state, coefficients, dt, end)
            yield Step(state, coefficients, after)
            state = after

    def within(self, accepted: Step, time: float) -> State:
        """The state inside an accepted step, by a shorter one that leaves the march as it was."""
        if time == accepted.after.time:
            return accepted.after
        state, error = self._step(accepted.before, accepted.coefficients, time)
        if not np.isfinite(error):
            raise Unresolved(f"the step to t = {time:g} overflowed")
        return state

    def coefficients(self, state: State) -> Coefficients:
        Q, R, second, _ = state.moments
        if abs(second - np.eye(len(Q))).max() > _MOST_DRIFT:
            raise Unresolved(f"E[x xᵀ] had left I by t = {state.time:g}")
        coefficients = self.field.coefficients(Q, R)
        if not np.isfinite(coefficients.A).all():
            raise Stopped(f"the drift became NaN or infinite at t = {state.time:g}")
        return coefficients

    def _controlled_step(
        self, state: State, coefficients: Coefficients, dt: float, end: float
    ) -> tuple[State, float]:
        """The first step that meets the tolerance, and the length to try next."""
        for rejections in range(_MOST_REJECTIONS):
            time = end if state.time + 1.05 * dt >= end else state.time + dt
            if time == state.time:
                break
            after, error = self._step(state, coefficients, time)
            change = 0.9 * (self._step_tolerance / (error + 1e-300)) ** (1 / 3)
            if error <= self._step_tolerance:
                return after, (time - state.time) * min(change, 4.0)
            # The error of a stiff transient hardly falls with the step, so do not creep.
            dt = (time - state.time) * (0.25 if rejections else max(change, 0.2))
        raise Stopped(f"no time step, however short, gave a finite result at t = {state.time:g}")

    def _step(self, state: State, coefficients: Coefficients, time: float) -> tuple[State, float]:
        self.budget.charge_step(state.cells, len(state.patches))
        return self._stepper.step(state, coefficients, time, self.map_over(state))

    def map_over(self, state: State) -> Map:
        """A map over the atoms, on threads if their grids are large."""
        sizes = [patch.masses.size for patch in state.patches]
        if self.team.workers == 1 or sum(sizes) < _THREADED_CELLS * len(sizes):
            return map
        return self.team.map_for(sizes)
