"""A continuous prior at 41 times against release 0.2.0, and the calls on its result."""

import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import loky
import numpy as np

from validation.benchmarks.priors import STORED, timed_solve
from validation.benchmarks.release import ROOT, on_one_core, package_in, release_folder
from validation.benchmarks.timing import Stopwatch

RELEASE = "bcee35e"
TIMES = 41
ENTRIES = np.array([0, 0.5, 1, 2, 5])


def keys_of(name: str, own_bins: bool = True) -> dict[str, Any]:
    keys = tomllib.loads((STORED / f"{name}.toml").read_text())
    times = np.linspace(0, keys["output"]["times"][-1], TIMES)
    return keys | {"output": (keys["output"] if own_bins else {}) | {"times": times}}


def against_the_release(name: str, keys: dict[str, Any], rounds: int) -> dict[str, float]:
    """Each side keeps its best time. Every solve has a new process, so that its memory shows."""

    def once(folder: Path) -> tuple[float, float]:
        with loky.ProcessPoolExecutor(1) as process:
            return process.submit(timed_solve, folder, keys).result()

    turns = [[once(ROOT), once(release_folder(RELEASE))] for _ in range(rounds)]
    (ours, memory), (theirs, their_memory) = np.min(turns, axis=0)
    figures = {"seconds": ours, "against_release": theirs / ours}
    figures |= {"megabytes": memory, "release_megabytes": their_memory}
    return {f"{name}_{key}": value for key, value in figures.items()}


def against_the_solve(name: str, rounds: int) -> dict[str, float]:
    """Each call's best time, as a share of that of the solve."""
    mf = package_in(ROOT)
    problem = mf.Problem(**keys_of(name))
    u = np.outer(ENTRIES, np.eye(problem.p)[0])
    results = {"other": mf.solve(problem.replace(regularizer=None), workers=1, progress=False)}
    calls: dict[str, Callable[[Any], Any]] = {
        "solve": lambda _: results.update(ours=mf.solve(problem, workers=1, progress=False)),
        "conditional": lambda result: mf.conditional(result, u[:-1]),
        "conditional_far": lambda result: mf.conditional(result, u),
        "expect": lambda result: mf.expect(result, "(x - u)^2"),
        "expect_with_jumps": lambda result: mf.expect(result, "(abs(x) < 0.1) * (abs(u) > 0.3)"),
        "information": mf.information,
        "distance": lambda result: mf.distance(result, results["other"]),
    }
    seconds = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for key, call in calls.items():
            with Stopwatch() as watch:
                call(results.get("ours"))
            seconds[key] = min(seconds[key], watch.seconds)
    solve = seconds.pop("solve")
    return {f"{name}_{key}_over_solve": each / solve for key, each in seconds.items()}


def measure() -> dict[str, float]:
    on_one_core()
    return (
        against_the_release("own_bins", keys_of("spike-and-slab"), 2)
        | against_the_release("default_bins", keys_of("spike-and-slab", own_bins=False), 1)
        | against_the_solve("one-slab", 3)
        | against_the_solve("spike-and-slab", 2)
    )


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
