"""`simulate` against the plain loops, and each update rule against the plainest.

Run as `python -m validation.benchmarks.sgd`.

Our times are of the whole call, with its start and its histograms. The contestants take turns,
and each keeps its best time: CPU time on one thread, wall time where threads are compared.
"""

import json
import math
from collections.abc import Callable
from functools import partial

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.peer_sgd import numba_loop, numpy_loop
from validation.benchmarks.problems import SPARSE
from validation.benchmarks.timing import Stopwatch

ROUNDS = 5

_TABLE = {"times": [0, 10, 20_000], "values": [0.01, 0.02, 0.002]}
_SCHEDULES = {
    "linear_schedule": {"tau": _TABLE},
    "geometric_schedule": {"tau": _TABLE | {"interpolation": "geometric"}},
    "function_schedule": {"tau": lambda t: 0.01 / math.sqrt(1 + t / 100)},
}
_OWN_PENALTIES = {
    f"own_{name}": {"regularizer": {"function": phi, "kinks": [0], "strength": 0.1}}
    for name, phi in {
        "l1": np.sign,
        "huber": lambda x: np.clip(x / 0.5, -1, 1),
        "nonnegative": lambda x: np.where(x < 0, -1.0, 0.0),
        "tanh_penalty": lambda x: np.tanh(x / 0.5),
    }.items()
}
_OTHER_RULES = {"own_score": {"score": lambda v: -(v**3)}, "tangent": {"gradient": "tangent"}}

Work = tuple[Callable[[], object], int]  # a call, and the steps that it takes


def measure() -> dict[str, float]:
    """No time includes compiling. An `_ns` is for one step, and a `_cost` is a ratio of times."""
    l1 = mf.Problem(**SPARSE)
    plain = l1.replace({"regularizer.strength": 0})
    ns = _nanoseconds(
        full=_ours(l1, 5000, 100_000),
        numba=_peer(numba_loop, l1, 5000, 12_000),
        numpy=_peer(numpy_loop, l1, 5000, 2000),
        reduced=_ours(plain, 1000, 4_000_000, method="reduced"),
        numba_n1000=_peer(numba_loop, plain, 1000, 60_000),
    )
    threads = _nanoseconds(
        wall=True,
        one=_ours(l1, 5000, 100_000, runs=4),
        two=_ours(l1, 5000, 100_000, runs=4, workers=2),
    )
    return {
        "full_against_numba": ns["numba"] / ns["full"],
        "full_against_numpy": ns["numpy"] / ns["full"],
        "reduced_against_numba": ns["numba_n1000"] / ns["reduced"],
        "two_threads_against_one": threads["one"] / threads["two"],
        **{f"{name}_ns": value for name, value in ns.items()},
        **against("full", l1, _SCHEDULES | _OWN_PENALTIES | _OTHER_RULES, 5000, 100_000),
        **against("reduced", plain, _SCHEDULES | _OTHER_RULES, 1000, 10**7, method="reduced"),
    }


def against(
    chain: str, problem: mf.Problem, variants: dict[str, dict], n: int, steps: int, **keywords
) -> dict[str, float]:
    """The time of each variant over that of the problem itself."""
    problems = {"itself": problem} | {name: problem.replace(v) for name, v in variants.items()}
    work = {name: _ours(each, n, steps, **keywords) for name, each in problems.items()}
    ns = _nanoseconds(**work)
    return {f"{chain}_{name}_cost": ns[name] / ns["itself"] for name in variants}


def _ours(problem: mf.Problem, n: int, steps: int, **keywords) -> Work:
    keywords = {"runs": 1, "workers": 1, "progress": False} | keywords
    return partial(mf.simulate, problem, [steps / n], n=n, **keywords), steps


def _peer(loop: Callable, problem: mf.Problem, n: int, steps: int) -> Work:
    start = mf.simulate(problem, [0], n=n, runs=1)
    X, V = start.state_estimates.values[0], start.state_components.values.T.copy()
    strength = problem.regularizer.strength if problem.regularizer else 0.0
    return lambda: loop(X.copy(), V, strength, steps, np.random.default_rng(0)), steps


def _nanoseconds(*, wall: bool = False, **contestants: Work) -> dict[str, float]:
    best = dict.fromkeys(contestants, np.inf)
    for _ in range(ROUNDS):
        for name, (call, steps) in contestants.items():
            with Stopwatch(wall=wall) as watch:
                call()
            best[name] = min(best[name], 1e9 * watch.seconds / steps)
    return best


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
