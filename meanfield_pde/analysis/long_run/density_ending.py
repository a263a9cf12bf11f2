"""Where each estimate ends under a penalty: runs at rising resolutions, until two in a row agree.

They must agree on the outcomes, on the way there, and to `tol` on the overlaps and, relatively, on
the arrival times. The densities themselves are not compared, since nothing is reported of them.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.steady_state import LongRun
from meanfield_pde.analysis.long_run.ending import Ending, Milestones
from meanfield_pde.analysis.long_run.ending_options import EndingOptions
from meanfield_pde.analysis.long_run.last_values import last_rates
from meanfield_pde.analysis.long_run.settling import Settling, ZeroOverlap
from meanfield_pde.density.open_run import OpenRuns, run_until
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stepping.path import Path
from meanfield_pde.density.stepping.runaway import WEAK_OVERLAP
from meanfield_pde.density.stops import OverBudget, Returned, Stopped, Unresolved
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem, table_of

_COARSEST, _RATIO = 1.5, 2**0.5  # of the resolutions; each refinement divides the error by 8
_NOISE = 4e-2  # in Q at long_run, at the resolution 1: up and down by a step's tolerance
_HORIZON = 1024  # in units of the slowest time scale
_NODES_BIAS = (
    0.02  # a prior's nodes break its rotations, and give a neutral mode this relative rate
)
_SAMPLES = 8  # of each step
_SAME_WAY, _FAINT = 0.25, 0.05  # a gap between two paths, as a share of overlaps above the second
# Of the gap to the run before, which is 7 times the error, and of the gap before that one.
_OF_THE_GAP, _OF_THE_LAST_GAP = 1 / 2, 1 / 32
# The error of an arrival time at the resolution 1, without and with a plateau before it.
_USUAL_ERROR, _LINGERING_ERROR, _LINGERING = 0.2, 1.0, 30
_ON_A_THRESHOLD, _CLOSER = (
    1000,
    1.5,
)  # an amplification, and its rise from one refinement to the next
_BEYOND_THE_GRIDS = 3  # times their gap: an error of the closure that they cannot have caused
_LOST = "an overlap that the others move only faintly grew from below the error of the grids"
_NEUTRAL = "the state is one of a continuum, or drifts too slowly for the grids to show"
_CLOSURE = {
    "pairs": 'the closure is no more exact here; "joint" has none, for up to three estimates',
    "marginals": 'the closure is no more exact here; give method = "pairs"',
}


class _Run(NamedTuple):
    ending: Ending
    path: Path
    refinement: int


class DensityEnding:
    """`best` always holds the best answer so far, whatever stops the work."""

    def __init__(self, problem: Problem, options: EndingOptions, pool: ThreadPool) -> None:
        self._problem, self._options, self._method = problem, options, options.method_for(problem)
        self._runs = OpenRuns(problem, self._method, options.tol, pool)
        self._fading = Fading()
        self.best: Ending | None = None

    @property
    def closure_margin(self) -> float:
        """The closure's error, over the gap to a cruder one; 0 if nothing is closed."""
        return self._runs.closure_margin

    def refined(self, report: Callable[[], object] = lambda: None) -> Ending:
        """Within `tol`, or with a `shortfall` that says why not. `report` follows each run."""
        tol, runs, last_gap = self._options.tol, list[_Run](), np.inf
        cause = "the finest resolution was reached, as happens beside a boundary between outcomes"
        for refinement in range(self._options.refinements):
            try:
                runs = [*runs[-1:], self._run(refinement)]
                gap = _gap(*runs) if len(runs) > 1 else np.inf
                error, last_gap = _error(runs, gap, last_gap), gap
                self.best = runs[-1].ending._replace(error=np.inf if self.closure_margin else error)
                report()
                closure = self._closure_error(runs, gap) if error <= tol else 0.0
            except Stopped as stop:
                cause = str(stop)
                if isinstance(stop, OverBudget):
                    break
                continue
            self.best = self.best._replace(error=max(error, closure))
            if self.best.error <= tol:
                return self.best
            if closure > tol:
                cause = _CLOSURE[self._method]
                break
        if self.best is None:
            raise self._failure(cause)
        return self.best._replace(shortfall=_shortfall(self.best.error, tol, cause))

    def unchecked(self, refinement: int, *, cruder: bool = False) -> Ending:
        """Return the ending by one run, at the first refinement from this on that gets through."""
        while True:
            self.best = None
            try:
                return self._run(refinement, cruder).ending
            except Stopped as stop:
                is_last = isinstance(stop, OverBudget) or refinement >= self._options.refinements
                if self.best is not None and (is_last or _is_marginal(self.best)):
                    return self.best
                if is_last:
                    raise self._failure(str(stop)) from None
                refinement += 1

    def _closure_error(self, runs: list[_Run], gap: float) -> float:
        """By the coarser run, and again by the finer if the grids' `gap` may be what misses."""
        error = 0.0
        for run in runs if self.closure_margin else ():
            error = self.closure_margin * _gap(run, self._run(run.refinement, cruder=True))
            if not self._options.tol < error <= _BEYOND_THE_GRIDS * gap + self._options.tol:
                break
        return error

    def _failure(self, cause: str) -> RunError:
        return RunError(f"The density at {last_rates(self._problem)} stopped because {cause}.")

    @cached_property
    def _at_zero(self) -> ZeroOverlap:
        return ZeroOverlap.of(self._problem)

    def _run(self, refinement: int, cruder: bool = False) -> _Run:
        resolution, equation = _resolution(refinement), self._runs.equation
        noise, horizon = _NOISE * resolution**-6, _HORIZON / equation.forgetting_rate()
        error, bias = np.inf, _NODES_BIAS * _has_rotations(self._problem)
        while np.isinf(error):
            method = self._runs.method_at(resolution)
            method = (cruder and method.cruder()) or method
            watch = Settling(method, self._at_zero, noise, self._options.tol, horizon, bias)
            with suppress(Returned):
                path, error = run_until(method, watch.is_over, self._fading), method.review()
        steps, seen = path.times, Milestones(equation.initial_overlap, self._options.level)
        between = np.linspace(steps[:-1], steps[1:], _SAMPLES, endpoint=False).T
        seen.watch(path.interpolants()[0], np.append(between, steps[-1]))
        ending = seen.ending(watch.long_run, steps[-1], watch.change, watch.runaway, watch.forgets)
        if watch.is_lost or (watch.long_run is LongRun.NEUTRAL and not bias):
            self.best = ending._replace(error=np.inf)
            raise Unresolved(_LOST if watch.is_lost else _NEUTRAL)
        return _Run(ending, path, refinement)


def _is_marginal(ending: Ending) -> bool:
    """Return whether it is neutral only as at a critical τ, and not on its way between sources."""
    is_between = (ending.source == 0) & (abs(ending.Q).max(axis=1) > WEAK_OVERLAP)
    return ending.long_run is LongRun.NEUTRAL and not is_between.any()


def _has_rotations(problem: Problem) -> bool:
    """Return whether turning two components into each other leaves the whole problem unchanged."""
    prior = table_of(problem, "prior")
    is_isotropic = prior.get("kind") == "gaussian" and np.min(prior.get("sparsity", 1)) == 1
    variances = [each.variance for each in problem.sources if problem.score.name == "x"]
    return bool(is_isotropic and len(set(variances)) < len(variances))


def _gap(run: _Run, other: _Run) -> float:
    """In the measure of `tol`; infinite if they end differently, or get there by different ways."""
    ours, theirs = run.ending, other.ending
    outcomes = [(e.source, e.runaway, np.isnan(e.arrival)) for e in (ours, theirs)]
    if not np.array_equal(outcomes[0], outcomes[1]):
        return np.inf
    # Runs that fall on the same side of a threshold by chance leave it at different times.
    times = np.union1d(run.path.times, other.path.times)
    times = times[times <= min(ours.time, theirs.time)]
    first, second = (np.linalg.norm(r.path.interpolants()[0](times), axis=2) for r in (run, other))
    if (abs(first - second) > _SAME_WAY * np.maximum(np.maximum(first, second), _FAINT)).any():
        return np.inf
    late = abs(ours.arrival - theirs.arrival) / np.maximum(ours.arrival, 1e-300)
    gaps = late, abs(ours.Q - theirs.Q), abs(ours.peak - theirs.peak)
    return float(max(np.nan_to_num(gap).max() for gap in gaps))


def _resolution(refinement: int) -> float:
    return float(_COARSEST * _RATIO**refinement)


def _error(runs: list[_Run], gap: float, last_gap: float) -> float:
    """Two runs may agree by chance. So the gap before counts too, or else what is usual."""
    run = runs[-1]
    if np.isfinite(last_gap):
        return max(_OF_THE_GAP * gap, _OF_THE_LAST_GAP * last_gap, run.ending.change)
    before, amplification = runs[0].path.amplification(), run.path.amplification()
    # If its own error is what takes a run off a threshold, a finer one comes closer to rest there.
    if amplification > max(_ON_A_THRESHOLD, _CLOSER * before):
        return np.inf
    usual = _LINGERING_ERROR if amplification > _LINGERING else _USUAL_ERROR
    arrives = bool((run.ending.arrival > 0).any())
    return max(gap, arrives * usual * _resolution(run.refinement) ** -6, run.ending.change)


def _shortfall(error: float, tol: float, cause: str) -> str:
    if np.isinf(error):
        return f"the outcome is uncertain, because {cause}."
    return (
        f"the overlaps and the arrival times reached an error of {error:.1e}, not tol = {tol:g}, "
        f"because {cause}."
    )
