"""The runs of an experiment, at a step size that pilot runs have shown to meet its `tol`.

The step size is relative: a share of the shortest time scale. The pilots go to the last time before
one is accepted. Where that takes long, the runs take turns with them at the size on trial, so that
a stop finds something to keep. The runs start over if that size fails.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from time import perf_counter

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.callers import warn
from meanfield_pde._support.limits import free_memory, require_memory
from meanfield_pde.finite_n.long_steps.group import Group
from meanfield_pde.finite_n.long_steps.pilots import Pilots, checkpoints, order, step_errors
from meanfield_pde.finite_n.long_steps.plan import StepPlan
from meanfield_pde.finite_n.long_steps.runs import PILOTS, LongRuns
from meanfield_pde.finite_n.long_steps.tails import least_n
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.driver import failing_with
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.runs import Report, StartedOver
from meanfield_pde.sgd.stepwise import nearest_steps

_LARGEST_STEP_SIZE = 0.2  # up to here the spread itself was measured to be right
_USUAL_ERROR = {2: 0.05, 3: 0.15}  # over step size^order √n
_MOST_REFINEMENT = 16
_SHORT_STEP = 64  # so few samples cost less one by one than the rest of their step does
_HEAD_START_SECONDS = 1  # most pilots are done by then, and no work is done twice
_MOST_MEMORY_FOR_TURNS = 0.25  # of what is free: taking turns, all the pilots are held at once


class ControlledRuns(LongRuns[Group]):
    """Runs whose step size the pilots set. Unless they `keep` X, they have one stop only."""

    def __init__(
        self,
        experiment: Experiment,
        steps: Integers,
        stops: Sequence[int],
        progress: bool,
        keep: bool = True,
    ) -> None:
        self._experiment, self._n = experiment, experiment.settings["n"]
        _check_memory(experiment)
        tol = experiment.settings["tol"]
        is_diffusion = self._n >= least_n(experiment.problem, experiment.schedules, tol)
        self._plan = self._new_plan(is_diffusion)
        self._checkpoints = checkpoints(experiment.first_step, stops[-1])
        self._takes_turns = (
            keep and _pilots_bytes(experiment, PILOTS) <= _MOST_MEMORY_FOR_TURNS * free_memory()
        )
        self._pilots: LongRuns[Pilots] | None = None  # while a step size is on trial
        self._pilots_lead = -float(_HEAD_START_SECONDS)  # their seconds, less the runs'
        self._report: Report = lambda _: None
        self._trials = self._try_step_sizes(tol, progress)
        next(self._trials, None)
        while self._pilots and not self._takes_turns:
            next(self._trials, None)
        self._start = partial(super().__init__, Group, experiment, steps=steps, stops=stops)
        self._start(self._plan, self.step_size, keep=keep)

    def take_leg(self, last: int, report: Report) -> bool:
        self._report = lambda _: report(self._mean_step())
        if last > self._least_step():
            self._give_pilots_a_turn(to_the_end=False)
        began = perf_counter()
        try:
            has_arrived = super().take_leg(last, report)
        except NotFinite:  # which may be the fault of the step size on trial
            self._give_pilots_a_turn(to_the_end=True)
            raise
        self._pilots_lead -= perf_counter() - began
        if has_arrived and last == self._checkpoints[-1]:
            self._give_pilots_a_turn(to_the_end=True)
        return has_arrived

    def _give_pilots_a_turn(self, to_the_end: bool) -> None:
        """Keep the pilots ahead, with as much time as the runs have had, which bounds the waste."""
        plan, step_size = self._plan, self.step_size
        while self._pilots and (
            to_the_end or self._pilots_lead < 0 or self._pilots.passed() <= self.passed()
        ):
            began = perf_counter()
            self._report(0)
            next(self._trials, None)
            self._pilots_lead += perf_counter() - began
            if self._plan is not plan or self.step_size != step_size:
                self._start(self._plan, self.step_size, keep=True)
                raise StartedOver

    def errors_until(self, times: Floats) -> Floats:
        """Return the largest error of the steps up to each of these times."""
        steps = nearest_steps(times, self._n)
        errors = self._errors
        if self._pilots:  # they were stopped, and vouch only for what they have passed
            errors = np.full(len(self._checkpoints), np.inf)
            if (passed := self._checkpoints <= self._pilots.passed()).any():
                errors[passed] = step_errors(self._pilots)[passed]
        errors = np.maximum.accumulate(errors)[self._checkpoints.searchsorted(steps)]
        return np.where(steps > self._experiment.first_step, errors, 0.0)

    def _try_step_sizes(self, tol: float, progress: bool) -> Iterator[None]:
        """Set a step size and a plan that meet `tol`. Yield before each leg of the pilots."""
        experiment, steps = self._experiment, self._checkpoints
        r = order(experiment.problem)
        usual_error = _USUAL_ERROR[r] * math.sqrt(self._n)
        self.step_size = first = min(_LARGEST_STEP_SIZE, (tol / usual_error) ** (1 / r))
        self._errors: Floats = np.zeros(len(steps))
        while not self._is_exact(self.step_size):
            self._pilots = LongRuns(
                Pilots, experiment, self._plan, self.step_size, steps, [int(steps[-1])], False
            )
            errors, samples_a_step = yield from self._pilot(self._pilots, progress)
            self._pilots, error = None, errors.max()
            is_shortest = (
                self.step_size <= first / _MOST_REFINEMENT and samples_a_step > _SHORT_STEP
            )
            if error <= tol or is_shortest:
                self._errors = errors
                if not error <= tol:
                    _warn_of_bias(error, tol)
                return
            if self._plan.is_diffusion and samples_a_step <= _SHORT_STEP:
                self._plan, self.step_size = self._new_plan(is_diffusion=False), first
            else:
                self.step_size *= float(np.clip((0.6 * tol / error) ** (1 / r), 0.25, 0.8))

    def _new_plan(self, is_diffusion: bool) -> StepPlan:
        experiment = self._experiment
        U = experiment.components.U if experiment.components else None
        return StepPlan(experiment.problem, experiment.schedules, self._n, U, is_diffusion)

    def _is_exact(self, step_size: float) -> bool:
        """Return whether the steps have no error, so that no pilots are needed."""
        if self._checkpoints[-1] == self._experiment.first_step:
            return True
        is_split = self._experiment.problem.regularizer and self._plan.longest_step(step_size) > 1
        return not (self._plan.is_diffusion or is_split)

    def _pilot(
        self, pilots: LongRuns[Pilots], progress: bool
    ) -> Generator[None, None, tuple[Floats, float]]:
        """Return the errors at the checkpoints, and the mean number of samples in a step."""
        experiment, steps = self._experiment, self._checkpoints
        yield
        with failing_with(lambda: None) if not self._takes_turns else nullcontext():
            try:
                if not self._takes_turns:
                    pilots.run_through("pilot runs", progress)
                while self._takes_turns and not pilots.take_leg(int(steps[-1]), self._report):
                    yield
                errors = step_errors(pilots)
            except NotFinite:  # if it is not the steps' fault, the runs will meet it too
                errors = np.full(len(steps), np.inf)
        samples = sum(len(g.runs) * (g.step - experiment.first_step) for g in pilots.chains)
        return errors, samples / max(pilots.taken().sum(), 1)


def _warn_of_bias(error: float, tol: float) -> None:
    doubt = "The pilot runs met a NaN, so the error of the long steps is not known. Lower tau"
    if math.isfinite(error):
        doubt = (
            f"The long steps may bias the means by {error:.2g} of one run's spread, where "
            f"tol = {tol:g} was asked, and shorter ones would take too long. Raise tol"
        )
    warn(f"{doubt}, or use simulate.")


def _pilots_bytes(experiment: Experiment, at_once: int) -> float:
    """Return the memory of so many pilots with their shadows."""
    n, problem = experiment.settings["n"], experiment.problem
    return 8.0 * n * (10 * problem.k * at_once + 2 * problem.p) if experiment.components else 0.0


def _check_memory(experiment: Experiment) -> None:
    """Require memory for a pilot and its shadow on each thread, however few the runs are."""
    needed, n = _pilots_bytes(experiment, min(experiment.workers, PILOTS)), experiment.settings["n"]
    require_memory(needed, f"The pilot runs with n = {n:,}", "lower n or workers")
