"""The objective under one plan, by a single run without error control.

Such a run chooses its steps and grids as it goes, so it is a smooth function of the plan only in
patches. These are some 1e-2 wide, and a difference over 1e-7 nearly always stays within one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.analysis.optimization.controls import Controls, Plan
from meanfield_pde.analysis.optimization.objectives import (
    BuiltIn,
    OverlapPath,
    OwnObjective,
)
from meanfield_pde.density.single_runs import SingleRun, SingleRuns
from meanfield_pde.density.solver import Solver
from meanfield_pde.density.stops import Stopped
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import OverlapTrajectory
from meanfield_pde.storage.record import problem_attributes

_ODE_TOLERANCE = 1e-6  # at resolution 1
_THREADED_CELLS = 3000  # below this, a run is mostly Python

T = TypeVar("T")


class Trial(NamedTuple):
    plan: Plan
    objective: float  # infinite if the run failed
    end: float = 0.0  # of the run, which stops once the objective is settled
    run: SingleRun | None = None  # what a close plan's run may begin from


class Trials(ABC):
    @abstractmethod
    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        """`like` is a trial at this resolution, whose schedules are the same `until` a knot."""

    def map(
        self, like: Trial, attempt: Callable[[T], Trial], items: Sequence[T]
    ) -> Iterable[Trial]:
        """Many trials like that one, on threads if they gain by it."""
        return map(attempt, items)


@dataclass
class OverlapTrials(Trials):
    """Without a penalty, by the ODE."""

    controls: Controls
    objective: BuiltIn
    equation: FokkerPlanck
    end: float

    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        equation, segments = self.equation.with_schedules(self.controls.schedules(plan)), []
        trajectory = OverlapTrajectory(equation, _ODE_TOLERANCE * resolution**-6)
        try:
            for segment in trajectory.advance(self.end):
                poll()
                segments.append(segment)
                if self.objective.is_settled(trajectory.Q):
                    break
        except RunError:
            return Trial(plan, np.inf)
        steps = np.array([0.0, *(segment.end for segment in segments)])

        def Q(times: Floats) -> Floats:
            holders = steps[1:].searchsorted(times)
            return np.concatenate([segments[i].Q(times[holders == i]) for i in np.unique(holders)])

        path = OverlapPath(steps, Q, np.ones(len(trajectory.Q)))
        return Trial(plan, self.objective.of_path(path), steps[-1])


@dataclass
class DensityTrials(Trials):
    """With one, by the density's moments."""

    controls: Controls
    objective: BuiltIn
    runs: SingleRuns
    threads: ThreadPoolExecutor

    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        schedules, is_over = self.controls.schedules(plan), self.objective.is_settled
        try:
            run = self.runs.run(schedules, resolution, is_over, like.run if like else None, until)
        except Stopped:
            return Trial(plan, np.inf)
        (end, last), (Q, _) = run.moments[-1], run.path.interpolants()
        path = OverlapPath(run.path.times, Q, last.second.diagonal())
        return Trial(plan, self.objective.of_path(path), end, None if like else run)

    def map(
        self, like: Trial, attempt: Callable[[T], Trial], items: Sequence[T]
    ) -> Iterable[Trial]:
        if like.run is None or like.run.cells < _THREADED_CELLS:
            yield from map(attempt, items)
            return
        for trial in self.threads.map(attempt, items):
            poll()
            yield trial


@dataclass
class ResultTrials(Trials):
    """For the user's function, by a whole result.

    One solver makes them all. So they share their bins, and the cells end on φ's kinks even at
    λ = 0, where a slope would otherwise be the difference between two grids.
    """

    controls: Controls
    objective: OwnObjective
    problem: Problem
    solver: Solver
    times: Floats

    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        with collecting_warnings():  # the last solve gives those that matter
            try:
                result = self.solver.run_once(self.times, resolution, self.controls.schedules(plan))
            except Stopped:
                return Trial(plan, np.inf)
            tried = self.problem.replace(self.controls.keys(plan, rounded=False))
            result.attrs |= problem_attributes(tried)
            return Trial(plan, self.objective.of_result(result), self.times[-1])
