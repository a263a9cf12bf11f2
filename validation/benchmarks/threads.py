"""One large `solve` on two threads against one: python -m validation.benchmarks.threads"""

import json
import time

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.problems import SPARSE, THREE

ROUNDS = 4
WORK = {
    "two_estimates_three_atoms": (SPARSE, 1e-6),
    "three_estimates_three_atoms": (THREE | {"prior": {"sparsity": [0.4, 0.35, 0.25]}}, 1e-3),
}


def wall_seconds(keys: dict, tol: float, workers: int) -> float:
    began = time.perf_counter()
    mf.solve(mf.Problem(**keys), tol=tol, workers=workers, progress=False)
    return time.perf_counter() - began


def measure() -> dict[str, float]:
    """The two take turns, and each keeps its best wall time."""
    figures = {}
    wall_seconds(SPARSE, 1e-2, 1)
    for name, work in WORK.items():
        rounds = [[wall_seconds(*work, workers) for workers in (1, 2)] for _ in range(ROUNDS)]
        one, two = np.min(rounds, axis=0)
        figures |= {f"{name}_seconds": two, f"{name}_speed_up": one / two}
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
