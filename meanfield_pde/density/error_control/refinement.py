"""Error control: runs of a method at rising resolutions, until two in a row agree."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isclose
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.error_control.judged_times import on_all_times
from meanfield_pde.density.error_control.lookback import probe_times, recent_largest
from meanfield_pde.density.error_control.run import FINE_WEIGHT, Outputs, Run
from meanfield_pde.density.method import Binned, DensityMethod, S
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stops import OverBudget, Returned, Stopped, Unresolved

_RATIO = 2**0.5  # which divides the error by 8
_RESOLUTIONS = 1.5 * _RATIO ** np.arange(10)  # beyond these, rounding takes over
_SHORT_RATIO = 2 ** (1 / 3)  # which divides it by 4, at little over half the cost
_LIKELY, _SAFETY = 0.7, 1.15
# For each run that may be confirmed: the ratio of its resolution to the one before, and the most
# that may be left of that one's error. At 0.6, the distances still to come add up to `error`.
_CONFIRMATIONS = (_RATIO, 0.3), (_SHORT_RATIO, 0.6)
# The error that the grids of a plain density are planned for, at resolution 1. Grids that were kept
# from earlier steps can be better by chance, and hide more than a short step would show.
_PLANNED_ERROR = 0.02
_SLOWEST = 0.8  # the ratio of successive distances to assume when there is nothing to go by
_SLOWEST_OF_A_CLOSURE = 0.6  # the same, where a rough run then checks the result once more
SAME_BASIN = 0.03  # an error of Q on the way that leaves no doubt of where the path goes
_WITHIN_REACH = 3  # times the `joint_aim`, from where one more run will meet it
_AMPLIFYING = 30  # a path that speeds up by more has lingered, as by a saddle
_SATURATED = 0.1  # a distance beyond this no longer grows with the error that caused it
_EARLY, _LATE = 3, 30  # in units of the time 1/D in which diffusion wipes out a difference
_FALL_AT_A_FOLD = 0.25  # of successive gaps; it is at least 1/√8 there, and 1/8 elsewhere
_LEAST_GAP = 1e-6
_DECISIVE = (
    5  # a resolution from which an error that not even the finest would remove ends the climb
)
_FADED = "an overlap had faded below start's error, and grew again: solve from t = 0 in one call"
_NEUTRAL = (
    "the state is one of a continuum, along which it may drift too slowly for any grid to show"
)


@dataclass(frozen=True)
class Checkpoint(Generic[S]):
    """Where the best run ended."""

    state: S
    coarse: S | None  # that of the coarser run which shows its error, if there was one
    resolution: float | None  # unknown for a result of release 0.1
    error: float
    flags: NDArray[np.bool_]
    margin: float = 1.0  # the error is so many times the distance to `coarse`


class _Distance(NamedTuple):
    """Between two runs. If they take the same wrong turn at a saddle, only their paths differ."""

    by_time: Floats  # at each output time, or on the way there
    of_paths: float
    grows_late: bool  # whether their gap built up long after all ordinary motion had ended


def joint_aim(tol: float) -> float:
    """For a joint law that `tol` does not cover."""
    return max(1e-2, 10 * tol)


def _error_left(
    now: _Distance, last: _Distance | None, amplifies: bool, first_fall: float = _SLOWEST
) -> Floats:
    """The finer run's error, from its distance to the run before and that run's to the one before.

    At the scheme's order the distance is seven times the error. The rest is a safety margin.
    Where the path `amplifies` errors, as by a saddle, all that shows is their signed sum along one
    direction, so two runs agree by chance far more often, and may both be on the wrong side.
    """
    distance = now.by_time
    # Near a fold a state moves with the root of the error, and may exist only because of it.
    converges = last is not None and now.of_paths <= _FALL_AT_A_FOLD * last.of_paths
    if now.grows_late and not (converges or amplifies):
        return distance + np.inf
    if last is None:
        return distance + np.inf if amplifies else distance * first_fall / (1 - first_fall)
    # Where convergence is slow, the distances still to come add up to more than this one.
    fall = min(distance.max() / (last.by_time.max() + 1e-300), _SLOWEST)
    # A distance well below the expected eighth of the last may be small by chance.
    least_share = 1 / 16
    if amplifies:
        least_share = 1 if last.of_paths > _SATURATED else 1 / 8
    return np.maximum(distance * max(1, fall / (1 - fall)), least_share * last.by_time)


class Refinement(Generic[S]):
    """`best` and `error` always hold the best answer so far, whatever stops the work."""

    def __init__(
        self,
        method_at: Callable[[float], DensityMethod[S]],
        outputs: Outputs,
        budget: Budget,
        closure_margin: float | None = None,
    ) -> None:
        """`method_at` gives the method at a resolution, which charges its work to `budget`.

        A closure's error is `closure_margin` times the distance to its cruder form.
        """
        self._method_at, self._outputs, self._budget = method_at, outputs, budget
        self._margin = closure_margin
        self._first_fall = _SLOWEST if closure_margin is None else _SLOWEST_OF_A_CLOSURE
        self.best: Run[S] | None = None
        self.error = np.full(len(outputs.times), np.inf)
        self.joint_error = self.error  # its own only where `tol` is for the marginals alone
        self.grid_error = self.error  # as much of `error` as the resolutions' distances show
        # As much as the cruder closure shows.
        self.closure_error = np.zeros(len(self.error)) if closure_margin is None else self.error
        self.rough: Run[S] | None = None  # the cruder closure's run
        self._coarser: Run[S] | None = None  # the run before `best`, if they have a cruder closure
        self._coarse: S | None = None  # the last state of the run that `best` was judged by
        self._binned_start: Binned | None = None
        self._fading = Fading()

    @property
    def has_all_times(self) -> bool:
        return self.best is not None and self.best.reached == len(self._outputs.times)

    @property
    def checkpoint(self) -> Checkpoint[S] | None:
        if (run := self.best) is None or run.state is None:
            return None
        last = run.reached - 1
        return Checkpoint(
            run.state,
            self._coarse,
            run.resolution,
            self.error[last],
            run.flags[last],
            self._margin or 1.0,
        )

    def refine(self, tol: float, start: Checkpoint[S] | None = None) -> None:
        """Raises OverBudget if a limit comes before `tol`."""
        least = 0.0
        if start is not None:
            self._fading.start_resolution = start.resolution or _RESOLUTIONS[0]
            self._margin = self._margin and max(self._margin, start.margin)
            # A short stage hardly shows the error that builds up over many, so keep the resolution,
            # and raise it once that shows; but only to what ordinary problems need for tol/30.
            least = (start.resolution or 0.0) * (_RATIO if start.error > tol / 4 else 1)
            least = min(least, _RESOLUTIONS[(8 / tol) ** (1 / 6) >= _RESOLUTIONS].max(initial=0))
        else:
            self._bin_the_start(tol)
        if (self._margin or 1.0) > 1:
            probes = probe_times(self._outputs.times, start.state.time if start else 0.0)
            self._outputs = self._outputs._replace(probes=probes)
        if start is None and self._margin is None:
            self._climb(tol, None)
            return
        limit = None
        try:
            self._climb(tol / 4 if start else tol, start, least)  # with room for the start's error
        except OverBudget as stop:
            limit = stop
        finally:
            self.grid_error, own_joint, self._coarse = self.error, self.joint_error, None
            self.error = self.joint_error = self.error + np.inf
        if np.isfinite(self.grid_error).all() and (start is None or start.coarse is not None):
            try:
                with self._budget.unlimited():  # it costs a fraction of `best`
                    self._judge_by_rough_run(own_joint, tol, start)
            except Stopped as stop:
                limit = limit or OverBudget(f"in the run that judges it, {stop}")
        if limit:
            raise limit

    def run_once(self, resolution: float, tol: float) -> None:
        """In place of `refine`. It leaves `error` infinite."""
        self._bin_the_start(tol)
        self.best = self._run(resolution, None)

    def fill_in(self, outputs: Outputs, judged: Integers, start: Checkpoint[S] | None) -> None:
        """Repeat the best run for more `outputs`, of whose times its own are the `judged`."""
        best = self.best
        assert best is not None
        method = self._method_at(best.resolution)
        with self._budget.unlimited():
            self._execute(run := Run(method, outputs), method, start)
        known = np.maximum(run.known_error, run.known_joint_error)
        gap = run.at(judged).distance(best, 1)
        self.error = np.maximum(on_all_times(self.error + gap, judged), run.known_error)
        self.joint_error = np.maximum(on_all_times(self.joint_error + gap, judged), known)
        self.grid_error = on_all_times(self.grid_error, judged)
        self.closure_error = on_all_times(self.closure_error, judged)
        if self.rough:
            pairs = dict(zip(judged.tolist(), self.rough.pairs, strict=True))
            self.rough.pairs = [pairs.get(row) for row in range(len(outputs.times))]
        self.best, self._outputs = run, outputs

    def _bin_the_start(self, tol: float) -> None:
        if self._outputs.times[0] == 0:
            method = self._method_at(_RESOLUTIONS[0])
            self._binned_start = method.start_on_bins(self._outputs.edges, tol)

    def _climb(self, tol: float, start: Checkpoint[S] | None, least: float = 0.0) -> None:
        """Up to `tol`, and to the resolution `least` at any rate."""
        last_distance = last_joint = None
        for resolution in _RESOLUTIONS[least / 2.01 < _RESOLUTIONS]:
            work, coarser = self._budget.work, self.best if self.has_all_times else None
            try:
                run = self._run(resolution, start)
            except Unresolved:
                if resolution == _RESOLUTIONS[-1]:
                    raise
                continue
            self.best, work = run, self._budget.work - work
            if coarser is not None:
                self._coarser, coarser.pairs = coarser if coarser.cruder else None, []
                distance = self._distance(run, coarser)
                amplifies = run.path.amplification() > _AMPLIFYING
                left = _error_left(distance, last_distance, amplifies, self._first_fall)
                self.error = np.maximum(left, run.known_error)
                self._coarse, last_distance, self.joint_error = coarser.state, distance, self.error
                if run.has_loose_joint:
                    joint = distance._replace(by_time=run.joint_distance(coarser))
                    joint_left, last_joint = _error_left(joint, last_joint, amplifies), joint
                    self.joint_error = np.max([joint_left, run.known_joint_error, self.error], 0)
                    excess = joint_left / joint_aim(tol)
                    if excess.max() < _WITHIN_REACH:
                        left = np.maximum(left, tol * excess)
                # An error that came with the start stays as it is, and no finer run would help.
                stuck = abs(run.known_error - coarser.known_error) < 0.05 * run.known_error
                stuck &= (start is not None) | (self._outputs.times == 0)
                is_within = left.max() <= tol and ((run.known_error <= tol) | stuck).all()
                if is_within and resolution > least / 1.01:
                    return
                least_unfollowed = run.unfollowed * (resolution / _RESOLUTIONS[-1]) ** 6
                if resolution > _DECISIVE and least_unfollowed > tol:
                    raise OverBudget(_FADED if np.isinf(run.unfollowed) else _NEUTRAL)
                is_plain = not (start or self._margin or run.has_loose_joint or amplifies)
                if is_plain and self._confirm(run, distance, tol, work):
                    return
            # The next run costs at least twice this much; do not begin what cannot be finished.
            axes = run.Q.shape[1] if self._margin is None else 2
            self._budget.require_work(_RATIO**axes * work)
        raise OverBudget("the finest resolution was reached")

    def _confirm(self, run: Run[S], last: _Distance, tol: float, work: float) -> bool:
        """Whether a run that is only a little finer meets `tol`. If so, it becomes the best.

        It is tried where `run` itself probably does, as an eighth of its `last` distance suggests.
        The error that is given is then still that of `run`, which is four times the new one's.
        If that is too large even for a whole step, the new run is confirmed in its turn.
        """
        before = last.by_time
        for ratio, least_fall in _CONFIRMATIONS:
            expected = before / ratio**6
            if last.grows_late or max(expected.max() / _LIKELY, run.known_error.max()) > tol:
                break
            self._budget.require_work(work := _SHORT_RATIO ** run.Q.shape[1] * work)
            try:
                finer = self._run(run.resolution * _SHORT_RATIO, None)
            except Unresolved:
                break
            last = self._distance(finer, run)
            of_run = _SAFETY * last.by_time / (1 - _SHORT_RATIO**-6)
            planned = _PLANNED_ERROR * finer.resolution**-6 * (self._outputs.times > 0)
            error = np.max([of_run, expected, planned, finer.known_error], axis=0)
            converges = of_run.max() <= least_fall * before.max() and not last.grows_late
            if converges and error.max() <= tol:
                self.best, self._coarse = finer, run.state
                self.error = self.joint_error = error
                return True
            if of_run.max() / _SAFETY * (1 - _RATIO**-6) <= tol:  # the distance of a whole step
                break
            run, before = finer, of_run
        return False

    def _judge_by_rough_run(
        self, own_joint: Floats, tol: float, start: Checkpoint[S] | None
    ) -> None:
        """One more run shows the errors that all resolutions share.

        It has the cruder closure, and goes on from the start's coarse state.
        """
        best, coarser, margin, rough_start = self.best, self._coarser, self._margin or 1.0, None
        assert best is not None
        if start is not None and start.coarse is not None:
            resolution = (start.resolution or 0.0) / _RATIO
            rough_start = replace(start, state=start.coarse, resolution=resolution)
        if coarser is not None and coarser.cruder is not None:
            try:
                rough = self._attempt(coarser.cruder, rough_start)
            except Unresolved:
                assert best.cruder is not None
                coarser, rough = best, self._attempt(best.cruder, rough_start)
            self.rough = rough
            apart, of_closure = (
                margin * self._distance(run, rough, 1).by_time for run in (best, coarser)
            )
            recent = self._recent_error(coarser, rough, start)
            self.closure_error = np.maximum(np.minimum(of_closure, apart), recent)
            apart = np.maximum(apart, self.grid_error + self.closure_error)
        else:
            rough = self._run(best.resolution / _RATIO, rough_start)
            apart = self._distance(best, rough).by_time
        error = np.maximum(self.grid_error, apart)
        # After so large an error both states may lie in the wrong basin, and agree there.
        if start is not None and start.error > max(tol, SAME_BASIN * self._outputs.path_weight):
            error = np.maximum(error, start.error)
        self.error, self._coarse = error, rough.state
        self.joint_error = np.max([error, own_joint, best.joint_distance(rough)], 0)

    def _recent_error(self, run: Run[S], rough: Run[S], start: Checkpoint[S] | None) -> Floats:
        """Return the closure's largest error in the recent past of each time, if that is probed."""
        times, first = self._outputs.times, start.state.time if start else 0.0
        if not len(self._outputs.probes):
            return np.zeros(len(times))
        recent = (self._margin or 1.0) * recent_largest(run.probed_distance(rough), times, first)
        # The start's past is not at hand, so its error stands for that, and fades like 1/t.
        return np.maximum(recent, start.error * first / times) if start and first else recent

    def _distance(self, run: Run[S], other: Run[S], fine_weight: float = FINE_WEIGHT) -> _Distance:
        assert run.state is not None
        first, times = run.path.times[0], self._outputs.times
        D = run.equation.coefficients(run.state.time, run.state.moments).D.diagonal().max()
        D = max(D, 1e-300)  # τ may end at 0
        *gaps, early = run.path.distance(other.path, np.append(times, first + _EARLY / D))
        by_time = np.maximum(
            run.distance(other, fine_weight), self._outputs.path_weight * np.array(gaps)
        )
        grows_late = (times[-1] - first) * D > _LATE and gaps[-1] > max(2 * early, _LEAST_GAP)
        return _Distance(by_time, gaps[-1], grows_late)

    def _run(self, resolution: float, start: Checkpoint[S] | None) -> Run[S]:
        error = np.inf
        while np.isinf(error):
            method = self._method_at(resolution)
            run, error = self._attempt(method, start), method.review()
        later = self._outputs.times > 0
        run.known_error[later] = np.maximum(run.known_error[later], error)
        return run

    def _attempt(self, method: DensityMethod[S], start: Checkpoint[S] | None) -> Run[S]:
        run = Run(method, self._outputs)
        try:
            self._execute(run, method, start)
        except Returned:
            return self._attempt(method, start)
        finally:
            if self.best is None or self.best.reached < run.reached < len(run.outputs.times):
                self.best = run
        return run

    def _execute(self, run: Run[S], method: DensityMethod[S], start: Checkpoint[S] | None) -> None:
        times = run.outputs.times
        if start is None:
            state = method.begin(times[times > 0].min(initial=np.inf))
        else:
            is_same = isclose(method.resolution, start.resolution or 0.0)
            state = method.resume(start.state, is_same)
            run.flags[times == state.time] = start.flags  # no step shows them again
        run.execute(method, state, self._binned_start, self._fading)
