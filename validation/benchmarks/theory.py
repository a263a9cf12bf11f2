"""The overlap ODE and steady states: python -m validation.benchmarks.theory"""

import json
import warnings
from itertools import product

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.timing import Stopwatch


def measure() -> dict[str, float]:
    """On one core; no time includes compiling."""
    return {
        "overlap_p10_seconds": _overlap(10),
        "overlap_p100_seconds": _overlap(100),
        "steady_20_by_20_seconds": _diagram(),
    }


def _overlap(p: int) -> float:
    """Pairs of estimates compete for pairs of sources, until all have settled."""
    problem = mf.Problem(
        tau=0.003,
        score="-x^3",
        sources=[{"beta": beta} for beta in np.linspace(0.6, 1, p)],
        prior={"sparsity": [1 / p] * p},
        initial={"overlap": np.kron(np.eye(p // 2), np.full((2, 2), 0.45))},
    )
    mf.solve_overlap(problem, [1])
    with Stopwatch() as watch:
        mf.solve_overlap(problem, [100_000], progress=False)
    return watch.seconds


def _diagram() -> float:
    problem = mf.Problem(
        tau=0.05,
        score="-x^3",
        sources=[{"beta": 0.0}],
        prior={"sparsity": [0.3]},
        regularizer={"kind": "l1", "strength": 0.1},
        initial={"overlap": [[0.6]]},
    )
    mf.steady_states(problem)
    with Stopwatch() as watch, warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)
        for tau, strength in product(np.linspace(0.004, 0.08, 20), np.linspace(0, 1, 20)):
            mf.steady_states(problem.replace({"tau": tau, "regularizer.strength": strength}))
    return watch.seconds


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
