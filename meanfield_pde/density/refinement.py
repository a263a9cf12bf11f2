"""Error control: runs of a method at rising resolutions, until two in a row agree."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.method import Binned, DensityMethod, S
from meanfield_pde.density.run import Outputs, Run
from meanfield_pde.density.stops import OverBudget, Unresolved

_RATIO = 2**0.5  # which divides the error by 8
_RESOLUTIONS = 1.5 * _RATIO ** np.arange(10)  # beyond these, rounding takes over
_SLOWEST = 0.8  # the ratio of successive distances to assume when there is nothing to go by


@dataclass(frozen=True)
class Checkpoint(Generic[S]):
    """The last state of the best run, and that of the coarser run which shows its error."""

    state: S
    coarse: S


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


class Refinement(Generic[S]):
    """`best` and `error` always hold the best answer so far, whatever stops the work."""

    def __init__(
        self, method_at: Callable[[float], DensityMethod[S]], outputs: Outputs, budget: Budget
    ) -> None:
        """`method_at` gives the method at a resolution, which charges its work to `budget`."""
        self._method_at, self._outputs, self._budget = method_at, outputs, budget
        self.best: Run[S] | None = None
        self.error = np.full(len(outputs.times), np.inf)
        self._coarse: S | None = None  # the last state of the run that `best` was judged by
        self._binned_start: Binned | None = None

    @property
    def has_all_times(self) -> bool:
        return self.best is not None and self.best.reached == len(self._outputs.times)

    @property
    def checkpoint(self) -> Checkpoint[S] | None:
        if self.best is None or self.best.state is None or self._coarse is None:
            return None
        return Checkpoint(self.best.state, self._coarse)

    def refine(self, tol: float, start: Checkpoint[S] | None = None) -> None:
        """Raises OverBudget if a limit comes before `tol`."""
        if start is not None:
            self._continue(tol, start)
            return
        if self._outputs.times[0] == 0:
            method = self._method_at(_RESOLUTIONS[0])
            self._binned_start = method.start_on_bins(self._outputs.edges, tol)
        self._climb(tol, None)

    def _climb(self, tol: float, start: S | None) -> None:
        last_distance = None
        for resolution in _RESOLUTIONS:
            work, coarser = self._budget.work, self.best if self.has_all_times else None
            try:
                run = self._run(resolution, start)
            except Unresolved:
                if resolution == _RESOLUTIONS[-1]:
                    raise
                continue
            self.best = run
            if coarser is not None:
                distance = run.distance(coarser)
                left = _error_left(distance, last_distance)
                self.error = np.maximum(left, run.known_error)
                self._coarse, last_distance = coarser.state, distance
                # An error that came with the start stays as it is, and no finer run would help.
                stuck = abs(run.known_error - coarser.known_error) < 0.05 * run.known_error
                stuck &= (start is not None) | (self._outputs.times == 0)
                if left.max() <= tol and ((run.known_error <= tol) | stuck).all():
                    return
            # The next run costs at least twice this much; do not begin what cannot be finished.
            self._budget.require_work(_RATIO ** run.Q.shape[1] * (self._budget.work - work))
        raise OverBudget("the finest resolution was reached")

    def _continue(self, tol: float, start: Checkpoint[S]) -> None:
        limit = None
        try:
            self._climb(tol / 4, start.state)  # leaves room for the earlier result's error
        except OverBudget as stop:
            limit = stop
        finally:
            own, self.error, self._coarse = self.error, self.error + np.inf, None
        if self.best is not None and np.isfinite(own).all():
            # A run from the earlier coarse state shows what has become of the earlier error.
            self._budget.max_work = np.inf  # it costs a fraction of the run before it
            with suppress(Unresolved):
                rough = self._run(self.best.resolution / _RATIO, start.coarse)
                self.error, self._coarse = np.maximum(own, self.best.distance(rough)), rough.state
        if limit:
            raise limit

    def _run(self, resolution: float, start: S | None) -> Run[S]:
        method, times = self._method_at(resolution), self._outputs.times
        run = Run(method, self._outputs)
        try:
            if start is None:
                start = method.begin(times[times > 0].min(initial=np.inf))
            else:
                start = method.resume(start)
            run.execute(method, start, self._binned_start)
        finally:
            if self.best is None or self.best.reached < run.reached < len(times):
                self.best = run
        return run
