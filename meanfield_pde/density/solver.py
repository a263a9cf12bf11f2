"""A problem's equation, the method that solves it, and what to say if that falls short."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats, unbounded
from meanfield_pde._support.callers import warn
from meanfield_pde._support.checks import positive_number, refusal
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde._support.progress import progress_bar
from meanfield_pde._support.threads import ThreadPool, worker_count
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.algorithms.runaway import warn_of_runaway
from meanfield_pde.density.budget import DEFAULT_WORK, Budget
from meanfield_pde.density.closure.method import Closure
from meanfield_pde.density.error_control.closure_loop import Control
from meanfield_pde.density.error_control.judged_times import judged_times
from meanfield_pde.density.error_control.refinement import Refinement
from meanfield_pde.density.error_control.run import Checkpoint, Outputs, Run
from meanfield_pde.density.method import joint_aim
from meanfield_pde.density.methods import AnyState, Methods, chosen_method, default_tol
from meanfield_pde.density.results.dataset import as_dataset
from meanfield_pde.density.runaway import RunawayWatch
from meanfield_pde.density.stepping.perturbation import growth_rate
from meanfield_pde.density.stops import Diverged, OverBudget, Stopped
from meanfield_pde.errors import InputError, RunError
from meanfield_pde.model.problem import Problem, is_free
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.storage.axes import output_edges, pair_edges
from meanfield_pde.storage.branches import SteadyStart
from meanfield_pde.storage.stages import start_record

_NO_VARIANCE = 2e-12  # of a start, beside its second moment

# The errors that no resolution removes.
_INHERITED = "start's own error shows here: solve that part with a smaller tol, on these bins"
_SHARP_START = "the bins cut obliquely through the start's sharp edges"
_NO_PROGRESS = "finer cells no longer reduce it"
ON_AN_EDGE = "a density has narrowed to a point on the edge of a bin: give other bins"
CLOSURE_LIMITS = {
    "pairs": 'the closure over pairs is no more exact here: "joint" is, for up to three estimates',
    "marginals": 'the estimates are too strongly coupled for "marginals": give method = "pairs"',
}


class Solution(NamedTuple):
    dataset: xr.Dataset
    run: Run[AnyState]
    checkpoint: Checkpoint[AnyState]
    shortfall: str | None  # what to say if `tol` was missed

    def warn(self) -> None:
        if self.shortfall:
            warn(self.shortfall)
        warn_of_runaway(self.run.flags[-1], self.run.outputs.times[-1], self.run.equation.is_free)


class Solver:
    """The solves of one problem. The keywords are those of `solve`, and are checked here.

    `path_tol` bounds Q and R between the output times, where less than `tol` will do. "pairs" gives
    `pair_density` only if asked. `end` is the last time that will be asked for. A `steady`
    state takes the place of the problem's start. `threshold` is a time and the θ from which a
    cumulative penalty then goes on.
    """

    def __init__(
        self,
        problem: Problem,
        bins: ArrayLike | None,
        tol: float | None,
        max_work: float = DEFAULT_WORK,
        workers: int | None = None,
        progress: bool = True,
        path_tol: float | None = None,
        *,
        method: str = "auto",
        pair_density: bool = True,
        end: float = np.inf,
        steady: SteadyStart | None = None,
        threshold: tuple[float, float] | None = None,
    ) -> None:
        self.method = chosen_method(method, problem)
        self._is_closed = self.method != "joint" and problem.k > 1
        self._has_pairs = pair_density and self.method == "pairs" and self._is_closed
        self.edges = output_edges(problem, bins)
        self.tol = default_tol(self.method) if tol is None else positive_number("tol", tol)
        if self.tol >= 1:
            raise refusal("tol", self.tol, "give a number below 1, such as 1e-3")
        self._max_work = positive_number("max_work", max_work)
        self._problem, self._workers, self._progress = problem, worker_count(workers), progress
        self._path_weight = self.tol / max(path_tol or 0, self.tol)
        self.equation = FokkerPlanck(problem, end, steady.normal if steady else None)
        if threshold:
            self.equation = self.equation.with_threshold(*threshold)
        self._runaway = RunawayWatch(problem.regularizer)
        self.methods = Methods(
            self.method, problem, self.equation, steady.gibbs if steady else None
        )

    def solve(
        self,
        times: Floats,
        start: Checkpoint[AnyState] | None = None,
        earlier: xr.Dataset | None = None,
        *,
        tol: float | None = None,
    ) -> Solution:
        """Solve from t = 0 or from a checkpoint. The `earlier` result gave that start, if any."""
        tol, budget, methods = tol or self.tol, Budget(self._max_work), self.methods
        settings = self._settings(times, tol)
        settings |= {} if earlier is None else {"start": start_record(earlier)}
        of_pairs = self._pair_edges(times)
        state, schedules = start.state if start else None, self.equation.schedules
        with ThreadPool(self._workers) as pool, progress_bar("solve", 1, self._progress) as bar:
            outputs = self._outputs(times, state, earlier)._replace(
                report=lambda done: bar.update(done - bar.n), path_weight=self._path_weight
            )
            judged = judged_times(times, state.time if state else 0.0, self.equation.breakpoints)

            def refinement_for(grids_tol: float, pairs_tol: float) -> Refinement[AnyState]:
                closure = self._closure(pairs_tol, of_pairs, state)
                method_for = methods.for_runs(closure, pool, grids_tol, state)
                return Refinement(
                    partial(method_for, self.equation.seen_at(times), budget),
                    outputs if judged is None else outputs._replace(times=times[judged]),
                    budget,
                    closure if self._is_closed else None,
                )

            def so_far() -> xr.Dataset | None:
                best = control.best
                if best is None:
                    return None
                return as_dataset(best, self._problem, schedules, settings, of_pairs, earlier)

            control = Control(refinement_for)
            with interruptible("solve", so_far):
                try:
                    cause = self._refine(control, tol, start)
                    best = control.best
                    if best and judged is not None:
                        best.fill_in(outputs._replace(interpolates=True), judged, start)
                except Diverged as stop:  # the times before it deserve their error control
                    before = times[times < stop.time]
                    again = partial(self.solve, start=start, earlier=earlier, tol=tol)
                    kept = again(before).dataset if len(before) else None
                    raise RunError(f"solve stopped because {stop}.", kept) from None
                except Stopped as stop:
                    raise RunError(f"solve stopped because {stop}.", so_far()) from None
                dataset = so_far()
        assert dataset is not None
        assert best is not None
        assert best.best is not None
        assert best.checkpoint is not None
        shortfall = _shortfall(times, best.error, tol, cause or self._cause(best, tol, start))
        return Solution(
            dataset, best.best, best.checkpoint, shortfall or _joint_shortfall(dataset, tol)
        )

    def _refine(
        self, control: Control[AnyState], tol: float, start: Checkpoint[AnyState] | None
    ) -> str | None:
        """Refine, and return the limit that cut it short after a run had reached the last time."""
        try:
            if self._is_closed:
                control.refine_closure(tol, start, self.methods.most_pair_grids)
            else:
                control.refine(tol, start)
        except OverBudget as stop:
            if not control.has_all_times:
                raise
            return str(stop)
        return None

    def run_once(self, times: Floats, resolution: float, schedules: Schedules) -> xr.Dataset:
        """Return one run's result under these schedules, with no estimate of its error."""
        equation, budget = self.equation.with_schedules(schedules), Budget(self._max_work)
        closure = self._closure(self.tol, of_pairs := self._pair_edges(times), None)
        with ThreadPool(self._workers) as pool:
            method_for = self.methods.for_runs(closure, pool, self.tol)
            outputs = self._outputs(times, None)
            once = Refinement(partial(method_for, equation, budget), outputs, budget)
            once.run_once(resolution, self.tol)
        result = as_dataset(
            once, self._problem, schedules, self._settings(times, self.tol), of_pairs
        )
        assert result is not None
        return result

    def _outputs(
        self, times: Floats, start: AnyState | None, earlier: xr.Dataset | None = None
    ) -> Outputs:
        second = self.equation.initial_second_moment if start is None else start.moments.second
        if start is not None and earlier is not None and "second_moment_path" in earlier:
            stored = earlier["second_moment"].transpose(..., "estimate", "partner").values
            second = stored.reshape(-1, *second.shape)[-1]  # the grids' own is never 0
        of_pairs = self._pair_edges(times)
        return Outputs(
            times,
            unbounded(self.edges),
            self._runaway.flags,
            begins_at_zero=second.diagonal() == 0,
            pair_edges=None if of_pairs is None else unbounded(of_pairs),
        )

    def _settings(self, times: Floats, tol: float) -> dict[str, Any]:
        settings = {"times": times, "bins": self.edges, "method": self.method, "tol": tol}
        return settings | {"max_work": self._max_work}

    def _pair_edges(self, times: Floats) -> Floats | None:
        return pair_edges(self._problem, self.edges, len(times)) if self._has_pairs else None

    def _closure(
        self, tol: float, of_pairs: Floats | None, start: AnyState | None
    ) -> Closure | None:
        return self.methods.closure(tol, None if of_pairs is None else unbounded(of_pairs), start)

    def _cause(
        self, best: Refinement[AnyState], tol: float, start: Checkpoint[AnyState] | None
    ) -> str:
        """Return the cause of an error that is left though no limit was met."""
        assert best.best is not None
        if best.best.on_an_edge.max() > tol:
            return ON_AN_EDGE
        if start is not None and (start.error > tol or best.closure_error.max() <= tol / 2):
            return _INHERITED
        is_at_start = best.best.outputs.times[best.error.argmax()] == 0
        is_sharp = is_at_start and best.closure_error[0] <= tol / 2
        if is_sharp or not self._is_closed:
            return _SHARP_START
        return CLOSURE_LIMITS[self.method] if best.closure_error.any() else _NO_PROGRESS

    def growth_rates(self, at: Checkpoint[AnyState], longest: float) -> tuple[float, float]:
        """Return the least stable mode's rate by the best run and by the coarser one, or NaN."""
        if at.coarse is None:
            return np.nan, np.nan
        method_for = self.methods.for_atoms(self.methods.closure(self.tol, None, at.state))
        with ThreadPool(self._workers) as pool:

            def rate(state: AnyState) -> float:
                equation, grids = self.methods.on_grids(state)
                method = method_for(equation, Budget(self._max_work), pool, at.resolution)
                return growth_rate(method, grids, longest)

            return rate(at.state), rate(at.coarse)


def _shortfall(times: Floats, error: Floats, tol: float, cause: str) -> str | None:
    if error.max() <= tol:
        return None
    reached = "an unknown error" if np.isinf(error.max()) else f"an error of {error.max():.1e}"
    time = times[error.argmax()]
    return f"solve reached {reached} by t = {time:g}, not tol = {tol:g}, because {cause}."


def _joint_shortfall(result: xr.Dataset, tol: float) -> str | None:
    if "density_error" not in result or (error := result["density_error"]).max() <= joint_aim(tol):
        return None
    what = "the pairs' densities have" if "pair_density" in result else "the joint density has"
    return (
        f"solve met tol = {tol:g} for the marginals, but {what} an error of "
        f"{error.max().item():.1e} at t = {error.idxmax().item():g}: see density_error."
    )


def require_density(problem: Problem) -> None:
    """Refuse a start on a point other than 0, or under an orthogonalization on a line."""
    Q, S = problem.initial.overlap, problem.initial.second_moment
    covariance = S - Q @ Q.T
    variances = np.linalg.eigvalsh(covariance)
    if is_free(problem):
        variances = covariance.diagonal()[Q.any(axis=1)]
    if (variances < _NO_VARIANCE * S.max()).any():
        raise InputError(
            f"initial.overlap has the singular value {np.linalg.norm(Q, 2):.6g}, which takes up "
            "the whole second moment, so the start lies on a point or a line and has no density: "
            "scale it by 0.9999, or use solve_overlap or simulate."
        )
