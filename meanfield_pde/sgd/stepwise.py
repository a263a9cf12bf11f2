"""A schedule, step by step: the step from s to s + 1 takes its values at t = s/n.

A jump comes at the nearest step, as an output time does, so a run can be stopped there and
continued under the new value. No value depends on where a call to the kernel begins or ends.
"""

import math
from contextlib import suppress

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde._support.polylines import next_fixed_time
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, schedules_of
from meanfield_pde.model.schedules import Schedule, Schedules

_NEVER = 2.0**52  # a step that no run reaches
_BLOCK = 128  # steps of a geometric piece that share one exponential


def nearest_steps(times: Floats, n: int) -> Integers:
    return np.rint(times * n).astype(np.int64)


def schedules_until(problem: Problem, end: float) -> Schedules:
    """A function's table runs a little past `end` if it can, so that `end` shapes none of it."""
    with suppress(InputError):
        return schedules_of(problem, next_fixed_time(end))
    return schedules_of(problem, end)


class Stepwise:
    """A schedule over `divisor`, as pieces of steps on which it is linear or geometric."""

    def __init__(self, schedule: Schedule, n: int, divisor: int = 1) -> None:
        knots, jumps = (times[times < _NEVER / n] for times in (schedule.times, schedule.jumps))
        jump_steps = nearest_steps(jumps, n)

        def values_at(steps: Integers) -> Floats:
            latest_jump = np.append(0, jumps)[jump_steps.searchsorted(steps, "right")]
            times = np.clip(steps / n, latest_jump, schedule.times[-1])
            return schedule.from_table(times) / divisor

        # The step nearest to a knot is a piece of its own, whichever side of the knot it is on.
        nearest = nearest_steps(knots, n)
        self._bounds = np.unique(np.concatenate([[0, int(_NEVER) + 2], nearest, nearest + 1]))
        firsts, lasts = self._bounds[:-1], self._bounds[1:] - 1
        self._values, ends = values_at(firsts), values_at(lasts)
        self._geometric = schedule.interpolation == "geometric"
        change = np.log(ends / self._values) if self._geometric else ends - self._values
        self._slopes = change / np.maximum(lasts - firsts, 1)[:, None]
        self._constant = None if schedule.varies else self._values[0, :, None].copy()

    def at(self, steps: Integers) -> Floats:
        """The values (step, k) at any steps."""
        if self._constant is not None:
            return self._values[:1].repeat(len(steps), axis=0)
        piece = self._bounds.searchsorted(steps, "right") - 1
        values, change = (
            self._values[piece],
            self._slopes[piece] * (steps - self._bounds[piece])[:, None],
        )
        return np.asarray(values * np.exp(change) if self._geometric else values + change)

    def during(self, first: int, steps: int) -> Floats:
        """The values (k, steps) from step `first` on, or (k, 1) for a constant. See `at_step`."""
        if self._constant is not None:
            return self._constant
        out, piece = np.empty((self._values.shape[1], steps)), self._piece(first)
        _fill(self._bounds, self._values, self._slopes, self._geometric, piece, first, out)
        return out

    def _piece(self, step: int) -> int:
        return int(self._bounds.searchsorted(step, "right")) - 1


@inlined
def at_step(values: Floats, i: int, step: int) -> float:
    """Estimate i's entry of what `during` gave, so many steps after its first."""
    return values[i, min(step, values.shape[1] - 1)]  # type: ignore[no-any-return]


@inlined
def _fill_geometric(value: float, slope: float, skipped: int, powers: Floats, out: Floats) -> None:
    """out[j] = value · exp(slope · (skipped + j)), with an exponential only once a block."""
    powers[0], ratio = 1.0, math.exp(slope)
    for j in range(1, min(_BLOCK, skipped + len(out))):
        powers[j] = powers[j - 1] * ratio
    for start in range(-(skipped % _BLOCK), len(out), _BLOCK):
        anchor = value * math.exp(slope * (skipped + start))
        block, factors = out[max(start, 0) : start + _BLOCK], powers[max(-start, 0) :]
        for j in range(len(block)):
            block[j] = anchor * factors[j]


@kernel
def _fill(
    bounds: Integers,
    values: Floats,
    slopes: Floats,
    geometric: bool,
    piece: int,
    first: int,
    out: Floats,
) -> None:
    """Fill `out` (k, step) from step `first` on, which lies in this piece.

    A piece begins at its step in `bounds` with its `values` (piece, k). Its `slopes` are the change
    in a step: of the values, or of their logarithms if it is `geometric`.
    """
    powers, done = np.empty(_BLOCK), 0
    while done < out.shape[1]:
        skipped, end = first + done - bounds[piece], bounds[piece + 1] - first
        for i in range(len(out)):
            value, slope, row = values[piece, i], slopes[piece, i], out[i, done:end]
            if geometric:
                _fill_geometric(value, slope, skipped, powers, row)
            else:
                for j in range(len(row)):
                    row[j] = value + slope * (skipped + j)
        piece, done = piece + 1, end
