"""`simulate` against the plain loops. Run as `python -m validation.benchmarks.sgd`.

Our times are of the whole call, with its start and its histograms. The contestants take turns,
and each keeps its best time: CPU time on one thread, wall time where threads are compared.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.peer_sgd import numba_loop, numpy_loop

PROBLEM = Path(__file__).parents[2] / "tests" / "data" / "reference" / "sparse-l1.toml"
ROUNDS = 5

Work = tuple[Callable[[], object], int]  # a call, and the steps that it takes


def measure() -> dict[str, float]:
    """No time includes compiling. The `_ns` figures are for one step."""
    l1 = mf.load_problem(PROBLEM)
    plain = l1.replace({"regularizer.strength": 0})
    ns = _nanoseconds(
        time.process_time,
        full=_ours(l1, 5000, 100_000),
        numba=_peer(numba_loop, l1, 5000, 12_000),
        numpy=_peer(numpy_loop, l1, 5000, 2000),
        reduced=_ours(plain, 1000, 4_000_000, method="reduced"),
        numba_n1000=_peer(numba_loop, plain, 1000, 60_000),
    )
    threads = _nanoseconds(
        time.perf_counter,
        one=_ours(l1, 5000, 100_000, runs=4),
        two=_ours(l1, 5000, 100_000, runs=4, workers=2),
    )
    return {
        "full_against_numba": ns["numba"] / ns["full"],
        "full_against_numpy": ns["numpy"] / ns["full"],
        "reduced_against_numba": ns["numba_n1000"] / ns["reduced"],
        "two_threads_against_one": threads["one"] / threads["two"],
        **{f"{name}_ns": value for name, value in ns.items()},
    }


def _ours(problem: mf.Problem, n: int, steps: int, **keywords) -> Work:
    keywords = {"runs": 1, "workers": 1, "progress": False} | keywords
    return partial(mf.simulate, problem, [steps / n], n=n, **keywords), steps


def _peer(loop: Callable, problem: mf.Problem, n: int, steps: int) -> Work:
    start = mf.simulate(problem, [0], n=n, runs=1)
    X, V = start.state_estimates.values[0], start.state_components.values.T.copy()
    strength = problem.regularizer.strength if problem.regularizer else 0.0
    return lambda: loop(X.copy(), V, strength, steps, np.random.default_rng(0)), steps


def _nanoseconds(clock: Callable[[], float], **contestants: Work) -> dict[str, float]:
    best = dict.fromkeys(contestants, np.inf)
    for _ in range(ROUNDS + 1):  # the first round compiles
        for name, (call, steps) in contestants.items():
            begun = clock()
            call()
            best[name] = min(best[name], 1e9 * (clock() - begun) / steps)
    return best


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
