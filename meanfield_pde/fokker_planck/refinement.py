"""Error control: runs at rising resolutions, until two in a row agree."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.fokker_planck.budget import Budget
from meanfield_pde.fokker_planck.checkpoint import Checkpoint
from meanfield_pde.fokker_planck.evolve import Evolution
from meanfield_pde.fokker_planck.run import Run
from meanfield_pde.fokker_planck.start import start_on_bins
from meanfield_pde.fokker_planck.state import State
from meanfield_pde.fokker_planck.stops import OverBudget, Unresolved
from meanfield_pde.theory.coefficients import MeanField

_RATIO = 2**0.5  # which divides the error by 8
_RESOLUTIONS = 1.5 * _RATIO ** np.arange(10)  # beyond these, rounding takes over
_SLOWEST = 0.8  # the ratio of successive distances to assume when there is nothing to go by


@dataclass
class Refinement:
    """`best` and `error` always hold the best answer so far, whatever stops the work."""

    field: MeanField
    times: Floats
    edges: Floats
    budget: Budget
    threads: Executor | None
    report: Callable[[float], None]

    def __post_init__(self) -> None:
        self.best: Run | None = None
        self.error = np.full(len(self.times), np.inf)
        self.witness: State | None = None  # the last state of the run that `best` was judged by

    @property
    def has_all_times(self) -> bool:
        return self.best is not None and self.best.reached == len(self.times)

    def refine(self, tol: float, start: Checkpoint | None) -> None:
        """Raises OverBudget if a limit comes before `tol`."""
        if start is None:
            at_zero = self.times[0] == 0
            self._climb(
                tol, start_on_bins(self.field.problem, self.edges, tol) if at_zero else None
            )
            return
        try:
            self._climb(tol / 4, start.state)  # leaves room for the earlier result's error
        finally:
            own, self.error, self.witness = self.error, self.error + np.inf, None
        # A coarser run from the earlier witness shows what has become of the earlier error.
        assert self.best is not None
        self.budget.max_work = np.inf  # it costs a fraction of the run before it
        rough = self._run(self.best.evolution.resolution / _RATIO, start.witness)
        self.error, self.witness = np.maximum(own, self.best.distance(rough)), rough.state

    def _climb(self, tol: float, origin: State | tuple[Floats, float] | None) -> None:
        last_distance = None
        # No resolution mends the start's own error on the bins.
        floor = np.where(self.times == 0, 2 * origin[1] if type(origin) is tuple else 0, 0)
        for resolution in _RESOLUTIONS:
            work = self.budget.work
            try:
                run = self._run(resolution, origin)
            except Unresolved:
                if resolution == _RESOLUTIONS[-1]:
                    raise
                continue
            if (coarser := self.best) and coarser is not run and self.has_all_times:
                distance = run.distance(coarser)
                # The distances still to come add up to a geometric series.
                fall = min(distance.max() / last_distance, _SLOWEST) if last_distance else _SLOWEST
                self.error = np.maximum(distance * max(1, fall / (1 - fall)), run.known_error)
                self.witness, last_distance = coarser.state, distance.max()
            self.best = run
            if (self.error <= np.maximum(tol, floor)).all():
                return
            self.budget.expect(_RATIO ** (2 + run.problem.k) / 2 * (self.budget.work - work))
        raise OverBudget("the finest resolution was reached")

    def _run(self, resolution: float, origin: State | tuple[Floats, float] | None) -> Run:
        evolution = Evolution(self.field, resolution, self.budget, self.threads)
        run = Run(evolution, self.times, self.edges)
        try:
            run.execute(origin, self.report)
        finally:
            if self.best is None or self.best.reached < run.reached < len(self.times):
                self.best = run
        return run
