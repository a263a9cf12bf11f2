"""A run of `ensemble` against one of `simulate`, with L1 at n = 5000, τ = 0.02 and t = 260.

Run as `python -m validation.benchmarks.ensemble`.

Each time is that of a whole call on one thread, pilots and histograms included, over its runs.
`ensemble` has its default settings. The two take turns, and each keeps its best CPU time.
"""

import json

import meanfield_pde as mf
from validation.benchmarks.problems import SPARSE
from validation.benchmarks.timing import Stopwatch

ROUNDS = 3


def measure() -> dict[str, float]:
    """No time includes compiling. An `_ms` is for one run."""
    problem = mf.Problem(**SPARSE).replace({"tau": 0.02, "output.times": [260]})
    plain = problem.replace(regularizer=None)
    keywords = {"workers": 1, "progress": False}
    calls = {
        "sgd": lambda: mf.simulate(problem, n=5000, runs=1, **keywords),
        "ensemble": lambda: mf.ensemble(problem, n=5000, **keywords),
        "reduced": lambda: mf.ensemble(plain, n=5000, method="reduced", **keywords),
    }
    for call in mf.simulate, mf.ensemble:
        call(problem, [1], n=100, **keywords)
    ms = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):
        for name, call in calls.items():
            with Stopwatch() as watch:
                runs = call().sizes["run"]
            ms[name] = min(ms[name], 1e3 * watch.seconds / runs)
    return {
        "ensemble_against_sgd": ms["sgd"] / ms["ensemble"],
        **{f"{name}_ms": value for name, value in ms.items()},
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
