"""τ or λ as a formula in t. Unlike a function, it shows its breakpoints and its last value."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.formulas.formula import Formula
from meanfield_pde.model.formulas.kinks import Kinks, find_kinks
from meanfield_pde.model.schedules import FunctionSchedule, Schedule

_MOST_BREAKPOINTS = 2_000  # more may be tiny stairs, which the scan of any function passes over
_SAMPLES = 20_000
_LATEST_CHANGE, _FOR_EVER = 1e7, 1e9
_SAME_TIME = 1e-9  # relative


@dataclass(frozen=True)
class TimeFormulas:
    """One formula for all the estimates, or one for each."""

    formulas: tuple[Formula, ...]
    texts: tuple[str, ...] = field(compare=False)  # with numbers in place of their parameters

    def __call__(self, time: Any) -> Any:
        values = [formula(time)[()] for formula in self.formulas]
        return values if len(values) > 1 else values[0]

    @property
    def __name__(self) -> str:
        texts = [formula.text for formula in self.formulas]
        return repr(texts if len(texts) > 1 else texts[0])

    def kinks(self, grid: Floats) -> Kinks:
        found = [find_kinks(each, grid, _MOST_BREAKPOINTS) for each in set(self.formulas)]
        places = np.unique(np.concatenate([each.places for each in found]))
        reach = min(each.reach for each in found)
        return Kinks(places[(places > 0) & (places < reach)], reach)


class FormulaSchedule(FunctionSchedule):
    """The schedule of formulas from 0 to `end`, which may be infinite if they stop changing."""

    def __init__(self, key: str, formulas: TimeFormulas, k: int, end: float = 0) -> None:
        self.formulas = formulas
        super().__init__(key, formulas, k, end)

    def entry(self, estimates: Any = slice(None)) -> str | list[str]:
        """Return the value of a problem's key that gives these estimates the schedule."""
        texts = self.formulas.texts
        return texts[0] if len(texts) == 1 else list(np.array(texts)[estimates].tolist())

    def until(self, end: float) -> Schedule:
        end = 2 * self._last_change if np.isinf(end) else end
        return FormulaSchedule(self.checked.key, self.formulas, self.checked.k, end)

    @property
    def last(self) -> Floats:
        return self.at(2 * self._last_change)

    @cached_property
    def breakpoints(self) -> Floats:
        sampled = super().breakpoints
        kinks = self._kinks[~_are_among(self._kinks, self.jumps)]
        others = sampled[~_are_among(sampled, kinks)]
        return np.union1d(others, kinks)

    def _known_times(self) -> Floats:
        kinks = self._kinks
        sides = [kinks * (1 + side * _SAME_TIME) for side in (-1, 0, 1)]
        return np.concatenate([*sides, (kinks[1:] + kinks[:-1]) / 2])

    @cached_property
    def _kinks(self) -> Floats:
        shares = np.union1d(np.linspace(0, 1, _SAMPLES), np.geomspace(1e-12, 1, _SAMPLES // 10))
        places, reach = self.formulas.kinks(self.end * shares)
        return np.asarray(places[places < self.end]) if np.isinf(reach) else np.zeros(0)

    @cached_property
    def _last_change(self) -> float:
        """Return a time from which the formulas keep their values, or refuse them."""
        grid = np.append(0, np.geomspace(1e-3, _FOR_EVER, 5 * _SAMPLES))
        kinks = self.formulas.kinks(grid)
        times = np.union1d(grid, [*kinks.places, *(kinks.places[1:] + kinks.places[:-1]) / 2])
        values = np.array([formula(times) for formula in self.formulas.formulas])
        last = times[(values != values[:, -1:]).any(axis=0)].max(initial=grid[1])
        if last > _LATEST_CHANGE or np.isfinite(kinks.reach):
            raise self.checked.refusal(
                "it never stops changing, and this call has no last time",
                "give a number, a table, or a formula with a last value, as max(0.01, …) has",
            )
        return float(last)


def _are_among(times: Floats, others: Floats) -> Any:
    """Return for each time whether it is, but for rounding, one of the increasing `others`."""
    low, high = (others.searchsorted(times * (1 + side * 2 * _SAME_TIME)) for side in (-1, 1))
    return low < high
