"""τ or λ, step by step: the step from s to s + 1 takes its values at t = s/n.

No value depends on where a call to the kernel begins or ends.
"""

import math
import threading
from functools import lru_cache, partial

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, kernel
from meanfield_pde.model.schedules import FunctionSchedule, Schedule

_NEVER = 2.0**52  # a step that no run reaches
_BLOCK = 128  # steps of a geometric piece that share one exponential
_FUNCTION_BLOCK = 2**14  # steps at which a user's function is evaluated together
_NUMBERS_KEPT = 2**23  # of its values, for the runs that come to the same steps later


def nearest_steps(times: Floats, n: int) -> Integers:
    return np.rint(times * n).astype(np.int64)


def first_steps(times: Floats, n: int) -> Integers:
    """Return the first step s that has s/n at or after each time."""
    steps = nearest_steps(times, n)
    return np.asarray(steps + (steps / n < times))


def by_step(schedule: Schedule, n: int, divisor: int = 1) -> "Stepwise | FunctionSteps":
    if isinstance(schedule, FunctionSchedule):
        return FunctionSteps(schedule, n, divisor)
    return Stepwise(schedule, n, divisor)


class FunctionSteps:
    """A user's function over `divisor`, called at every step's time. All runs share its values.

    The theory's samples of it play no part, so SGD feels a pulse that they miss.
    """

    def __init__(self, schedule: FunctionSchedule, n: int, divisor: int) -> None:
        self._k = schedule.checked.k
        blocks = max(_NUMBERS_KEPT // (_FUNCTION_BLOCK * self._k), 2)
        self._block = lru_cache(blocks)(partial(_function_block, schedule, n, divisor))
        self._lock = threading.Lock()  # a user's function need not be safe on threads

    def during(self, first: int, steps: int) -> Floats:
        """Return the values (k, steps) from step `first` on."""
        out, size = np.empty((self._k, steps)), _FUNCTION_BLOCK
        for start in range(-(first % size), steps, size):
            with self._lock:
                block = self._block(first + start)
            out[:, max(start, 0) : start + size] = block[:, max(-start, 0) : steps - start]
        return out


def _function_block(schedule: FunctionSchedule, n: int, divisor: int, first: int) -> Floats:
    times = np.arange(first, first + _FUNCTION_BLOCK) / n
    return schedule.checked(times[times <= schedule.end]).T / divisor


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
        """Return the values (step, k) at any steps."""
        if self._constant is not None:
            return self._values[:1].repeat(len(steps), axis=0)
        piece = self._bounds.searchsorted(steps, "right") - 1
        values = self._values[piece]
        change = self._slopes[piece] * (steps - self._bounds[piece])[:, None]
        moved = values * np.exp(change) if self._geometric else values + change
        return np.asarray(np.maximum(moved, 0))  # rounding may overshoot a fall to 0

    def during(self, first: int, steps: int) -> Floats:
        """Return the values (k, steps) from step `first` on, or (k, 1) for a constant."""
        if self._constant is not None:
            return self._constant
        out = np.empty((self._values.shape[1], steps))
        piece = int(self._bounds.searchsorted(first, "right")) - 1
        _fill(self._bounds, self._values, self._slopes, self._geometric, piece, first, out)
        return out


@inlined
def at_step(values: Floats, i: int, step: int) -> float:
    """Return estimate i's entry of what `during` gave, so many steps after its first."""
    return values[i, min(step, values.shape[1] - 1)]  # type: ignore[no-any-return]


@inlined
def _fill_geometric(value: float, slope: float, skipped: int, powers: Floats, out: Floats) -> None:
    """Set out[j] = value · exp(slope · (skipped + j)), with one exponential a block."""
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
