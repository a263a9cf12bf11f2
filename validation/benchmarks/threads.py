"""One large `solve` on two threads against one: python -m validation.benchmarks.threads"""

import json
from functools import partial

import loky
import numpy as np

import meanfield_pde as mf
from validation.benchmarks.problems import SPARSE, THREE
from validation.benchmarks.timing import Stopwatch

ROUNDS = 3
WORK = {
    "two_estimates_three_atoms": (SPARSE, 1e-6),
    "three_estimates_three_atoms": (THREE | {"prior": {"sparsity": [0.4, 0.35, 0.25]}}, 1e-3),
}


def wall_seconds(keys: dict, tol: float, workers: int) -> float:
    with Stopwatch(wall=True) as watch:
        mf.solve(mf.Problem(**keys), tol=tol, workers=workers, progress=False)
    return watch.seconds


def measure() -> dict[str, float]:
    """They take turns, and each keeps its best wall time.

    The `limit` is the gain from two processes that each do a whole solve and share nothing.
    """
    figures = {}
    with loky.ProcessPoolExecutor(2, initializer=wall_seconds, initargs=(SPARSE, 1e-2, 1)) as pool:
        wall_seconds(SPARSE, 1e-2, 1)
        for name, work in WORK.items():
            timed = partial(wall_seconds, *work)
            rounds = [[timed(1), timed(2), max(pool.map(timed, [1, 1]))] for _ in range(ROUNDS)]
            one, two, apart = np.min(rounds, axis=0)
            figures |= {f"{name}_speed_up": one / two, f"{name}_limit": 2 * one / apart}
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
