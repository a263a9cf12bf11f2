"""How often `compare` rejects one run of the right model: python -m validation.false_alarms

Its arguments are the number of random problems, a seed, and the runs of each. With --cumulative
the problems are rules under that penalty. The constants of `compare` were chosen on seed 0. The
command fails if the rate is significantly above 1%.
"""

import sys
import warnings
from typing import Any

import numpy as np
from scipy import stats

import meanfield_pde as mf
from validation.random_problems import log_uniform


def draw(rng: np.random.Generator) -> tuple[mf.Problem, np.ndarray, int]:
    """A problem, its times and n. Many starts lie near a threshold, or compete."""
    k, tau = int(rng.integers(1, 3)), log_uniform(rng, 0.02, 0.07)
    keys: dict[str, Any] = {
        "tau": tau,
        "score": "-x^3",
        "sources": [{"beta": float(rng.choice([0, 0.2, 0.95, 1]))} for _ in range(k)],
        "prior": {"sparsity": rng.uniform(0.1, 0.45, k)},
        "orthogonalization": str(rng.choice(["gram-schmidt", "lowdin"])),
        "gradient": str(rng.choice(["euclidean", "tangent"], p=[0.7, 0.3])),
    }
    overlap = np.eye(k) + rng.normal(0, 0.4, (k, k))
    keys["initial"] = {"overlap": overlap * rng.uniform(0.5, 0.9) / np.linalg.norm(overlap, 2)}
    if rng.random() < 0.7:
        keys["regularizer"] = {"kind": "l1", "strength": log_uniform(rng, 0.03, 0.4)}
    if k == 1 and rng.random() < 0.4:
        keys["prior"]["kind"] = str(rng.choice(["gaussian", "uniform"]))
    if rng.random() < 0.2:
        keys["score"], keys["tau"] = "x", 6 * tau
        keys["sources"] = [each | {"variance": rng.uniform(1.5, 3)} for each in keys["sources"]]
    times = np.linspace(0, rng.uniform(0.5, 3) / keys["tau"], rng.integers(2, 7))
    if rng.random() < 0.3:
        keys["tau"] = {"times": [0, times[-1]], "values": [1.5 * keys["tau"], keys["tau"] / 3]}
    return mf.Problem(**keys), times, round(log_uniform(rng, 250, 1500))


def draw_cumulative(rng: np.random.Generator) -> tuple[mf.Problem, np.ndarray, int]:
    """As `draw`, with shares of zeros from near 0 to near 1, and times from the first few steps."""
    rules = {"kind": "regression", "noise": rng.uniform(0, 1)}, {"kind": "logistic", "gain": 3}
    strength = log_uniform(rng, 0.02, 2)
    problem = mf.Problem(
        tau=log_uniform(rng, 0.1, 1),
        rule=rules[rng.integers(2)],
        prior={"sparsity": [rng.uniform(0.05, 0.6)]},
        regularizer={"kind": "l1", "strength": strength, "cumulative": True},
    )
    if rng.random() < 0.25:
        problem = problem.replace({"prior.kind": "gaussian"})
    if rng.random() < 0.3:
        problem = problem.replace(initial={"overlap": [[rng.uniform(-0.5, 0.8)]]})
    times = np.append(0, np.geomspace(log_uniform(rng, 0.01, 1), rng.uniform(3, 12), 3))
    return problem, times, round(log_uniform(rng, 250, 1500))


def alarms(seed: int, index: int, runs: int, cumulative: bool) -> np.ndarray:
    """Those in all, in Q, and in the densities."""
    rng = np.random.default_rng([seed, index])
    problem, times, n = draw_cumulative(rng) if cumulative else draw(rng)
    with warnings.catch_warnings(action="ignore", category=mf.RunawayWarning):
        pde = mf.solve(problem, times, bins=40, tol=3e-3, progress=False)
    counts = np.zeros(3, int)
    for run in range(runs):
        own_seed = (seed * 1000 + index) * 1000 + run
        sgd = mf.simulate(problem, times, bins=pde.edge, n=n, runs=1, seed=own_seed)
        result = mf.compare(pde, sgd)
        assert result.Q_limit.notnull().all(), result.verdict
        densities = result.distance > result.distance_limit
        densities |= (result.marginal_distance > result.marginal_limit).any("estimate")
        found = ~result.agrees, result.Q_distance > result.Q_limit, densities
        counts += [each.any().item() for each in found]
    print(f"{index}: k = {problem.k}, n = {n}, alarms {counts}", flush=True)
    return counts


def main(count: int = 60, seed: int = 2026, runs: int = 25, cumulative: bool = False) -> None:
    total, in_Q, in_densities = sum(alarms(seed, i, runs, cumulative) for i in range(count))
    test = stats.binomtest(total, count * runs, 0.01, alternative="greater")
    low, high = stats.binomtest(total, count * runs).proportion_ci()
    print(
        f"\n{total} alarms in {count * runs} runs: {test.statistic:.2%} ({low:.2%} to {high:.2%})."
    )
    print(f"{in_Q} are in Q, and {in_densities} in the densities.")
    assert test.pvalue > 0.01


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word != "--cumulative"]
    main(*numbers, cumulative="--cumulative" in sys.argv)
