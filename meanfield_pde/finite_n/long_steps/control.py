"""The runs of an experiment, at a pace that pilot runs have shown to meet its `tol`."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.callers import users_level
from meanfield_pde._support.limits import require_memory
from meanfield_pde.errors import AccuracyWarning
from meanfield_pde.finite_n.long_steps.group import Diffusion, Group
from meanfield_pde.finite_n.long_steps.pilots import Pilots
from meanfield_pde.finite_n.long_steps.runs import PILOTS, LongRuns
from meanfield_pde.finite_n.long_steps.step_error import checkpoints, order, step_errors
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.driver import failing_with
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.stepwise import nearest_steps

_LONGEST_PACE = 0.2  # up to here the spread itself was measured to be right
_USUAL_ERROR = {2: 0.05, 3: 0.15}  # over pace^order √n
_MOST_REFINEMENT = 16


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
        U = experiment.components.U if experiment.components else None
        self._diffusion = Diffusion(experiment.problem, experiment.schedules, self._n, U)
        self._checkpoints = checkpoints(experiment.first_step, stops[-1])
        self.pace, self._errors = self._controlled_pace(experiment.settings["tol"], progress)
        super().__init__(Group, experiment, self._diffusion, self.pace, steps, stops, keep)

    def errors_until(self, times: Floats) -> Floats:
        """The largest error of the steps up to each of these times."""
        steps = nearest_steps(times, self._n)
        errors = np.maximum.accumulate(self._errors)[self._checkpoints.searchsorted(steps)]
        return np.where(steps > self._experiment.first_step, errors, 0.0)

    def _controlled_pace(self, tol: float, progress: bool) -> tuple[float, Floats]:
        r = order(self._experiment.problem)
        usual_error = _USUAL_ERROR[r] * math.sqrt(self._n)
        pace = min(_LONGEST_PACE, (tol / usual_error) ** (1 / r))
        shortest = pace / _MOST_REFINEMENT
        while True:
            errors, can_refine = self._pilot(pace, progress)
            if (error := errors.max()) <= tol:
                return pace, errors
            if pace <= shortest or not can_refine:
                break
            pace = max(shortest, pace * float(np.clip((0.6 * tol / error) ** (1 / r), 0.25, 0.8)))
        doubt = "The pilot runs met a NaN, so the error of the long steps is not known. Lower tau"
        if math.isfinite(error):
            doubt = (
                f"The long steps may bias the means by {error:.2g} of one run's spread, where "
                f"tol = {tol:g} was asked, and they cannot be made shorter. Raise tol"
            )
        warnings.warn(f"{doubt}, or use simulate.", AccuracyWarning, stacklevel=users_level())
        return pace, errors

    def _pilot(self, pace: float, progress: bool) -> tuple[Floats, bool]:
        """The errors at the checkpoints, and whether the steps could be shorter."""
        experiment, steps = self._experiment, self._checkpoints
        if not (samples := steps[-1] - experiment.first_step):
            return np.zeros(1), False
        pilots = LongRuns(Pilots, experiment, self._diffusion, pace, steps, [int(steps[-1])], False)
        with failing_with(lambda: None):
            try:
                pilots.run_through("pilot runs", progress)
            except NotFinite:  # if it is not the steps' fault, the runs will meet it too
                return np.full(len(steps), np.inf), True
        return step_errors(pilots), 2 * pilots.taken().min() < samples


def _check_memory(experiment: Experiment) -> None:
    """Each thread holds a pilot and its shadow, however few the runs are."""
    if experiment.components:
        n, threads = experiment.settings["n"], min(experiment.workers, PILOTS)
        numbers = n * (10 * experiment.problem.k * threads + 2 * experiment.problem.p)
        require_memory(8 * numbers, f"The pilot runs with n = {n:,}", "lower n or workers")
