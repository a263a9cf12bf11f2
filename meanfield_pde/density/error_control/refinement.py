"""Error control: runs of a method at rising resolutions, until two in a row agree."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Generic, Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.error_control import estimate
from meanfield_pde.density.error_control.estimate import Distance, error_left
from meanfield_pde.density.error_control.judged_times import (
    on_all_times,
    probe_times,
    recent_largest,
)
from meanfield_pde.density.error_control.run import FINE_WEIGHT, Checkpoint, Outputs, Run
from meanfield_pde.density.ladder import ORDER, RATIO, RESOLUTIONS, SHORT_LADDER, SHORT_RATIO
from meanfield_pde.density.method import Binned, DensityMethod, S, joint_aim
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stepping.integrate import integrate
from meanfield_pde.density.stops import Diverged, OnALine, OverBudget, Stopped, Unresolved

SAME_BASIN = 0.03  # an error of Q on the way that leaves no doubt of where the path goes

_WITHIN_REACH = 10  # times the `joint_aim`, from where one more run will meet it
_DECISIVE = RESOLUTIONS[4]  # from here, an error that the finest would not remove ends the climb
_SAME_DIVERGENCE = 0.1  # the relative gap between two runs' times of it
_STUCK = 0.05  # the relative change of a known error that no finer run would remove
# A continued run keeps room for its start's error. A short stage hardly shows the error that builds
# up over many, so it keeps the resolution, and raises it once that room is used.
_ROOM_FOR_THE_START = 1 / 4  # of the tolerance
_AMPLE = 8  # over the tolerance, r⁶ at which ordinary problems have a thirtieth of it
_ONE_BIN = np.array([-np.inf, -1, 1, np.inf])
_FADED = "an overlap had faded below start's error, and grew again: solve from t = 0 in one call"
_NEUTRAL = (
    "the state is one of a continuum, along which it may drift too slowly for any grid to show"
)


class Closed(Protocol):
    """A closure, whose error is `margin` times the distance to its cruder form."""

    @property
    def margin(self) -> float: ...

    @property
    def is_exact(self) -> bool: ...


class Refinement(Generic[S]):
    """The runs of one solve. `best` and `error` hold the best so far, whatever stops the work."""

    def __init__(
        self,
        method_at: Callable[[float], DensityMethod[S]],
        outputs: Outputs,
        budget: Budget,
        closure: Closed | None = None,
    ) -> None:
        """`method_at` gives the method at a resolution, which charges its work to `budget`."""
        self._method_at, self._outputs, self._budget = method_at, outputs, budget
        self._margin, is_closed = closure.margin if closure else None, closure is not None
        self.is_exact = closure is None or closure.is_exact  # but for the error of the grids
        self._first_fall = estimate.FIRST_FALL_OF_A_CLOSURE if is_closed else estimate.SLOWEST_FALL
        self.best: Run[S] | None = None
        self.error = np.full(len(outputs.times), np.inf)
        self.joint_error = self.error  # another only where `tol` is for the marginals alone
        self.grid_error = self.error  # the part of `error` that the resolutions' distances show
        # The part that the cruder closure shows.
        self.closure_error = np.zeros(len(self.error)) if self.is_exact else self.error
        self.rough: Run[S] | None = None  # the cruder closure's run
        self._coarser: Run[S] | None = None  # the run before `best`, if they have a cruder closure
        self.witness: Run[S] | None = None  # the run that `best` was judged by, without its bins
        self._gap = np.zeros(len(self.error))  # the distance between the two
        self._binned_start: Binned | None = None
        self._fading = Fading()

    @property
    def has_all_times(self) -> bool:
        return self.best is not None and self.best.reached == len(self._outputs.times)

    @property
    def witness_margin(self) -> Floats:
        """The `error`, in units of the distance to the `witness`, and at least 1."""
        # The start's marginals are exact, and its error is that of putting them on bins.
        is_start = (self._outputs.times == 0) & (self._binned_start is not None)
        shows = ((self._gap > 0) | np.isinf(self.error)) & ~is_start
        return np.where(shows, self.error / (self._gap + 1e-300), 1).clip(1)

    @property
    def checkpoint(self) -> Checkpoint[S] | None:
        if (run := self.best) is None or run.state is None:
            return None
        last = run.reached - 1
        return Checkpoint(
            run.state,
            self.witness.state if self.witness else None,
            run.resolution,
            self.error[last],
            run.flags[last],
            self._margin or 1.0,
        )

    def refine(self, tol: float, start: Checkpoint[S] | None = None) -> None:
        """Raise the resolution until `tol` is met, or raise OverBudget at a limit."""
        least = 0.0
        if start is not None:
            self._fading.start_resolution = start.resolution
            self._margin = self._margin and max(self._margin, start.margin)
            least = start.resolution * (RATIO if start.error > _ROOM_FOR_THE_START * tol else 1)
            least = min(least, max((r for r in RESOLUTIONS if r**ORDER <= _AMPLE / tol), default=0))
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
            self._climb(_ROOM_FOR_THE_START * tol if start else tol, start, least)
        except OverBudget as stop:
            limit = stop
        finally:
            self.grid_error, joint_error, self.witness = self.error, self.joint_error, None
            self.error = self.joint_error = self.error + np.inf
        if np.isfinite(self.grid_error).all() and (start is None or start.coarse is not None):
            try:
                with self._budget.unlimited():  # it costs a fraction of `best`
                    self._judge_by_rough_run(joint_error, tol, start)
            except Stopped as stop:
                limit = limit or OverBudget(f"in the run that judges it, {stop}")
        if limit:
            raise limit

    def run_once(self, resolution: float, tol: float) -> None:
        """Make one run in place of `refine`, which leaves `error` infinite."""
        self._bin_the_start(tol)
        self.best = self._run(resolution, None)

    def fill_in(self, outputs: Outputs, judged: Integers, start: Checkpoint[S] | None) -> None:
        """Repeat the best run for more `outputs`, of whose times it had the `judged`."""
        best = self.best
        assert best is not None
        with self._budget.unlimited():
            run = self._run_as(self._method_at(best.resolution), start, outputs)
            if witness := self.witness:  # only its nodes' laws are wanted
                on_one_bin = outputs._replace(edges=_ONE_BIN, report=lambda _: None)
                self.witness = self._run_as(witness.method, witness.start, on_one_bin)
                self.witness.at_nodes[0] = witness.at_nodes[0]  # which may be the exact start
        known = np.maximum(run.known_error, run.known_joint_error)
        gap = run.at(judged).distance(best, 1)
        self.error = np.maximum(on_all_times(self.error + gap, judged), run.known_error)
        self.joint_error = np.maximum(on_all_times(self.joint_error + gap, judged), known)
        self._gap = on_all_times(self._gap, judged)
        self.grid_error = on_all_times(self.grid_error, judged)
        self.closure_error = on_all_times(self.closure_error, judged)
        if self.rough:
            pairs = dict(zip(judged.tolist(), self.rough.pairs, strict=True))
            self.rough.pairs = [pairs.get(row) for row in range(len(outputs.times))]
        self.best, self._outputs = run, outputs

    def _bin_the_start(self, tol: float) -> None:
        if self._outputs.times[0] == 0:
            method = self._method_at(RESOLUTIONS[0])
            if not np.all(self._outputs.begins_at_zero):
                self._binned_start = method.start_on_bins(self._outputs.edges, tol)

    def _ladder(self, start: Checkpoint[S] | None) -> Iterator[float]:
        """Yield the resolutions. They lie closer if the first run's method converges steadily."""
        yield RESOLUTIONS[0]
        is_short = start is None and self.best and self.best.method.converges_steadily
        yield from (SHORT_LADDER if is_short else RESOLUTIONS)[1:]

    def _climb(self, tol: float, start: Checkpoint[S] | None, least: float = 0.0) -> None:
        """Climb the ladder to `tol`, and to the resolution `least` at any rate."""
        before = joint_before = None
        diverged_at, on_a_line_at = np.inf, 0.0
        slack = 1.01  # for the rounding of a stored resolution
        for resolution in (r for r in self._ladder(start) if r * RATIO**2 * slack > least):
            work, coarser = self._budget.work, self.best if self.has_all_times else None
            try:
                run = self._run(resolution, start)
            except (Diverged, Unresolved) as stop:
                is_sure = resolution == RESOLUTIONS[-1]
                if isinstance(stop, Diverged):  # beside an unstable state, a coarse run may err
                    is_sure |= abs(diverged_at / stop.time - 1) < _SAME_DIVERGENCE
                    diverged_at = stop.time
                if isinstance(stop, OnALine):  # likewise, two runs in a row must say so
                    is_sure |= resolution < slack * RATIO * on_a_line_at
                    on_a_line_at = resolution
                if is_sure:
                    raise
                continue
            self.best, work = run, self._budget.work - work
            if coarser is not None:
                self._coarser, coarser.pairs = coarser if coarser.cruder else None, []
                distance, amplification = self._distance(run, coarser), run.path.amplification()
                ratio = min(resolution / coarser.resolution, RATIO)
                left = error_left(distance, before, amplification, self._first_fall, ratio)
                self.error = self.joint_error = np.maximum(left, run.known_error)
                self.witness, self._gap, before = coarser.without_bins(), distance.by_time, distance
                if run.has_loose_joint:
                    joint = distance._replace(by_time=run.joint_distance(coarser))
                    joint_left = error_left(joint, joint_before, amplification, ratio=ratio)
                    joint_before = joint
                    self.joint_error = np.max([joint_left, run.known_joint_error, self.error], 0)
                    if (excess := joint_left / joint_aim(tol)).max() < _WITHIN_REACH:
                        left = np.maximum(left, tol * excess)
                # An error that came with the start stays as it is, and no finer run would help.
                stuck = abs(run.known_error - coarser.known_error) < _STUCK * run.known_error
                stuck &= (start is not None) | (self._outputs.times == 0)
                stuck |= run.on_an_edge == run.known_error
                is_within = left.max() <= tol and ((run.known_error <= tol) | stuck).all()
                if is_within and resolution * slack > least:
                    return
                least_unfollowed = run.unfollowed * (resolution / RESOLUTIONS[-1]) ** ORDER
                if resolution >= _DECISIVE and least_unfollowed > tol:
                    raise OverBudget(_FADED if np.isinf(run.unfollowed) else _NEUTRAL)
                is_plain = not (start or self._margin or run.has_loose_joint)
                is_plain &= amplification <= estimate.AMPLIFYING
                if is_plain and self._confirm(run, distance, tol, work):
                    return
            # The next run costs at least twice this much; do not begin what cannot be finished.
            axes = run.Q.shape[1] if self._margin is None else 2
            self._budget.require_work(RATIO**axes * work)
        raise OverBudget("the finest resolution was reached")

    def _confirm(self, run: Run[S], last: Distance, tol: float, work: float) -> bool:
        """Return whether a run that is only a little finer meets `tol`, and if so keep it.

        It is tried where `run` itself probably does, as an eighth of its `last` distance suggests.
        If its error is too large even for a whole step, the new run is confirmed in its turn.
        """
        before = last.by_time
        falls = estimate.FIRST_SHORT_FALL, estimate.SECOND_SHORT_FALL
        for ratio, fall in zip((RATIO, SHORT_RATIO), falls, strict=True):
            expected = before / ratio**ORDER
            if last.grows_late or max(expected.max() / estimate.LIKELY, *run.known_error) > tol:
                break
            self._budget.require_work(work := SHORT_RATIO ** run.Q.shape[1] * work)
            try:
                finer = self._run(run.resolution * SHORT_RATIO, None)
            except Unresolved:
                break
            last = self._distance(finer, run)
            of_run = estimate.error_before_a_short_step(last.by_time)
            error = estimate.error_after_a_short_step(last.by_time, expected, finer.resolution)
            error = np.maximum(np.where(self._outputs.times > 0, error, of_run), finer.known_error)
            if of_run.max() <= fall * before.max() and not last.grows_late and error.max() <= tol:
                self.best, self.witness, self._gap = finer, run.without_bins(), last.by_time
                self.error = self.joint_error = error
                return True
            if estimate.whole_step_distance(last.by_time) <= tol:
                break
            run, before = finer, of_run
        return False

    def _judge_by_rough_run(
        self, joint_error: Floats, tol: float, start: Checkpoint[S] | None
    ) -> None:
        """Add the errors that all resolutions share, which one more run shows.

        That has the cruder closure, and goes on from the start's coarse state.
        """
        best, coarser, margin, rough_start = self.best, self._coarser, self._margin or 1.0, None
        assert best is not None
        if start is not None and start.coarse is not None:
            rough_start = replace(start, state=start.coarse, resolution=start.resolution / RATIO)
        if coarser is not None and coarser.cruder is not None:
            try:
                rough = self._run_as(coarser.cruder, rough_start)
            except Unresolved:
                assert best.cruder is not None
                coarser, rough = best, self._run_as(best.cruder, rough_start)
            self.rough = rough
            apart, of_closure = (
                margin * self._distance(run, rough, 1).by_time for run in (best, coarser)
            )
            recent = self._recent_error(coarser, rough, start)
            of_closure = np.maximum(np.minimum(of_closure, apart), recent)
            if not self.is_exact:
                self.closure_error = of_closure
            self._gap = apart / margin
            apart = np.maximum(apart, self.grid_error + of_closure)
        else:
            rough = self._run(best.resolution / RATIO, rough_start)
            apart = self._gap = self._distance(best, rough).by_time
        error = np.maximum(self.grid_error, apart)
        # After so large an error both states may lie in the wrong basin, and agree there.
        if start is not None and start.error > max(tol, SAME_BASIN * self._outputs.path_weight):
            error = np.maximum(error, start.error)
        self.error, self.witness = error, rough.without_bins()
        self.joint_error = np.max([error, joint_error, best.joint_distance(rough)], 0)

    def _recent_error(self, run: Run[S], rough: Run[S], start: Checkpoint[S] | None) -> Floats:
        """Return the closure's largest error in the recent past of each time, if that is probed."""
        times, first = self._outputs.times, start.state.time if start else 0.0
        if not len(self._outputs.probes):
            return np.zeros(len(times))
        recent = (self._margin or 1.0) * recent_largest(run.probed_distance(rough), times, first)
        # The start's past is not at hand, so its error stands for that, and fades like 1/t.
        return np.maximum(recent, start.error * first / times) if start and first else recent

    def _distance(self, run: Run[S], other: Run[S], fine_weight: float = FINE_WEIGHT) -> Distance:
        assert run.state is not None
        first, times = run.path.times[0], self._outputs.times
        D = run.equation.coefficients(run.state.time, run.state.moments).D.diagonal().max()
        D = max(D, 1e-300)  # τ may end at 0
        *gaps, early = run.path.distance(other.path, np.append(times, first + estimate.EARLY / D))
        by_time = np.maximum(
            run.distance(other, fine_weight), self._outputs.path_weight * np.array(gaps)
        )
        grows_late = estimate.grows_late((times[-1] - first) * D, early, gaps[-1])
        return Distance(by_time, gaps[-1], grows_late)

    def _run(self, resolution: float, start: Checkpoint[S] | None) -> Run[S]:
        return self._run_by(partial(self._method_at, resolution), start, reviews=True)

    def _run_as(
        self, method: DensityMethod[S], start: Checkpoint[S] | None, outputs: Outputs | None = None
    ) -> Run[S]:
        """Return the run of a method whose nodes an earlier run has settled."""
        return self._run_by(lambda: method, start, outputs, reviews=False)

    def _run_by(
        self,
        new_method: Callable[[], DensityMethod[S]],
        start: Checkpoint[S] | None,
        outputs: Outputs | None = None,
        *,
        reviews: bool,
    ) -> Run[S]:
        asked, runs = outputs or self._outputs, list[Run[S]]()
        binned_start = None if asked.edges is _ONE_BIN else self._binned_start

        def new_run() -> Run[S]:
            runs[:] = [Run(new_method(), asked, start, binned_start)]
            return runs[0]

        try:
            run = integrate(new_run, asked.times[-1], self._fading, reviews=reviews)
        finally:  # a run that is stopped may have come furthest
            for tried in runs if outputs is None else ():
                if self.best is None or self.best.reached < tried.reached < len(asked.times):
                    self.best = tried
        run.known_error = np.maximum(run.known_error, run.review_error * (asked.times > 0))
        return run
