"""Where a schedule has its knots. New ones go between the old, so that no schedule is lost."""

from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid

from meanfield_pde._support import checks
from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.schedules import Schedule, Schedules

_MOST_KNOTS = 200
_PLAIN_TIME = 0.25  # its share in the measure that the knots divide evenly


def checked_knots(knots: Any, end: float) -> int | Floats:
    """Return `knots` as a count, or as the times themselves."""
    if not isinstance(knots, list | tuple | range) and not np.ndim(knots):
        return checks.whole_number("knots", knots, 1, _MOST_KNOTS)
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
    learned = learned[:, learned[-1] > 0]  # a rate may be held at 0
    measure = _PLAIN_TIME * times / span + (1 - _PLAIN_TIME) * (learned / learned[-1]).mean(axis=1)
    while len(knots) < count:
        marks = np.interp(knots, times, measure)
        longest = int(np.diff(marks).argmax())
        middle = np.interp(marks[longest : longest + 2].mean(keepdims=True), measure, times)
        knots = np.insert(knots, longest + 1, middle)
    return knots
