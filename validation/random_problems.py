"""`tol` on problems drawn at random: python -m validation.random_problems [COUNT] [SEED]

Each is judged by the exact Gaussian or by spectral elements, where those have converged. The
command fails on a silent miss, on an estimate under half the true error, or if over 1 in 20 warn.
"""

import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import meanfield_pde as mf
from validation.reference.gaussian import exact_gaussian
from validation.reference.solution import Array, Solution, atoms_and_weights
from validation.reference.spectral import galerkin

EDGES = np.linspace(-8, 8, 161)
# How each draw is made and judged. Under Gram–Schmidt the first estimate ignores the second, so
# a reference in one dimension judges it at learning rates where one in two would take hours.
FAMILIES = (*("one", "one", "two, no penalty", "two, first estimate") * 6, "two, joint")


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw(rng: np.random.Generator, family: str) -> tuple[dict[str, Any], Array]:
    """A problem's keys, and its output times."""
    joint = family == "two, joint"
    k, p = (1, int(rng.integers(1, 3))) if family == "one" else (2, 2)
    tau, score = log_uniform(rng, 0.05 if joint else 0.001, 0.1), rng.random()
    keys: dict[str, Any] = {
        "tau": tau,
        "score": "-x^3" if score < 0.7 or joint else "tanh",
        "sources": [{"beta": float(rng.choice([0, 0.2, 0.6, 0.95, 1]))} for _ in range(p)],
        "prior": {"sparsity": [log_uniform(rng, 0.15 if joint else 0.02, 0.48) for _ in range(p)]},
    }
    if score > 0.85:
        chances = rng.uniform(0.1, 0.3, p)
        keys["score"] = "x^2"
        keys["sources"] = [
            {"values": [((1 - q) / q) ** 0.5, -((q / (1 - q)) ** 0.5)], "probabilities": [q, 1 - q]}
            for q in chances.tolist()
        ]
    overlap = rng.standard_normal((k, p))
    overlap *= rng.uniform(0.3, 0.9) / np.linalg.norm(overlap, 2)
    keys["initial"] = {"overlap": overlap.tolist()}
    if family in ("two, no penalty", "two, joint") and rng.random() < 0.5:
        keys["orthogonalization"] = "lowdin"
    if family != "two, no penalty":
        kind = str(rng.choice(["l1", "l1", "l1", "huber", "log", "mcp"]))
        keys["regularizer"] = {
            "kind": kind,
            "strength": log_uniform(rng, 0.01, 0.2 if joint else 1),
        }
        if kind != "l1":
            keys["regularizer"]["scale"] = round(log_uniform(rng, 0.3 if joint else 0.1, 2), 1)
    return keys, np.array([0.3, 1]) * rng.uniform(1, 2 if joint else 5) / tau


def breaks_for(keys: dict[str, Any]) -> Array:
    """Elements as wide as the peaks wherever those can go, graded into the cusp and outward."""
    penalty, tau = keys["regularizer"], keys["tau"]
    delta, one = penalty.get("scale", 0), len(keys["initial"]["overlap"]) == 1
    width, reach = (1.5 if one else 2.5) * tau**0.5, atoms_and_weights(keys)[0].max() + 1
    cusp = tau / (4 * penalty["strength"]) if one else width
    side = np.r_[
        np.geomspace(min(cusp, width), width, 1 + int(np.ceil(np.log2(max(width / cusp, 1))))),
        np.arange(2 * width, reach, width),
        reach + np.cumsum(width * 1.12 ** np.arange(1, 80) if one else [0.6, 0.8, 1.1, 1.5, 2]),
    ]
    side = side[(side < 150) & (abs(side - delta) > np.minimum(side, width) / 3)]
    side = np.unique(np.r_[0, delta, side])
    return np.r_[-side[:0:-1], side]


def reference(keys: dict[str, Any], times: Array, family: str) -> tuple[Solution, Array]:
    """The solution, and its own uncertainty at each time."""
    if family == "two, no penalty":
        return exact_gaussian(keys, times, EDGES), np.full(len(times), 1e-9)
    if family == "two, first estimate":
        keys = {**keys, "initial": {"overlap": keys["initial"]["overlap"][:1]}}
    degrees = (5, 7) if family == "two, joint" else (8, 10)
    rough, best = (galerkin(keys, times, EDGES, breaks_for(keys), degree) for degree in degrees)
    return best, best.distance(rough, atoms_and_weights(keys)[1])


def judge(keys: dict[str, Any], times: Array, family: str) -> list[dict[str, Any]]:
    """One row for each tolerance that the reference is good enough to judge."""
    exact, uncertainty = reference(keys, times, family)
    rows = []
    for tol in (1e-2, 1e-3, 1e-4, 1e-5)[: 4 if family == "one" else 3]:
        if not uncertainty.max() < tol / 10:
            continue
        began = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = mf.solve(mf.Problem(**keys), times, bins=EDGES, tol=tol, workers=1)
        seconds = time.process_time() - began
        read = Solution.of_first_estimate if family == "two, first estimate" else Solution.of
        error = exact.distance(read(result), result.weight.values)
        rows.append(
            {
                "tol": tol,
                "error / tol": error.max() / tol,
                "error / estimate": ((error - uncertainty) / result.error.values).max(),
                "warned": any(w.category is mf.AccuracyWarning for w in caught),
                "seconds": seconds,
            }
        )
    return rows


def draw_and_judge(seed: int, index: int) -> tuple[str, list[dict[str, Any]]]:
    family = FAMILIES[index % len(FAMILIES)]
    return family, judge(*draw(np.random.default_rng([seed, index]), family), family)


def main(count: int = 75, seed: int = 2026) -> None:
    rows, judged = [], 0
    with ProcessPoolExecutor() as pool:
        outcomes = list(pool.map(partial(draw_and_judge, seed), range(count)))
    for index, (family, new) in enumerate(outcomes):
        rows, judged = rows + new, judged + bool(new)
        shown = "; ".join(" ".join(f"{value:.2g}" for value in row.values()) for row in new)
        print(f"{index} ({family}): {shown or 'the reference has not converged'}")
    print(f"\n{judged} of {count} problems judged.\n")
    print(
        "| tol | Solves | Warned | Worst error / tol | Worst error / estimate | Median s | Max s |"
    )
    print("|---|---|---|---|---|---|---|")
    for tol in sorted({row["tol"] for row in rows}, reverse=True):
        column = {name: [row[name] for row in rows if row["tol"] == tol] for name in rows[0]}
        print(
            f"| {tol:.0e} | {len(column['tol'])} | {sum(column['warned'])} "
            f"| {max(column['error / tol']):.2f} | {max(column['error / estimate']):.2f} "
            f"| {np.median(column['seconds']):.2f} | {max(column['seconds']):.1f} |"
        )
    assert all(row["warned"] or row["error / tol"] <= 1 for row in rows)
    assert all(row["error / estimate"] <= 2 for row in rows)
    assert 20 * sum(row["warned"] for row in rows) <= len(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
