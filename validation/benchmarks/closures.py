"""The closures against SGD, particles and the joint density: make bench.

Each contestant has a process of its own, for its peak memory. Times are CPU seconds on one
thread, without compiling. SGD's is scaled up from 1/400 of its steps.
"""

import json
import resource
import time
import warnings
from collections.abc import Callable
from typing import Any

import loky
import numpy as np
import xarray as xr
from scipy.linalg import expm

import meanfield_pde as mf
from validation.benchmarks import peer_particles
from validation.benchmarks.release import on_one_core
from validation.closure_references import axes
from validation.reference.solution import STORED, Marginals

TOL, N, RUNS, SIZES = 1e-2, 5000, 20, (5, 10, 20, 30)
TEN = mf.load_problem(STORED / "many" / "ten-l1.toml")

Figures = dict[str, float]


def three_estimates() -> mf.Problem:
    """The first three estimates and sources of `four-l1`, on the default bins."""
    four = mf.load_problem(STORED / "many" / "four-l1.toml")
    keys = four.to_dict()
    return four.replace(
        sources=keys["sources"][:3],
        prior={"sparsity": keys["prior"]["sparsity"][:3]},
        initial={"overlap": four.initial.overlap[:3, :3]},
        output={"times": keys["output"]["times"]},
    )


def like_ten(k: int) -> mf.Problem:
    """`ten-l1` with k estimates, which start as strongly coupled whatever k is."""
    rng = np.random.default_rng(k)
    noise = rng.standard_normal((k, k)) / k**0.5
    return TEN.replace(
        {"output.limits": [-8, 8], "output.bins": 160},
        sources=[{"beta": beta} for beta in rng.uniform(0.9, 1, k)],
        prior={"sparsity": [0.9 / k] * k},
        initial={"overlap": 0.72 * expm(0.3 * (noise - noise.T))},
    )


def solved(problem: mf.Problem, method: str, tol: float = TOL, times: Any = None) -> xr.Dataset:
    with warnings.catch_warnings(action="ignore", category=mf.AccuracyWarning):  # see `error`
        return mf.solve(problem, times, method=method, tol=tol, workers=1, progress=False)


def by_solve(problem: mf.Problem, method: str, rounds: int) -> Figures:
    solved(problem, method, 0.5, [1])
    seconds = []
    for _ in range(rounds):
        began = time.process_time()
        error = solved(problem, method).error.max().item()
        seconds.append(time.process_time() - began)
    return {"seconds": min(seconds), "stated_error": error}


def by_sgd(problem: mf.Problem) -> Figures:
    """A step costs the same at any time, and the start is left out."""
    end, seconds = axes(problem)[0][-1], []
    for span in 0.01, 0.01, 0.01 + end * RUNS / 400:  # the first compiles
        began = time.process_time()
        mf.simulate(problem, [span], n=N, runs=1, workers=1, progress=False)
        seconds.append(time.process_time() - began)
    return {"seconds": 400 * (seconds[2] - seconds[1])}


def judge(problem: mf.Problem) -> tuple[Marginals, Figures]:
    """A solution whose `error` is far below `TOL`, and how far the timed one is from it."""
    best, timed = solved(problem, "pairs", 0.3 * TOL), solved(problem, "pairs")
    gap = Marginals.of(timed).gaps(Marginals.of(best), problem.prior.weights).max()
    return Marginals.of(best), {"stated_error": best.error.max().item(), "gap_to_pairs": gap}


def with_memory(contestant: Callable[..., Figures], *arguments: Any) -> Figures:
    figures = contestant(*arguments)
    return figures | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with loky.ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def measure() -> Figures:
    on_one_core()
    (best, of_judge), three = alone(judge, TEN), three_estimates()
    contestants = {
        "ten_pairs": (by_solve, TEN, "pairs", 2),
        "ten_sgd": (by_sgd, TEN),
        "ten_particles": (peer_particles.cheapest, TEN, best, TOL),
        "three_pairs": (by_solve, three, "pairs", 2),
        "three_joint": (by_solve, three, "joint", 1),
        **{f"marginals_{k}": (by_solve, like_ten(k), "marginals", 1) for k in SIZES},
    }
    results = {name: alone(with_memory, *work) for name, work in contestants.items()}
    seconds = {name: own["seconds"] for name, own in results.items()}
    growth = np.polyfit(np.log(SIZES), np.log([seconds[f"marginals_{k}"] for k in SIZES]), 1)[0]
    results["ten_judge"] = of_judge
    return {
        "ten_against_sgd": seconds["ten_sgd"] / seconds["ten_pairs"],
        "ten_against_particles": seconds["ten_particles"] / seconds["ten_pairs"],
        "three_against_joint": seconds["three_joint"] / seconds["three_pairs"],
        "marginals_power_of_k": growth,
        **{f"{name}_{key}": value for name, own in results.items() for key, value in own.items()},
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
