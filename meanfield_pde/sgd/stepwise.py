"""A table of τ or λ, step by step: the step from s to s + 1 takes its values at t = s/n.

No value depends on where a call to the kernel begins or ends.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde.model.schedules import Schedule

_NEVER = 2.0**52  # a step that no run reaches
_BLOCK = 128  # steps of a geometric piece that share one exponential


def nearest_steps(times: Floats, n: int) -> Integers:
    return np.rint(times * n).astype(np.int64)


def first_steps(times: Floats, n: int) -> Integers:
    """Return the first step s that has s/n at or after each time."""
    steps = nearest_steps(times, n)
    return np.asarray(steps + (steps / n < times))


class Stepwise:
    """A schedule's table over `divisor`, as pieces of steps on which it is linear or geometric."""

    def __init__(self, schedule: Schedule, n: int, divisor: int = 1) -> None:
        def values_at(steps: Integers) -> Floats:
            return schedule.from_table(np.minimum(steps / n, schedule.times[-1])) / divisor

        knots = first_steps(schedule.times[schedule.times < _NEVER / n], n)
        self._bounds = np.union1d([0, int(_NEVER) + 2], knots)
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
        moved = values * np.exp(change) if self._geometric else values + change
        return np.asarray(np.maximum(moved, 0))  # rounding may overshoot a fall to 0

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
