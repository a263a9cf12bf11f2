"""The schedules that a search may choose, and its coordinates for them.

Between knots log τ and λ are linear. The coordinates are log τ and asinh(λ/λ₀), in which a step of
one is a large change wherever it is taken. New knots go between those before, so that no schedule
is lost on the way.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from meanfield_pde._support import checks
from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, schedules_of, table_of
from meanfield_pde.model.schedules import Schedule, Schedules

KEYS = {"tau": "tau", "regularizer.strength": "strength"}  # and their names in `Schedules`

_EXAMPLE = '{"tau": (0.001, 0.1), "regularizer.strength": (0, 1)}'
_DIGITS = 6
_MOST_KNOTS = 200

_PLAIN_TIME = 0.25  # its share in the measure that the knots divide evenly


class Plan(NamedTuple):
    """A point of the search."""

    knots: Floats  # times; a single one stands for constants
    levels: Floats  # (knot, column), in the search's coordinates

    def readable(self) -> "Plan":
        """Return the plan with few digits in its inner knots, unless that would merge two."""
        knots = np.array([self.knots[0], *_rounded(self.knots[1:-1]), self.knots[-1]])
        return self._replace(knots=knots) if (np.diff(knots) > 0).all() else self


class _Knotted(Schedule):
    """A schedule whose every knot stops the steps, bent or not, so that close plans step alike."""

    @cached_property
    def breakpoints(self) -> Floats:
        return np.asarray(self.times[self.times > 0])


class ControlledKey(NamedTuple):
    """One key, with bounds (1,) for all estimates or (k,) for each."""

    key: str
    low: Floats
    high: Floats

    @property
    def interpolation(self) -> str:
        return "geometric" if self.key == "tau" else "linear"

    def levels(self, values: Floats) -> Floats:
        values = values.clip(self.low, self.high)
        return np.asarray(np.log(values) if self.key == "tau" else np.arcsinh(values / self._unit))

    def values(self, levels: Floats) -> Floats:
        values = np.exp(levels) if self.key == "tau" else self._unit * np.sinh(levels)
        return np.asarray(values.clip(self.low, self.high))

    @property
    def _unit(self) -> float:
        return float(min(self.high.max(), 1) / 2) or 1.0


class Controls:
    """The keys of `optimize`'s `over`. Those that it leaves out stay as the problem has them."""

    def __init__(self, over: Any, problem: Problem, end: float) -> None:
        if not isinstance(over, Mapping) or not over:
            raise refusal("over", over, f"give keys with their bounds, as {_EXAMPLE}")
        given = {checks.one_of("over's key", key, KEYS): bounds for key, bounds in over.items()}
        if "regularizer.strength" in given and not table_of(problem, "regularizer"):
            raise InputError(
                "over has regularizer.strength, but the problem has no regularizer: add one, "
                'such as { kind = "l1", strength = 0 }.'
            )
        self.each = [_control(key, given[key], problem.k) for key in KEYS if key in given]
        self.given, self._k = schedules_of(problem, end), problem.k
        self.lower = np.concatenate([control.levels(control.low) for control in self.each])
        self.upper = np.concatenate([control.levels(control.high) for control in self.each])
        self.varies = any(getattr(self.given, KEYS[control.key]).varies for control in self.each)
        if (self.lower == self.upper).all():
            raise refusal("over", over, "nothing may vary, so give a lower bound below an upper")

    @property
    def bounds(self) -> dict[str, Floats]:
        """The bounds, in the form of `over`."""
        return {key: np.squeeze(np.column_stack([low, high])) for key, low, high in self.each}

    def values(self, plan: Plan) -> dict[str, Floats]:
        """Return the plan's values by key, each (knot, 1) or (knot, k)."""
        widths = np.cumsum([len(control.low) for control in self.each])
        parts = zip(self.each, np.split(plan.levels, widths[:-1], axis=1), strict=True)
        return {control.key: control.values(levels) for control, levels in parts}

    def schedules(self, plan: Plan) -> Schedules:
        values, knots = self.values(plan), plan.knots.copy()
        chosen = {
            KEYS[each.key]: _Knotted(knots, values[each.key] * np.ones(self._k), each.interpolation)
            for each in self.each
        }
        return self.given._replace(**chosen)

    def plan(self, schedules: Schedules, knots: Floats) -> Plan:
        """Return the plan that follows `schedules` at the knots, as far as the bounds allow."""
        levels = []
        for control in self.each:
            values = getattr(schedules, KEYS[control.key])(knots)
            is_shared = len(control.low) == 1
            levels.append(control.levels(values.mean(1, keepdims=True) if is_shared else values))
        return Plan(knots, np.hstack(levels))

    def keys(self, plan: Plan, *, rounded: bool = True) -> dict[str, Any]:
        """Return the changes that give a problem this plan."""
        changes = {}
        for control, values in zip(self.each, self.values(plan).values(), strict=True):
            if rounded:
                values = _rounded(values).clip(control.low, control.high)
            values = values[:, 0] if values.shape[1] == 1 else values
            table = {"times": plan.knots, "values": values, "interpolation": control.interpolation}
            changes[control.key] = table if len(plan.knots) > 1 else values[0]
        return changes


def _rounded(values: Floats) -> Floats:
    """Return the values to a few digits. That changes a least objective by very little."""
    return np.reshape([float(f"{value:.{_DIGITS}g}") for value in values.flat], values.shape)


def _control(key: str, bounds: Any, k: int) -> ControlledKey:
    name = f"over[{key!r}]"
    pairs = checks.finite_array(name, bounds, 2)
    if pairs.shape not in ((1, 2), (k, 2)):
        each = f", or a list of {k} such pairs for a schedule for each estimate" * (k > 1)
        raise refusal(name, bounds, f"give (lower, upper){each}")
    low, high = pairs.T
    if (low > high).any():
        raise refusal(name, bounds, "give the lower bound first")
    if low.min() <= 0 if key == "tau" else low.min() < 0:
        raise refusal(name, bounds, f"give bounds {'above' if key == 'tau' else 'of at least'} 0")
    return ControlledKey(key, low, high)


def checked_knots(knots: Any, end: float) -> int | Floats:
    """Return `knots` as a count, or as the times themselves."""
    if not isinstance(knots, list | tuple | range) and not np.ndim(knots):
        return checks.whole_number("knots", knots, 2, _MOST_KNOTS)
    times = checks.increasing_times("knots", checks.finite_array("knots", knots, 1, _MOST_KNOTS))
    if times[-1] > end:
        raise checks.refusal("knots", times, f"give none after the last time, {end:g}")
    return times


def first_knots(schedules: Schedules | None, most: int, span: float) -> Floats:
    """Return the corners of the schedules to go on from, or else just the two ends."""
    if schedules is None:
        return np.array([0, span])
    corners = np.union1d([0, span], schedules.breakpoints[schedules.breakpoints < 0.999 * span])
    return (
        corners if len(corners) <= most and not len(schedules.jumps) else np.linspace(0, span, most)
    )


def counts(first: int, last: int) -> list[int]:
    """Return the knot counts of successive descents, of which each halves the intervals."""
    if 2 * first - 1 >= last or first == 1:
        return sorted({first, last})
    return [*counts(first, last // 2 + 1), last]


def with_more(knots: Floats, count: int, tau: Schedule, span: float) -> Floats:
    """Halve the longest intervals before `span`, mostly by ∫τ dt, which measures progress."""
    times = np.union1d(np.linspace(0, span, 2001), span * np.geomspace(1e-6, 1, 1000))
    learned = cumulative_trapezoid(tau(times), times, axis=0, initial=0)
    measure = _PLAIN_TIME * times / span + (1 - _PLAIN_TIME) * (learned / learned[-1]).mean(axis=1)
    while len(knots) < count:
        marks = np.interp(knots, times, measure)
        longest = int(np.diff(marks).argmax())
        middle = np.interp(marks[longest : longest + 2].mean(keepdims=True), measure, times)
        knots = np.insert(knots, longest + 1, middle)
    return knots
