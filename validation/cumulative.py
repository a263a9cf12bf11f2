"""The cumulative penalty's `error` against the true one: python -m validation.cumulative [CASE...]

Prints one table, and fails where the true error is above the estimate and the reference's
uncertainty together. The references are finite differences on a fixed grid, and the exact limit.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.stats import norm

import meanfield_pde as mf
from validation.reference.one_row import RowSolution, solve_by_differences
from validation.reference.regression import cumulative_limit
from validation.reference.solution import Array, atoms_and_weights

Keys = dict[str, Any]
Case = tuple[Keys, list[float], RowSolution, float]  # with the times, and the uncertainty

EDGES, TOLERANCES = np.linspace(-5, 5, 101), (1e-2, 1e-3, 1e-4)
L1 = {"kind": "l1", "strength": 0.2, "cumulative": True}
LASSO = {
    "tau": 0.5,
    "rule": {"kind": "regression", "noise": 0.5},
    "prior": {"sparsity": [0.1]},
    "regularizer": L1,
}
PAUSES = {
    "tau": {"times": [0, 1, 3, 4], "values": [0.8, 0, 0.3, 0.1], "interpolation": "step"},
    "regularizer": L1 | {"strength": {"times": [0.5, 4, 6], "values": [0, 0.6, 0]}},
}


def by_differences(changes: Keys, times: list[float], **grid: Any) -> Case:
    solution, uncertainty = solve_by_differences(LASSO | changes, np.array(times), EDGES, **grid)
    return LASSO | changes, times, solution, uncertainty.max()


def in_the_limit(changes: Keys, late: float, edges: Array = EDGES) -> Case:
    keys = LASSO | changes
    u, weights = atoms_and_weights(keys)
    given = keys["tau"], keys["rule"]["noise"], keys["regularizer"]["strength"]
    return keys, [late], cumulative_limit(*given, u.ravel(), weights, edges), 0.0


def under_a_slab(times: list[float], sparsity: float = 0.3, **grid: Any) -> Case:
    """Return a case with a Gaussian slab, by a Gauss rule over it. Its classes are pooled."""
    keys = LASSO | {"prior": {"kind": "gaussian", "sparsity": [sparsity]}}
    nodes, shares = np.polynomial.legendre.leggauss(8)
    panels = list(pairwise(np.array([0, 0.1, 0.25, 0.5, 1, 1.5, 2, 2.6, 3.3, 4.2, 5.5])))
    z = np.concatenate([a + (b - a) * (nodes + 1) / 2 for a, b in panels])
    weights = sparsity * norm.pdf(z) * np.concatenate([(b - a) * shares for a, b in panels])
    rule = np.append(z / sparsity**0.5, 0), np.append(weights, 1 - sparsity)
    half, uncertainty = solve_by_differences(keys, np.array(times), EDGES, rule, **grid)
    both = half._replace(marginal=(half.marginal + half.marginal[..., ::-1]) / 2)
    return keys, times, both.merged(rule[1][None]), uncertainty.max()


CASES: dict[str, Callable[[], Case]] = {
    "early": partial(by_differences, {}, [0.02, 0.2], h=0.002, room=0),
    "schedules": partial(by_differences, PAUSES, [0.4, 2, 5, 20]),
    "normal start": partial(by_differences, {"initial": {"overlap": [[0.3]]}}, [0.05, 1, 10]),
    "strong": partial(by_differences, {"regularizer": L1 | {"strength": 3.5}}, [0.3, 3]),
    "large tau": partial(by_differences, {"tau": 1.8}, [1, 8], h=0.01, room=20),
    "small tau": partial(by_differences, {"tau": 0.02}, [20, 200], h=0.002, steps=500, room=0),
    "t = 1000": partial(in_the_limit, {}, 1000),
    "t = 1000, weak atom": partial(
        in_the_limit, {"prior": {"atoms": [[0.4], [-(1.84**0.5)]], "weights": [0.5, 0.5]}}, 1000
    ),
    "tau = 0.001, t = 1e5": partial(in_the_limit, {"tau": 0.001}, 1e5),
    "slab": partial(under_a_slab, [1, 10], h=0.02, steps=100, room=9),
    "slab, t = 60": partial(under_a_slab, [60], h=0.04, steps=150, room=13),
}


def main() -> None:
    print("| Case | tol | True error | Estimate | Uncertainty | Steps | Seconds |")
    print("|---|---|---|---|---|---|---|")
    faults = []
    for name in sys.argv[1:] or CASES:
        keys, times, reference, uncertainty = CASES[name]()
        for tol in TOLERANCES:
            began = time.process_time()
            result = mf.solve(mf.Problem(**keys), times, bins=EDGES, tol=tol, progress=False)
            seconds, ours, weights = (
                time.process_time() - began,
                RowSolution.of(result),
                result.weight.values,
            )
            if reference.zero_mass.shape != ours.zero_mass.shape:
                ours, weights = ours.merged(weights[None]), np.ones(1)
            error, estimate = ours.gaps(reference, weights).max(axis=0), result.error.values
            print(
                f"| {name} | {tol:.0e} | {error.max():.1e} | {estimate.max():.1e} "
                f"| {uncertainty:.0e} | {int(result.steps)} | {seconds:.2f} |",
                flush=True,
            )
            faults += [(name, tol)] * bool((error > np.minimum(estimate, tol) + uncertainty).any())
    assert not faults, faults


if __name__ == "__main__":
    main()
