"""`tol` on problems drawn at random: python -m validation.random_problems [COUNT] [SEED]

Each is judged by the exact Gaussian or by spectral elements, where those have converged. The
command fails if a true error is above the reported one with no warning, or if over 1 in 20 warn.
"""

import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import meanfield_pde as mf
from validation.hard_features import log_uniform
from validation.reference.gaussian import exact_gaussian
from validation.reference.meshes import Narrow, breaks_for, one_sided
from validation.reference.solution import Array, Solution, atoms_and_weights
from validation.reference.spectral import galerkin

EDGES = np.linspace(-8, 8, 161)
# How each draw is made and judged. Under Gram–Schmidt the first estimate ignores the second, so
# a reference in one dimension judges it at learning rates where one in two would take hours.
FAMILIES = (
    *("one", "one", "two, no penalty", "two, first estimate") * 3,
    *("one, small scale", "one, narrow φ", "one, one-sided φ", "one, by a threshold") * 3,
    "two, joint",
)


def draw(rng: np.random.Generator, family: str) -> tuple[dict[str, Any], Array]:
    """A problem's keys, and its output times."""
    joint = family == "two, joint"
    k, p = (1, int(rng.integers(1, 3))) if family.startswith("one") else (2, 2)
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
    times = np.array([0.3, 1]) * rng.uniform(1, 2 if joint else 5) / tau
    if family == "one, by a threshold":
        return by_a_threshold(rng, keys)
    if family.startswith("one, "):
        keys["regularizer"] = hard_penalty(rng, family, keys)
    return keys, times


def hard_penalty(rng: np.random.Generator, family: str, keys: dict[str, Any]) -> dict[str, Any]:
    strength, scale = keys["regularizer"]["strength"], log_uniform(rng, 0.001, 0.1)
    if family == "one, small scale":
        kind = str(rng.choice(["huber", "log", "mcp"]))
        return {"kind": kind, "strength": strength, "scale": scale}
    if family == "one, one-sided φ":
        return {"function": one_sided, "kinks": [0], "strength": strength}
    # The depth of a well in the density's exponent is about strength/(5 τ) for the cubic.
    phi = Narrow(scale / 3, rng.choice([0, rng.uniform(-1, 2)]), rng.random() < 0.5)
    return {"function": phi, "strength": keys["tau"] * log_uniform(rng, 0.02, 4)}


def by_a_threshold(rng: np.random.Generator, keys: dict[str, Any]) -> tuple[dict[str, Any], Array]:
    """The start on which a bisection for the threshold lands, after 5 to 13 halvings."""
    tau = log_uniform(rng, 0.02, 0.05)
    keys = keys | {
        "tau": tau,
        "score": "-x^3",
        "sources": [{"beta": float(rng.choice([0, 0.95, 1]))}],
        "prior": {"sparsity": keys["prior"]["sparsity"][:1]},
        "regularizer": keys["regularizer"] | {"strength": tau * rng.uniform(0.5, 4)},
    }
    times, low, high = np.array([0.3, 1]) * 3 / tau**2, 0.2, 0.8
    for _ in range(rng.integers(5, 14)):
        keys["initial"] = {"overlap": [[middle := (low + high) / 2]]}
        with warnings.catch_warnings(action="ignore"):
            learned = mf.solve(mf.Problem(**keys), times, tol=0.1).Q[-1].item() > middle
        low, high = (low, middle) if learned else (middle, high)
    return keys, times


def reference(keys: dict[str, Any], times: Array, family: str) -> tuple[Solution, Array]:
    """The solution, and its own uncertainty at each time."""
    if family == "two, no penalty":
        return exact_gaussian(keys, times, EDGES), np.full(len(times), 1e-9)
    if family == "two, first estimate":
        keys = {**keys, "initial": {"overlap": keys["initial"]["overlap"][:1]}}
    degrees = (5, 7) if family == "two, joint" else (8, 10)
    rough, best = (galerkin(keys, times, EDGES, breaks_for(keys), degree) for degree in degrees)
    return best, best.distance(rough, atoms_and_weights(keys)[1])


def judge(
    keys: dict[str, Any], times: Array, family: str, finest: float = 0.0
) -> list[dict[str, Any]]:
    """One row for each tolerance that the reference is good enough to judge."""
    exact, uncertainty = reference(keys, times, family)
    rows = []
    for tol in (1e-2, 1e-3, 1e-4, 1e-5)[: 4 if family.startswith("one") else 3]:
        if tol < finest or not uncertainty.max() < tol / 10:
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
    report(draw_and_judge, count, seed)


def report(
    trial: Callable[[int, int], tuple[str, list[dict[str, Any]]]], count: int, seed: int
) -> None:
    rows, judged = [], 0
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(trial, seed), range(count))
        for index, (family, new) in enumerate(outcomes):
            rows, judged = rows + new, judged + bool(new)
            shown = "; ".join(" ".join(f"{value:.2g}" for value in row.values()) for row in new)
            print(f"{index} ({family}): {shown or 'the reference has not converged'}", flush=True)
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
    assert all(row["warned"] or row["error / estimate"] <= 1 for row in rows)
    assert 20 * sum(row["warned"] for row in rows) <= len(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
