"""The runs of an experiment, at a pace that pilot runs have shown to meet its `tol`."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.callers import users_level
from meanfield_pde._support.limits import require_memory
from meanfield_pde.errors import AccuracyWarning
from meanfield_pde.finite_n.long_steps.group import Group
from meanfield_pde.finite_n.long_steps.pilots import Pilots
from meanfield_pde.finite_n.long_steps.plan import StepPlan
from meanfield_pde.finite_n.long_steps.runs import PILOTS, LongRuns
from meanfield_pde.finite_n.long_steps.step_error import checkpoints, order, step_errors
from meanfield_pde.finite_n.long_steps.tails import least_n
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.driver import failing_with
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.stepwise import nearest_steps

_LONGEST_PACE = 0.2  # up to here the spread itself was measured to be right
_USUAL_ERROR = {2: 0.05, 3: 0.15}  # over pace^order √n
_MOST_REFINEMENT = 16
_SHORT_STEP = 64  # so few samples cost less one by one than the rest of their step does


class ControlledRuns(LongRuns[Group]):
    """Its pilots have run once it is made. Unless the runs `keep` X, they have one stop only."""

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
        self._plan = self._new_plan(
            self._n >= least_n(experiment.problem, experiment.schedules, tol)
        )
        self._checkpoints = checkpoints(experiment.first_step, stops[-1])
        self.pace, self._errors = self._controlled_pace(tol, progress)
        super().__init__(Group, experiment, self._plan, self.pace, steps, stops, keep)

    def errors_until(self, times: Floats) -> Floats:
        """The largest error of the steps up to each of these times."""
        steps = nearest_steps(times, self._n)
        errors = np.maximum.accumulate(self._errors)[self._checkpoints.searchsorted(steps)]
        return np.where(steps > self._experiment.first_step, errors, 0.0)

    def _controlled_pace(self, tol: float, progress: bool) -> tuple[float, Floats]:
        """Return a pace that meets `tol`, and its errors. It may change the plan."""
        r = order(self._experiment.problem)
        usual_error = _USUAL_ERROR[r] * math.sqrt(self._n)
        pace = first = min(_LONGEST_PACE, (tol / usual_error) ** (1 / r))
        while not self._is_exact(pace):
            errors, samples_a_step = self._pilot(pace, progress)
            if (error := errors.max()) <= tol:
                return pace, errors
            if pace <= first / _MOST_REFINEMENT and samples_a_step > _SHORT_STEP:
                _warn_of_bias(error, tol)
                return pace, errors
            if self._plan.is_diffusion and samples_a_step <= _SHORT_STEP:
                self._plan, pace = self._new_plan(is_diffusion=False), first
            else:
                pace *= float(np.clip((0.6 * tol / error) ** (1 / r), 0.25, 0.8))
        return pace, np.zeros(len(self._checkpoints))

    def _new_plan(self, is_diffusion: bool) -> StepPlan:
        experiment = self._experiment
        U = experiment.components.U if experiment.components else None
        return StepPlan(experiment.problem, experiment.schedules, self._n, U, is_diffusion)

    def _is_exact(self, pace: float) -> bool:
        """Whether the steps have no error, so that no pilots are needed."""
        if self._checkpoints[-1] == self._experiment.first_step:
            return True
        is_split = self._experiment.problem.regularizer and self._plan.longest_step(pace) > 1
        return not (self._plan.is_diffusion or is_split)

    def _pilot(self, pace: float, progress: bool) -> tuple[Floats, float]:
        """Return the errors at the checkpoints, and the mean number of samples in a step."""
        experiment, steps = self._experiment, self._checkpoints
        pilots = LongRuns(Pilots, experiment, self._plan, pace, steps, [int(steps[-1])], False)
        with failing_with(lambda: None):
            try:
                pilots.run_through("pilot runs", progress)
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
    warnings.warn(f"{doubt}, or use simulate.", AccuracyWarning, stacklevel=users_level())


def _check_memory(experiment: Experiment) -> None:
    """Each thread holds a pilot and its shadow, however few the runs are."""
    if experiment.components:
        n, threads = experiment.settings["n"], min(experiment.workers, PILOTS)
        numbers = n * (10 * experiment.problem.k * threads + 2 * experiment.problem.p)
        require_memory(8 * numbers, f"The pilot runs with n = {n:,}", "lower n or workers")
