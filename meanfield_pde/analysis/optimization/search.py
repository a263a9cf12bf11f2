"""The search: a scan over constants, and then descents on ever more knots."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
from scipy.stats import qmc

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.optimization.controls import (
    Controls,
    Plan,
    counts,
    first_knots,
    with_more,
)
from meanfield_pde.analysis.optimization.descent import (
    MOST_ITERATIONS,
    Coordinates,
    Descent,
    Perturbed,
)
from meanfield_pde.analysis.optimization.objectives import Objective, TimeToOverlap, UserObjective
from meanfield_pde.analysis.optimization.trials import Trial, Trials
from meanfield_pde.density.ladder import RESOLUTIONS
from meanfield_pde.errors import RunError
from meanfield_pde.model.schedules import Schedules

_RESOLUTIONS = RESOLUTIONS[1:6]
_USUAL_ITERATIONS = 8
# Changes of the cost. The least gain that is worth a few more iterations: for the constants, on the
# way, and on the last knots; and by how much a finer run may differ.
_CONSTANT_GAIN, _ROUGH_GAIN, _GAIN = 1e-4, 1e-2, 1e-3
_RESOLVED = 3e-3
_ALONG = {"tau": 7, "regularizer.strength": 4}
_UNEQUAL, _MOST_UNEQUAL = 16, 64  # further points: for each column, and in all
_NEAR = 0.34  # which takes in the neighbours along either key
_MOST_VALLEYS = 3


class Search:
    """One search, whose `best` and `constant` always hold the best trials so far."""

    def __init__(
        self, trials: Trials, controls: Controls, objective: Objective, end: float
    ) -> None:
        self._trials, self._controls, self._objective, self._end = trials, controls, objective, end
        self._resolutions, self._scale = list(_RESOLUTIONS), 1.0
        self.best: Trial | None = None
        self.constant: Trial | None = None
        self.converged = True
        self.finer = np.nan  # the best plan's objective by a finer run than the search's

    def cost(self, objective: float) -> float:
        """Return the objective, in units in which 0.01 is a small gain."""
        if isinstance(self._objective, UserObjective):
            return objective / self._scale
        return float(np.log(objective)) if objective > 0 else np.inf

    def run(self, knots: int | Floats, report: Callable[[float], object]) -> None:
        """Search, on so many `knots` or at these times. `report` gets the share of work done."""
        descents = [self._descend(plan, _CONSTANT_GAIN) for plan in self._scan()]
        self.constant = constant = self._resolve(min(descents, key=self._cost_of), _CONSTANT_GAIN)
        trial = None
        if self._controls.varies:
            trial = self._refine(constant, knots, report, given=self._controls.given)
        if trial is None or self._cost_of(constant) <= self._cost_of(trial):  # `given` led astray
            trial = self._refine(constant, knots, report)
        plan = trial.plan.readable() if isinstance(knots, int) else trial.plan
        self.best = self._resolve(self._attempt(plan), _GAIN)

    def _refine(
        self,
        constant: Trial,
        knots: int | Floats,
        report: Callable[[float], object],
        given: Schedules | None = None,
    ) -> Trial:
        """Descend on ever more knots, from the `given` schedules or else the constants."""
        controls, trial, is_placed = self._controls, constant, isinstance(knots, int)
        schedules = given or controls.schedules(constant.plan)
        if not isinstance(knots, int):
            places, sizes = knots, [len(knots)]
        else:
            places = first_knots(given, knots, self._span(trial))
            sizes = counts(len(places), knots)
        marks = np.cumsum([2, *np.square(sizes)]) / (2 + np.square(sizes).sum())
        for size, begun, done in zip(sizes, marks, marks[1:], strict=False):

            def on_the_way(iterations: int, begun: float = begun, done: float = done) -> None:
                report(done - (done - begun) * np.exp(-iterations / _USUAL_ITERATIONS))

            places = with_more(places, size, schedules.tau, self._span(trial))
            gain = _GAIN if size == sizes[-1] else _ROUGH_GAIN
            trial = self._descend(controls.plan(schedules, places), gain, is_placed, on_the_way)
            schedules, places = controls.schedules(trial.plan), trial.plan.knots
        return trial

    def _scan(self) -> list[Plan]:
        """Return the most promising of the problem's constants and others across the bounds."""
        controls, start = self._controls, np.zeros(1)
        width, given = controls.upper - controls.lower, controls.plan(controls.given, start).levels
        shares = np.vstack(
            [(given - controls.lower) / np.where(width, width, 1), _scan_points(controls)]
        )
        plans = [Plan(start, controls.lower + row[None] * width) for row in shares]
        values = np.array([self._attempt(plan).objective for plan in plans])
        if self.best is None:
            raise RunError(
                "optimize found no constants within the bounds for which a run ends with a finite "
                "objective: try solve on the problem, to see why."
            )
        gaps = np.unique(values[np.isfinite(values)] - values.min())
        self._scale = float(np.quantile(gaps, 0.25)) or 1.0
        return [plans[index] for index in _valleys(shares, values)]

    def _descend(
        self,
        plan: Plan,
        gain: float,
        moving: bool = False,
        report: Callable[[int], object] = lambda _: None,
    ) -> Trial:
        coordinates = Coordinates(plan, self._controls.lower, self._controls.upper, moving=moving)
        descent = Descent(coordinates, self._attempt, self._attempt_near, self._cost_of)
        descent.run(gain, report)
        self.converged = descent.iterations < MOST_ITERATIONS
        return descent.best

    def _resolve(self, trial: Trial, gain: float) -> Trial:
        """Descend again, more finely, for as long as a finer run sees another objective."""
        while True:
            finer = self._trials.run(trial.plan, self._resolutions[1])
            self.finer, gap = finer.objective, abs(self._cost_of(finer) - self._cost_of(trial))
            if not _RESOLVED < gap < np.inf or len(self._resolutions) == 2:
                return trial
            del self._resolutions[0]
            self.best = finer
            trial = self._descend(trial.plan, gain)

    def _span(self, trial: Trial) -> float:
        """Return the time up to which the schedules matter."""
        is_a_time = isinstance(self._objective, TimeToOverlap)
        return min(trial.objective, self._end) if is_a_time else self._end

    def _cost_of(self, trial: Trial | None) -> float:
        return self.cost(trial.objective) if trial else np.inf

    def _attempt(self, plan: Plan) -> Trial:
        trial = self._trials.run(plan, self._resolutions[0])
        if self._cost_of(trial) < self._cost_of(self.best):
            self.best = trial
        if len(plan.knots) == 1 and self._cost_of(trial) < self._cost_of(self.constant):
            self.constant = trial
        return trial

    def _attempt_near(self, like: Trial, near: Sequence[Perturbed]) -> Iterable[Trial]:
        def attempt(each: Perturbed) -> Trial:
            return self._trials.run(each.plan, self._resolutions[0], like, each.until)

        return self._trials.map(like, attempt, near)


def _scan_points(controls: Controls) -> Floats:
    """Return the constants to scan, as shares of each column's range.

    They are a grid on which the estimates agree and, if those may differ, Halton's points.
    """
    widths = [len(control.low) for control in controls.each]
    axes = [np.linspace(0, 1, _ALONG[control.key]) for control in controls.each]
    points = np.repeat(list(product(*axes)), widths, axis=1)
    if max(widths) > 1:
        count = min(_UNEQUAL * sum(widths), _MOST_UNEQUAL)
        points = np.vstack([points, qmc.Halton(sum(widths), seed=0).random(count)])
    return np.asarray(np.unique(points * (controls.lower < controls.upper), axis=0))


def _valleys(points: Floats, values: Floats) -> Integers:
    """Return the best few of the points that have no better one near them."""
    order = values.argsort(kind="stable")[: np.isfinite(values).sum()]
    is_near = abs(points[order, None] - points[order]).max(axis=2) < _NEAR
    return np.asarray(order[~np.tril(is_near, -1).any(axis=1)][:_MOST_VALLEYS])
