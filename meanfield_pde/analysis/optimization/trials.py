"""The objective under one plan, by a single run without error control.

Such a run chooses its steps and grids as it goes, so it is a smooth function of the plan only in
patches. These are some 1e-2 wide, and a difference over 1e-7 nearly always stays within one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.equation import Moments
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.algorithms.runaway import diverges
from meanfield_pde.analysis.optimization.controls import Controls, Plan
from meanfield_pde.analysis.optimization.objectives import BuiltIn, OverlapPath, UserObjective
from meanfield_pde.density.budget import DEFAULT_WORK, Budget
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.method import DensityMethod, State
from meanfield_pde.density.solver import Solver
from meanfield_pde.density.stepping.integrate import Observer, integrate
from meanfield_pde.density.stepping.march import Step
from meanfield_pde.density.stops import Stopped
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedule
from meanfield_pde.overlap.trajectory import OverlapTrajectory
from meanfield_pde.storage.record import problem_attributes

_ODE_TOLERANCE = 1e-6  # at resolution 1
_TAU_MARGIN = 1.01  # to the rate that diverges, since an optimum may lie right on that
_THREADED_CELLS = 3000  # below this, a run is mostly Python

T = TypeVar("T")


class MomentsRun(Observer[Any]):
    """A run to the `end`, or to a Q at which its objective is settled.

    It goes on from an earlier run `like` it, which had the same schedules `until` a breakpoint.
    """

    def __init__(
        self,
        method: DensityMethod[Any],
        is_settled: Callable[[Floats], bool],
        end: float,
        like: "MomentsRun | None" = None,
        until: float = 0.0,
    ) -> None:
        super().__init__(method)
        self._is_settled, self._breakpoints = is_settled, frozenset(self.equation.breakpoints)
        self.states: dict[float, State] = {}  # at the breakpoints
        self.last: State = like.states[until] if like and until else method.begin(end)
        for time, moments in like.path.added if like else ():
            if time < until:
                self.path.add(time, moments)

    def begin(self) -> State:
        return self.last

    def is_over(self, step: Step[Any]) -> bool:
        self.last = step.after
        if self.last.time in self._breakpoints:
            self.states[self.last.time] = self.last
        return not self.equation.is_free and self._is_settled(self.last.moments.Q)


class Trial(NamedTuple):
    plan: Plan
    objective: float  # infinite if the run failed
    end: float = 0.0  # of the run, which stops once the objective is settled
    run: MomentsRun | None = None  # what a close plan's run may begin from


def _ends_diverging(equation: FokkerPlanck, end: float, last: Moments) -> bool:
    """Return whether a run diverges, for which a free one goes to the `end`, settled or not."""
    if not equation.is_free:
        return False
    tau = Schedule.constant(_TAU_MARGIN * equation.schedules.tau.at(end), len(last.Q))
    faster = equation.with_schedules(equation.schedules._replace(tau=tau))
    return bool(diverges(faster, end, last).any())


class Trials(ABC):
    @abstractmethod
    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        """Try a plan. `like` is a trial at this resolution with its schedules `until` a knot."""

    def map(
        self, like: Trial, attempt: Callable[[T], Trial], items: Sequence[T]
    ) -> Iterable[Trial]:
        """Return many trials `like` this one, made on threads if they gain by it."""
        return map(attempt, items)


@dataclass
class OverlapTrials(Trials):
    """Trials without a penalty, by the ODE."""

    controls: Controls
    objective: BuiltIn
    equation: FokkerPlanck
    end: float

    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        equation, segments = self.equation.with_schedules(self.controls.schedules(plan)), []
        trajectory = OverlapTrajectory(equation, _ODE_TOLERANCE * resolution**-ORDER)
        try:
            for segment in trajectory.advance(self.end):
                poll()
                segments.append(segment)
                if not equation.is_free and self.objective.is_settled(trajectory.Q):
                    break
        except RunError:
            return Trial(plan, np.inf)
        if _ends_diverging(equation, self.end, trajectory.moments):
            return Trial(plan, np.inf)
        steps = np.array([0.0, *(segment.end for segment in segments)])

        def Q(times: Floats) -> Floats:
            holders = steps[1:].searchsorted(times)
            return np.concatenate([segments[i].Q(times[holders == i]) for i in np.unique(holders)])

        path = OverlapPath(steps, Q, trajectory.S.diagonal())
        return Trial(plan, self.objective.of_path(path), steps[-1])


@dataclass
class DensityTrials(Trials):
    """Trials with a penalty, by the density's moments."""

    controls: Controls
    objective: BuiltIn
    solver: Solver
    end: float
    threads: ThreadPoolExecutor

    def __post_init__(self) -> None:
        methods, tol = self.solver.methods, self.solver.tol
        self._method_for = methods.for_runs(methods.closure(tol), ThreadPool(1), tol)
        # A continuous prior's nodes are chosen once, or close runs would not be comparable.
        self._reviewed: set[float] = set()

    def run(
        self, plan: Plan, resolution: float, like: Trial | None = None, until: float = 0.0
    ) -> Trial:
        equation, end = self.solver.equation.with_schedules(self.controls.schedules(plan)), self.end

        def new_run() -> MomentsRun:
            method = self._method_for(equation, Budget(DEFAULT_WORK), resolution)
            return MomentsRun(method, self.objective.is_settled, end, like and like.run, until)

        try:
            run = integrate(new_run, end, span=end, reviews=resolution not in self._reviewed)
        except Stopped:
            return Trial(plan, np.inf)
        self._reviewed.add(resolution)
        if _ends_diverging(equation, end, run.last.moments):
            return Trial(plan, np.inf)
        squares = run.last.moments.second.diagonal()
        path = OverlapPath(run.path.times, run.path.interpolants()[0], squares)
        return Trial(plan, self.objective.of_path(path), run.last.time, None if like else run)

    def map(
        self, like: Trial, attempt: Callable[[T], Trial], items: Sequence[T]
    ) -> Iterable[Trial]:
        if like.run is None or like.run.last.cells < _THREADED_CELLS:
            yield from map(attempt, items)
            return
        for trial in self.threads.map(attempt, items):
            poll()
            yield trial


@dataclass
class ResultTrials(Trials):
    """Trials of the user's function, each by a whole result.

    One solver makes them all. So they share their bins, and the cells end on φ's kinks even at
    λ = 0, where a slope would otherwise be the difference between two grids.
    """

    controls: Controls
    objective: UserObjective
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
