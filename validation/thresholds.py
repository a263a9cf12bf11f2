"""Starts on both sides of each penalty's threshold: python -m validation.thresholds

Spectral elements confirm each threshold to 1e-6, and give the two states that it parts. The command
fails if `solve` misses its reported error with no warning, or if most starts need a warning.
"""

import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np

import meanfield_pde as mf
from validation.reference.meshes import breaks_for
from validation.reference.solution import true_error
from validation.reference.spectral import galerkin

THRESHOLDS = [
    ({"kind": "l1", "strength": 0.1}, 0.5710931),
    ({"kind": "huber", "strength": 0.3, "scale": 0.5}, 0.5693399),
    ({"kind": "log", "strength": 0.3, "scale": 0.01}, 0.5746017),
    ({"kind": "mcp", "strength": 0.3, "scale": 0.5}, 0.5723799),
]
OFFSETS, TOLS = (1e-2, 1e-3, 1e-4, 1e-5, 3e-6), (1e-2, 1e-3)
# By this time every start is steady, so that one reference serves a whole side.
TIMES, EDGES = np.array([3000.0]), np.linspace(-6, 6, 121)


def keys_for(penalty: dict[str, Any], start: float) -> dict[str, Any]:
    return {
        "tau": 0.04,
        "score": "-x^3",
        "sources": [{"beta": 0}],
        "prior": {"sparsity": [0.3]},
        "regularizer": penalty,
        "initial": {"overlap": [[start]]},
    }


def one_side(penalty: dict[str, Any], threshold: float, side: int) -> list[dict[str, Any]]:
    keys = keys_for(penalty, threshold + side * 1e-6)
    reference = galerkin(keys, TIMES, EDGES, breaks_for(keys), 8, rtol=1e-9)
    assert side * (reference.Q.item() - threshold) > 0.3
    rows = []
    for tol, offset in product(TOLS, OFFSETS):
        problem = mf.Problem(**keys_for(penalty, threshold + side * offset))
        began = time.process_time()
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = mf.solve(problem, TIMES, bins=EDGES, tol=tol, progress=False)
        rows.append(
            {
                "case": (tol, offset),
                "wrong basin": abs(result.Q.item() - reference.Q.item()) > 0.3,
                "error / estimate": (true_error(result, reference) / result.error).item(),
                "warned": any(w.category is mf.AccuracyWarning for w in caught),
                "seconds": time.process_time() - began,
            }
        )
    return rows


def main() -> None:
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(one_side, *case, side) for case in THRESHOLDS for side in (-1, 1)]
        rows = [row for job in jobs for row in job.result()]
    print("| tol | Offset | Solves | Wrong basin | Warned | Worst error / estimate | Max s |")
    print("|---|---|---|---|---|---|---|")
    for case in product(TOLS, OFFSETS):
        column = {name: [row[name] for row in rows if row["case"] == case] for name in rows[0]}
        print(
            f"| {case[0]:.0e} | {case[1]:.0e} | {len(column['case'])} "
            f"| {sum(column['wrong basin'])} | {sum(column['warned'])} "
            f"| {max(column['error / estimate']):.2f} | {max(column['seconds']):.1f} |"
        )
    assert all(row["warned"] or row["error / estimate"] <= 1 for row in rows)
    assert 2 * sum(row["warned"] for row in rows) < len(rows)


if __name__ == "__main__":
    main()
