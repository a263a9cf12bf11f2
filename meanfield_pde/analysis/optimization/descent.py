"""The descent from one plan to a local minimum, by SciPy's SLSQP on differences."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.optimization.controls import Controls, Plan
from meanfield_pde.analysis.optimization.trials import Trial

MOST_ITERATIONS = 100

_PERTURBATION = 1e-7
_PATIENCE = 3  # iterations
_CATCHING_UP = 0.1  # the share of its gap to a rival that a descent must close in so many
_SAME_PLACE = 0.3  # in every level
_REACH = 0.45  # of the way to its neighbour, that a knot may move
_SIMPLEX, _TRIALS_A_NUMBER = 0.2, 60  # its first edges as shares of the room, and its trials
_AT_AN_EDGE = 1e-3  # in a level
_FAILED = 1e3  # the cost of a run that fails, above that of the first


class Coordinates:
    """The vector x of SLSQP: the free levels, and then the inner knots' times if those may move.

    SLSQP begins with unit curvature. A level's effect shrinks with its knot's share of the time,
    and a knot's time counts in units of the gaps beside it.
    """

    def __init__(
        self, plan: Plan, controls: Controls, *, moving: bool, narrow: bool = True
    ) -> None:
        """With `narrow`, the bounds shrink to where each entry alone makes valid problems."""
        self._plan, count, gaps = plan, len(plan.knots), np.diff(plan.knots)
        lower, upper = controls.reach(plan) if narrow else (controls.lower, controls.upper)
        self._is_scheduled = controls.is_scheduled
        self.is_narrowed = bool((lower > controls.lower).any() or (upper < controls.upper).any())
        is_first = np.arange(count)[:, None] == 0  # where a constant has its one entry
        self._levels = np.nonzero((lower < upper) & (self._is_scheduled | is_first))
        self._times = np.arange(1, count - 1 if moving else 1)
        before, after, times = gaps[self._times - 1], gaps[self._times], plan.knots[self._times]
        columns, unit = self._levels[1], count**0.5
        of_levels = np.where(self._is_scheduled[columns], unit, 1.0)
        self._units = np.append(of_levels, unit * (before + after) / 2)
        self.start = self.vector(plan)
        self.lower = np.append(lower[columns], times - _REACH * before) / self._units
        self.upper = np.append(upper[columns], times + _REACH * after) / self._units
        self.knots = np.append(self._levels[0], self._times)  # to which each entry belongs

    def vector(self, plan: Plan) -> Floats:
        return np.asarray(
            np.append(plan.levels[self._levels], plan.knots[self._times]) / self._units
        )

    def plan(self, x: Floats) -> Plan:
        knots, levels = self._plan.knots.copy(), self._plan.levels.copy()
        levels[self._levels], knots[self._times] = np.split(x * self._units, [len(self._levels[0])])
        return Plan(knots, np.where(self._is_scheduled, levels, levels[0]))


def is_hemmed_in(plan: Plan, controls: Controls) -> bool:
    """Return whether invalid problems block several of a plan's numbers, perhaps by one edge."""
    reach = controls.reach(plan)
    is_blocked = (reach != [controls.lower, controls.upper]) & (
        abs(reach - plan.levels[0]) < _AT_AN_EDGE
    )
    return bool(is_blocked.any(axis=0).sum() > 1)


class Perturbed(NamedTuple):
    """A plan whose schedules are those of another `until` a knot."""

    plan: Plan
    until: float


class _Converged(Exception):
    pass


class Descent:
    def __init__(
        self,
        coordinates: Coordinates,
        attempt: Callable[[Plan], Trial],
        attempt_near: Callable[[Trial, Sequence[Perturbed]], Iterable[Trial]],
        cost: Callable[[Trial], float],
    ) -> None:
        self._coordinates, self._cost = coordinates, cost
        self._attempt, self._attempt_near = attempt, attempt_near
        self._x = coordinates.start.clip(coordinates.lower, coordinates.upper)
        self._first = self._last = self.best = attempt(coordinates.plan(self._x))
        self.iterations = 0

    def run(self, gain: float, report: Callable[[int], object], rival: Trial | None = None) -> None:
        """Descend until a few iterations together lower the cost by less than `gain`.

        Behind a `rival` it ends sooner: if it has come to the same place, or is not catching up.
        """
        costs: list[float] = []

        def review(_: Floats) -> None:
            costs.append(self._cost(self.best))
            self.iterations, least = len(costs), gain
            report(len(costs))
            if rival and (gap := costs[-1] - self._cost(rival)) > 0:
                least = max(gain, _CATCHING_UP * gap)
                if abs(self.best.plan.levels - rival.plan.levels).max() < _SAME_PLACE:
                    raise _Converged
            if len(costs) > _PATIENCE and costs[-1 - _PATIENCE] - costs[-1] < least:
                raise _Converged

        if len(self._x) and np.isfinite(self._cost(self._first)):
            with suppress(_Converged):
                minimize(
                    self._value,
                    self._x,
                    jac=self._gradient,
                    method="SLSQP",
                    bounds=np.column_stack([self._coordinates.lower, self._coordinates.upper]),
                    callback=review,
                    options={"maxiter": MOST_ITERATIONS, "ftol": gain / 100},
                )

    def slide(self, gain: float) -> None:
        """Go on without slopes, along an edge of the valid problems that holds several numbers."""
        coordinates, rank = self._coordinates, len(self._x)
        x = coordinates.vector(self.best.plan).clip(coordinates.lower, coordinates.upper)
        far_side = np.where(
            2 * x < coordinates.lower + coordinates.upper, coordinates.upper, coordinates.lower
        )
        simplex = np.vstack([x, x + _SIMPLEX * np.diag(far_side - x)])
        options = {
            "initial_simplex": simplex,
            "maxfev": _TRIALS_A_NUMBER * rank,
            "fatol": gain,
            "xatol": 1e-2,
        }
        bounds = np.column_stack([coordinates.lower, coordinates.upper])
        minimize(self._value, x, method="Nelder-Mead", bounds=bounds, options=options)

    def _value(self, x: Floats) -> float:
        x = x.clip(self._coordinates.lower, self._coordinates.upper)
        if not np.array_equal(x, self._x):
            self._x, self._last = x, self._attempt(self._coordinates.plan(x))
            self.best = min(self.best, self._last, key=self._cost)
        return min(self._cost(self._last) - self._cost(self._first), _FAILED)

    def _gradient(self, x: Floats) -> Floats:
        """Return the slopes. A knot acts from the knot before it, up to the run's end."""
        self._value(x)
        coordinates, at, slopes = self._coordinates, self._last, np.zeros(len(x))
        untils = np.append(0, at.plan.knots)[coordinates.knots]
        acting = np.flatnonzero(untils < at.end)
        shifts = np.where(
            self._x + _PERTURBATION <= coordinates.upper, _PERTURBATION, -_PERTURBATION
        )
        steps = np.diag(shifts)
        near = [Perturbed(coordinates.plan(self._x + steps[i]), untils[i]) for i in acting]
        changes = [self._cost(trial) - self._cost(at) for trial in self._attempt_near(at, near)]
        slopes[acting] = changes / shifts[acting]
        return np.nan_to_num(slopes, posinf=0, neginf=0)
