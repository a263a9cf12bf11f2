"""`tol` under other update rules: python -m validation.rules [COUNT] [SEED]

The problems of `random_problems` get schedules with corners, jumps, trains of pulses and values of
0, a value for each estimate, the tangent gradient, other variances and scores. They are judged as
those are. Three estimates are solved by both closures, and judged by the joint density.
"""

import sys
import time
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import meanfield_pde as mf
from validation import random_problems
from validation.random_problems import log_uniform
from validation.reference.solution import Array, Marginals

FAMILIES = (*("one", "one", "two, no penalty", "two, first estimate") * 3, "two, joint", "three")


@dataclass(frozen=True)
class Wavy:
    """A function of t that swings, has a narrow pulse, and jumps."""

    size: float
    span: float
    turns: float
    pulse: float
    jump: float

    @property
    def knots(self) -> Array:
        return self.span * np.r_[self.jump, self.pulse + 0.004 * np.arange(-4, 5)]

    def __call__(self, t: float) -> float:
        s = t / self.span
        shape = 1 + 0.5 * np.cos(2 * np.pi * self.turns * s)
        shape += 2 * np.exp(-(((s - self.pulse) / 0.004) ** 2))
        return self.size * shape * (0.7 if t < self.span * self.jump else 0.3)


@dataclass(frozen=True)
class Pulses:
    """A function of t that is `size`, but for a pulse of `height` at the end of each period."""

    size: float
    height: float
    period: float
    width: float
    count: int

    @property
    def knots(self) -> Array:
        ends = self.period * np.arange(1, self.count + 1)
        return np.r_[ends - self.width, ends]

    def __call__(self, t: float) -> float:
        return self.height if t % self.period >= self.period - self.width else self.size


@dataclass(frozen=True)
class WarmCosine:
    """A function of t that rises from 0 to `size` at `peak`, and is 0 again from `end` on."""

    size: float
    peak: float
    end: float

    @property
    def knots(self) -> Array:
        return np.array([self.peak, self.end])

    def __call__(self, t: float) -> float:
        if t < self.peak:
            return self.size * t / self.peak
        return (
            self.size * (1 + np.cos(np.pi * min((t - self.peak) / (self.end - self.peak), 1))) / 2
        )


FORMS = "list", "linear", "geometric", "step", "step", "long", "function", "pulses", "warm cosine"


def draw_schedule(rng: np.random.Generator, size: float, span: float, k: int, zero: bool) -> Any:
    """Return a schedule with values around `size`. A table has a 0 among them if `zero`."""
    form = rng.choice(FORMS)
    if form == "pulses":
        period = span / rng.uniform(2, 12)
        height, width = size * rng.choice([0, 3]), period * log_uniform(rng, 3e-3, 0.2)
        return Pulses(size, height, period, width, int(span / period) + 1)
    if form == "warm cosine":
        return WarmCosine(size, span * rng.uniform(0.02, 0.3), span * min(rng.uniform(0.7, 1.3), 1))
    if form == "function":
        return Wavy(size, span, rng.uniform(0.3, 3), *rng.uniform(0.1, 1, 2))
    if form == "long":
        times = np.linspace(0, span, 200)
        values = size * (1 + 0.7 * np.cos(rng.uniform(2, 12) * times / span))
        return {"times": times.tolist(), "values": values.tolist()}
    count = rng.integers(2, 7)
    values = size * np.exp(rng.uniform(-1.6, 0.5, (count, k)))
    if form == "list":
        return values[0].tolist()
    if zero and form != "geometric":
        values[rng.integers(count), rng.choice([rng.integers(k), slice(None)])] = 0
    times = np.r_[0, np.sort(rng.uniform(0, span, count - 1))]
    return {"times": times.tolist(), "values": values.tolist(), "interpolation": str(form)}


def draw(rng: np.random.Generator, family: str) -> tuple[dict[str, Any], Array]:
    keys, times = random_problems.draw(rng, "two, joint" if family == "three" else family)
    if family == "three":
        overlap = 0.55 * np.eye(3) + rng.uniform(-0.2, 0.2, (3, 3))
        keys["initial"] = {"overlap": overlap.tolist()}
        keys["sources"] = [*keys["sources"], {"beta": 1.0}]
        keys["prior"] = {"sparsity": rng.uniform(0.15, 0.3, 3).tolist()}
        keys["regularizer"]["strength"], times = rng.uniform(0.1, 0.4), 2 * times
    if family != "two, first estimate" and rng.random() < 0.5:
        keys["gradient"] = "tangent"
    if rng.random() < 0.25:
        keys["score"], keys["tau"] = "x", 8 * keys["tau"]
        times = times / 8
    if keys["score"] == "x" or rng.random() < 0.3:
        low, high = (0.5, 4) if keys["score"] == "x" else (0.8, 1.2)
        keys["sources"] = [s | {"variance": log_uniform(rng, low, high)} for s in keys["sources"]]
    # The reference for the first estimate alone reads one value for all.
    k = 1 if family == "two, first estimate" else len(keys["initial"]["overlap"])
    keys["tau"] = draw_schedule(rng, keys["tau"], times[-1], k, zero=rng.random() < 0.6)
    if penalty := keys.get("regularizer"):
        penalty["strength"] = draw_schedule(rng, penalty["strength"], times[-1], k, zero=True)
        if rng.random() < 0.2:
            keys["regularizer"] = {"kind": "nonnegative", "strength": penalty["strength"]}
    if k == 1:
        for table, key in (keys, "tau"), (keys.get("regularizer", {}), "strength"):
            table |= {key: _for_all(table[key])} if key in table else {}
    return keys, times


def _for_all(entry: Any) -> Any:
    if isinstance(entry, dict):
        return entry | {"values": np.ravel(entry["values"]).tolist()}
    return entry[0] if isinstance(entry, list) else entry


def judge_closures(keys: dict[str, Any], times: Array) -> list[dict[str, Any]]:
    problem, bins, rows = mf.Problem(**keys), np.linspace(-6, 6, 41), []
    with warnings.catch_warnings(action="ignore"):
        joint = mf.solve(problem, times, bins=bins, tol=3e-3, workers=1)
    for method in "pairs", "marginals":
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            result = mf.solve(problem, times, bins=bins, method=method, workers=1)
        error = Marginals.of(result).gaps(Marginals.of(joint), result.weight.values).max(axis=1)
        rows.append(
            {
                "tol": 1e-2,
                "error / tol": error.max() / 1e-2,
                "error / estimate": ((error - joint.error / 4) / result.error).max().item(),
                "warned": result.error.max().item() > 1e-2,
                "seconds": time.process_time() - began,
            }
        )
    return rows


def draw_and_judge(seed: int, index: int) -> tuple[str, list[dict[str, Any]]]:
    family = FAMILIES[index % len(FAMILIES)]
    keys, times = draw(np.random.default_rng([seed, index]), family)
    if family == "three":
        return family, judge_closures(keys, times)
    return family, random_problems.judge(keys, times, family)


def main(count: int = 84, seed: int = 2026) -> None:
    random_problems.report(draw_and_judge, count, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
