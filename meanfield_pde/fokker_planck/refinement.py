"""Error control: runs at rising resolutions, until two in a row agree."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde._runtime.team import Team
from meanfield_pde.fokker_planck.binned_start import start_on_bins
from meanfield_pde.fokker_planck.budget import Budget
from meanfield_pde.fokker_planck.checkpoint import Checkpoint
from meanfield_pde.fokker_planck.evolve import Evolution
from meanfield_pde.fokker_planck.run import Origin, Run
from meanfield_pde.fokker_planck.state import State
from meanfield_pde.fokker_planck.stops import OverBudget, Unresolved
from meanfield_pde.theory.coefficients import MeanField

_RATIO = 2**0.5  # which divides the error by 8
_RESOLUTIONS = 1.5 * _RATIO ** np.arange(10)  # beyond these, rounding takes over
_SLOWEST = 0.8  # the ratio of successive distances to assume when there is nothing to go by


def _error_left(distance: Floats, last_distance: Floats | None) -> Floats:
    """The finer run's error, from its distance to the run before and that run's to the one before.

    At the scheme's order the distance is seven times the error. The rest is a safety margin.
    """
    if last_distance is None:
        return distance * _SLOWEST / (1 - _SLOWEST)
    # Where convergence is slow, the distances still to come add up to more than this one.
    fall = min(distance.max() / (last_distance.max() + 1e-300), _SLOWEST)
    # A distance well below the expected eighth of the last may be small by chance.
    return np.maximum(distance * max(1, fall / (1 - fall)), last_distance / 16)


@dataclass
class Refinement:
    """`best` and `error` always hold the best answer so far, whatever stops the work."""

    field: MeanField
    times: Floats
    edges: Floats
    budget: Budget
    team: Team
    report: Callable[[float], object]

    def __post_init__(self) -> None:
        self.best: Run | None = None
        self.error = np.full(len(self.times), np.inf)
        self.witness: State | None = None  # the last state of the run that `best` was judged by

    @property
    def has_all_times(self) -> bool:
        return self.best is not None and self.best.reached == len(self.times)

    def refine(self, tol: float, start: Checkpoint | None) -> None:
        """Raises OverBudget if a limit comes before `tol`."""
        if start is not None:
            self._continue(tol, start)
        elif self.times[0] == 0:
            self._climb(tol, start_on_bins(self.field.problem, self.edges, tol))
        else:
            self._climb(tol, None)

    def _climb(self, tol: float, origin: Origin) -> None:
        last_distance = None
        for resolution in _RESOLUTIONS:
            work, coarser = self.budget.work, self.best if self.has_all_times else None
            try:
                run = self._run(resolution, origin)
            except Unresolved:
                if resolution == _RESOLUTIONS[-1]:
                    raise
                continue
            self.best = run
            if coarser is not None:
                distance = run.distance(coarser)
                left = _error_left(distance, last_distance)
                self.error = np.maximum(left, run.known_error)
                self.witness, last_distance = coarser.state, distance
                # An error that came with the origin stays as it is, and no finer run would help.
                stuck = abs(run.known_error - coarser.known_error) < 0.05 * run.known_error
                stuck &= isinstance(origin, State) | (self.times == 0)
                if left.max() <= tol and ((run.known_error <= tol) | stuck).all():
                    return
            # The next run costs at least twice this much; do not begin what cannot be finished.
            self.budget.expect(_RATIO**run.problem.k * (self.budget.work - work))
        raise OverBudget("the finest resolution was reached")

    def _continue(self, tol: float, start: Checkpoint) -> None:
        limit = None
        try:
            self._climb(tol / 4, start.state)  # leaves room for the earlier result's error
        except OverBudget as stop:
            limit = stop
        finally:
            own, self.error, self.witness = self.error, self.error + np.inf, None
        if self.best is not None and np.isfinite(own).all():
            # A coarser run from the earlier witness shows what has become of the earlier error.
            self.budget.max_work = np.inf  # it costs a fraction of the run before it
            with suppress(Unresolved):
                rough = self._run(self.best.resolution / _RATIO, start.witness)
                self.error, self.witness = np.maximum(own, self.best.distance(rough)), rough.state
        if limit:
            raise limit

    def _run(self, resolution: float, origin: Origin) -> Run:
        evolution = Evolution(self.field, resolution, self.budget, self.team)
        run = Run(self.field.problem, resolution, self.times, self.edges)
        try:
            run.execute(evolution, origin, self.report)
        finally:
            if self.best is None or self.best.reached < run.reached < len(self.times):
                self.best = run
        return run
