"""A problem's equation, the method that solves it, and what to say if that falls short."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import positive_number, refusal
from meanfield_pde._support.cores import worker_count
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde._support.progress import progress_bar
from meanfield_pde._support.threads import Team
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.dataset import as_dataset
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.methods import AnyState, Methods
from meanfield_pde.density.refinement import Checkpoint, Refinement, joint_aim
from meanfield_pde.density.run import Outputs, Run
from meanfield_pde.density.runaway import runaway_message, running_away
from meanfield_pde.density.stability import growth_rate
from meanfield_pde.density.stops import OverBudget, Stopped
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.errors import AccuracyWarning, InputError, RunawayWarning, RunError
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.axes import output_edges

MAX_ESTIMATES = 3
DEFAULT_WORK = 1e10

# The errors that no resolution removes.
_INHERITED = "start's own error shows here: solve that part with a smaller tol, on these bins"
_SHARP_START = "the bins cut obliquely through the start's sharp edges"


class Solution(NamedTuple):
    dataset: xr.Dataset
    run: Run[AnyState]
    checkpoint: Checkpoint[AnyState]
    shortfall: str | None  # what to say if `tol` was missed

    def warn(self, stacklevel: int) -> None:
        """At the line that is `stacklevel` frames up from the caller's."""
        if self.shortfall:
            warnings.warn(self.shortfall, AccuracyWarning, stacklevel=stacklevel + 1)
        for estimate in np.flatnonzero(self.run.flags[-1]):
            message = runaway_message(int(estimate) + 1, self.run.outputs.times[-1])
            warnings.warn(message, RunawayWarning, stacklevel=stacklevel + 1)


class Solver:
    """The keywords are those of `solve`, and are checked here.

    `path_tol` bounds Q and R between the output times, where less than `tol` will do.
    """

    def __init__(
        self,
        problem: Problem,
        bins: ArrayLike | None,
        tol: float,
        max_work: float = DEFAULT_WORK,
        workers: int | None = None,
        progress: bool = True,
        path_tol: float | None = None,
    ) -> None:
        if problem.k > MAX_ESTIMATES:
            raise InputError(
                f"initial.overlap has {problem.k} rows, and solve takes at most {MAX_ESTIMATES} "
                "estimates: use solve_overlap for Q without a penalty, or simulate."
            )
        self.edges, self.tol = output_edges(problem, bins), positive_number("tol", tol)
        if self.tol >= 1:
            raise refusal("tol", self.tol, "give a number below 1, such as 1e-3")
        self._max_work = positive_number("max_work", max_work)
        self._problem, self._workers, self._progress = problem, worker_count(workers), progress
        self._path_weight = self.tol / max(path_tol or 0, self.tol)
        self.equation = OnlineICA(problem)
        self.methods = Methods(problem, self.equation)

    def solve(
        self,
        times: Floats,
        start: Checkpoint[AnyState] | None = None,
        start_record: dict[str, Any] | None = None,
        *,
        tol: float | None = None,
    ) -> Solution:
        """From the problem's start, or from a checkpoint and the record of what led to it."""
        tol, budget = tol or self.tol, Budget(self._max_work)
        settings = {"times": times, "bins": self.edges, "tol": tol, "max_work": self._max_work}
        settings |= {"start": start_record} if start_record else {}
        cause = _INHERITED if start else _SHARP_START
        with Team(self._workers) as team, progress_bar("solve", 1, self._progress) as bar:
            outputs = Outputs(
                times,
                np.concatenate([[-np.inf], self.edges, [np.inf]]),
                running_away,
                lambda done: bar.update(done - bar.n),
                self._path_weight,
            )
            method_at = self.methods.for_runs(budget, team, tol, start.state if start else None)
            refinement = Refinement[AnyState](method_at, outputs, budget)
            so_far = partial(as_dataset, refinement, self._problem, settings)
            with interruptible("solve", so_far):
                try:
                    refinement.refine(tol, start)
                except Stopped as stop:
                    if not (isinstance(stop, OverBudget) and refinement.has_all_times):
                        raise RunError(f"solve stopped because {stop}.", so_far()) from None
                    cause = str(stop)
                dataset, run, checkpoint = so_far(), refinement.best, refinement.checkpoint
        assert dataset is not None
        assert run is not None
        assert checkpoint is not None
        shortfall = _shortfall(times, refinement.error, tol, cause) or _joint_shortfall(
            times, refinement.joint_error, tol
        )
        return Solution(dataset, run, checkpoint, shortfall)

    def growth_rates(self, at: Checkpoint[AnyState], longest: float) -> tuple[float, float]:
        """Of the least stable mode, by the best run and by the coarser one; NaN if unknown."""
        if at.coarse is None or at.resolution is None:
            return np.nan, np.nan
        with Team(self._workers) as team:
            method_for = partial(
                JointMethod, budget=Budget(self._max_work), team=team, resolution=at.resolution
            )
            fine, coarse = (
                growth_rate(method_for, *self.methods.on_grids(state), longest)
                for state in (at.state, at.coarse)
            )
        return fine, coarse


def _shortfall(times: Floats, error: Floats, tol: float, cause: str) -> str | None:
    if error.max() <= tol:
        return None
    reached = "an unknown error" if np.isinf(error.max()) else f"an error of {error.max():.1e}"
    time = times[error.argmax()]
    return f"solve reached {reached} by t = {time:g}, not tol = {tol:g}, because {cause}."


def _joint_shortfall(times: Floats, error: Floats, tol: float) -> str | None:
    if error.max() <= joint_aim(tol):
        return None
    return (
        f"solve met tol = {tol:g} for the marginals, but the joint density has an error of "
        f"{error.max():.1e} at t = {times[error.argmax()]:g}: see density_error."
    )


def require_density(problem: Problem) -> None:
    largest = np.linalg.norm(problem.initial.overlap, 2)
    if largest > 1 - 1e-12:
        raise InputError(
            f"initial.overlap has the singular value {largest:.6g}, so the start lies on a point or"
            " a line and has no density: scale it by 0.9999, or use solve_overlap or simulate."
        )
