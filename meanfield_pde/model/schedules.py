"""τ and λ over time: a value for each estimate at each time."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import shown
from meanfield_pde._support.polylines import corners, sample
from meanfield_pde.errors import InputError, MeanFieldError
from meanfield_pde.model.functions import NotStored, function_name

INTERPOLATIONS = ("linear", "geometric", "step")

_FEW_KNOTS = 64  # a longer table is likely to trace a smooth curve
_MOST_SAMPLES = 2_000_000


class Schedule:
    """A table of `values` (knot, k) at `times`. Its first and last values hold before and after."""

    def __init__(self, times: Floats, values: Floats, interpolation: str = "linear") -> None:
        self.times, self.values, self.interpolation = times, values, interpolation
        times.flags.writeable = values.flags.writeable = False

    @classmethod
    def constant(cls, value: ArrayLike, k: int) -> "Schedule":
        return cls(np.zeros(1), np.full((1, k), value, float))

    def __call__(self, times: ArrayLike) -> Floats:
        """The values (..., k) at times of any shape."""
        return self.from_table(np.asarray(times, float))

    def __repr__(self) -> str:
        if len(self.times) == 1:
            return f"<schedule of {shown(self.last)} at all times>"
        values, times = shown(self.values), shown(self.times)
        return f"<{self.interpolation} schedule of {values} at the times {times}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(type(self))

    def _identity(self) -> tuple[Any, ...]:
        return self.interpolation, self.times.tolist(), self.values.tolist()

    def at(self, time: float) -> Floats:
        """The same at one time, far faster. The array is new."""
        knots = self._knots
        knot = bisect_right(knots, time) - 1
        value: Floats = self.values[max(knot, 0)].copy()
        if self.interpolation == "step" or not 0 <= knot < len(knots) - 1:
            return value
        change: Floats = (time - knots[knot]) * self._slopes[knot]
        return value + change if self.interpolation == "linear" else value * np.exp(change)

    def from_table(self, times: Floats) -> Floats:
        knots = np.maximum(self.times.searchsorted(times, "right") - 1, 0)
        values: Floats = self.values[knots]
        if self.interpolation == "step":
            return values.copy()
        change = np.maximum(times - self.times[knots], 0)[..., None] * self._slopes[knots]
        return values + change if self.interpolation == "linear" else values * np.exp(change)

    def until(self, end: float) -> "Schedule":
        """The same, with a table and breakpoints that reach `end`, which may be infinite."""
        return self

    @property
    def varies(self) -> bool:
        """With time, that is."""
        return self.settles_at > 0

    @cached_property
    def settles_at(self) -> float:
        """The time from which `last` holds."""
        return float(self._changes.max(initial=0))

    @property
    def last(self) -> Floats:
        """The values (k,) that hold for ever."""
        return np.array(self.values[-1])

    @cached_property
    def jumps(self) -> Floats:
        """The first time of each new value."""
        return self._changes if self.interpolation == "step" else np.zeros(0)

    @cached_property
    def breakpoints(self) -> Floats:
        """The jumps and corners above t = 0, and enough times that no step can miss a pulse."""
        if self.interpolation == "step" or not self.varies:
            return self.jumps
        if len(self.times) <= _FEW_KNOTS:
            return np.asarray(self.times[(self.times > 0) & (self.times <= self.settles_at)])
        times = self.times[corners(self.times, self.values)]
        return np.asarray(times[times > 0])

    @cached_property
    def _changes(self) -> Floats:
        """The times of the knots that differ from the one before."""
        return np.asarray(self.times[1:][np.diff(self.values, axis=0).any(axis=1)])

    @cached_property
    def _knots(self) -> list[float]:
        return list(self.times.tolist())

    @cached_property
    def _slopes(self) -> Floats:
        """After each knot: of the values, or of their logarithms."""
        levels = np.log(self.values) if self.interpolation == "geometric" else self.values
        slopes = np.diff(levels, axis=0) / np.diff(self.times)[:, None]
        return np.vstack([slopes, np.zeros_like(levels[:1])])


class FunctionSchedule(Schedule):
    """The user's function of t. Its table samples it, to 1e-7 of its size, from 0 to `end`."""

    def __init__(self, key: str, function: Callable[[float], Any], k: int, end: float = 0) -> None:
        self.key, self.function, self._k = key, function, k
        if isinstance(function, NotStored) and not end:
            times, values, self._jumps = np.zeros(1), np.full((1, k), np.nan), np.zeros(0)
        elif (samples := sample(self._checked, end, _MOST_SAMPLES // k)) is None:
            raise self._refusal(
                f"it changes too often, or by chance, up to t = {end:g}",
                "give a function of t alone, with fewer jumps and turns",
            )
        else:
            times, values, self._jumps = samples
        super().__init__(times, values)

    def __call__(self, times: ArrayLike) -> Floats:
        times = np.asarray(times, float)
        return self._checked(times.ravel()).reshape(*times.shape, self._k)

    def __repr__(self) -> str:
        return f"<schedule {function_name(self.function)}>"

    def _identity(self) -> tuple[Any, ...]:
        return self.function, self._k

    def at(self, time: float) -> Floats:
        with np.errstate(all="ignore"):
            value = self._value(float(time))
        is_plain = isinstance(value, float) and 0 < value < np.inf
        return np.full(self._k, value) if is_plain else self(time)

    def from_table(self, times: Floats) -> Floats:
        assert times.max(initial=0) <= self.times[-1], "the table is too short: see `until`"
        return super().from_table(times)

    def until(self, end: float) -> Schedule:
        if np.isinf(end):
            raise self._endless()
        return FunctionSchedule(self.key, self.function, self._k, end)

    @cached_property
    def settles_at(self) -> float:
        return np.inf

    @property
    def last(self) -> Floats:
        raise self._endless()

    @cached_property
    def jumps(self) -> Floats:
        return self._jumps

    @cached_property
    def breakpoints(self) -> Floats:
        # From jump to jump, so that the sample just before one is no corner.
        pieces = np.split(np.arange(len(self.times)), self.times.searchsorted(self.jumps))
        inner = (at[corners(self.times[at], self.values[at])][1:-1] for at in pieces)
        return np.union1d(self.jumps, self.times[np.concatenate([*inner])])

    def _checked(self, times: Floats) -> Floats:
        with np.errstate(all="ignore"):
            given = list(map(self._value, times.tolist()))
        if set(map(type, given)) <= {float, np.float64}:
            values = np.outer(given, np.ones(self._k))
        else:
            values = np.reshape([np.full(self._k, each, float) for each in given], (-1, self._k))
        allowed = np.isfinite(values) & (values > 0 if self.key == "tau" else values >= 0)
        if not allowed.all():
            row, column = np.argwhere(~allowed)[0]
            bound = "above 0" if self.key == "tau" else "at least 0"
            raise self._refusal(
                f"it gives {values[row, column]:g} at t = {times[row]:g}",
                f"make it finite and {bound} from t = 0 to the last time",
            )
        return values

    def _value(self, time: float) -> Any:
        try:
            value = self.function(time)
            if isinstance(value, float):
                return value
            array = np.array(value)
        except MeanFieldError:
            raise
        except Exception as error:  # the user's code may raise anything
            fault = f"it fails at t = {time:g} with {type(error).__name__} ({error})"
            raise self._refusal(fault, "give a function of one time t ≥ 0") from error
        if array.dtype.kind not in "iuf" or array.shape not in ((), (self._k,)):
            raise self._refusal(
                f"it gives {shown(value)} at t = {time:g}",
                f"return a real number, or a list of {self._k}, one for each estimate",
            )
        return array

    def _endless(self) -> InputError:
        return self._refusal(
            "a function has no last value, and this call has no last time",
            "give a number, or a table of times and values",
        )

    def _refusal(self, fault: str, remedy: str) -> InputError:
        return InputError(f"{self.key} = {function_name(self.function)}: {fault}; {remedy}.")


class Schedules(NamedTuple):
    """Those of one problem. Without a penalty the strength is 0."""

    tau: Schedule
    strength: Schedule

    @property
    def varies(self) -> bool:
        return self.tau.varies or self.strength.varies

    @property
    def settles_at(self) -> float:
        return max(self.tau.settles_at, self.strength.settles_at)

    @property
    def jumps(self) -> Floats:
        return np.union1d(self.tau.jumps, self.strength.jumps)

    @property
    def breakpoints(self) -> Floats:
        return np.union1d(self.tau.breakpoints, self.strength.breakpoints)


def as_schedule(value: float | Schedule, k: int) -> Schedule:
    return value if isinstance(value, Schedule) else Schedule.constant(value, k)
