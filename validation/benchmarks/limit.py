"""`information_limit` against plain sums, and a solve: python -m validation.benchmarks.limit"""

import json
from pathlib import Path

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.timing import Stopwatch
from validation.reference import information_limit as plain

PROBLEM = mf.load_problem(Path(__file__).parents[2] / "examples" / "spike-and-slab.toml")
TIMES = [10, 25, 50, 200]


def _by_plain_sums() -> np.ndarray:
    """Return the limit for the problem's score alone, on grids that are just fine enough."""
    prior, source = plain.continuous("gaussian", 1, 0.1, 80), plain.continuous("uniform", cells=2)
    return plain.errors(prior, plain.score_rate(lambda v: -(v**3), source), 0.36 / 0.64, TIMES)


def measure() -> dict[str, float]:
    calls = {
        "limit": lambda: mf.information_limit(PROBLEM, TIMES),
        "plain": _by_plain_sums,
        "solve": lambda: mf.solve(PROBLEM, TIMES, workers=1, progress=False),
    }
    seconds, results = dict.fromkeys(calls, np.inf), {}
    for _ in range(3):
        for name, call in calls.items():
            with Stopwatch() as watch:
                results[name] = call()
            seconds[name] = min(seconds[name], watch.seconds)
    return {
        "limit_seconds": seconds["limit"],
        "limit_against_plain_sums": seconds["plain"] / seconds["limit"],
        "limit_over_solve": seconds["limit"] / seconds["solve"],
        "limit_relative_gap": float(
            abs(results["plain"] / results["limit"].denoised_mse - 1).max()
        ),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
