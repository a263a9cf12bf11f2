"""Continuous priors against the 32 atoms of release 0.1.0: make bench."""

import json
import resource
import tomllib
import warnings
from pathlib import Path
from typing import Any

import loky
import numpy as np

from validation.benchmarks.release import ROOT, on_one_core, package_in, release_folder
from validation.benchmarks.timing import Stopwatch

STORED = ROOT / "tests" / "data" / "reference" / "priors"
# The file, the changes to it, and the number of rounds.
CASES = {
    "one_slab": ("one-slab", {}, 9),
    "laplace_two_estimates": ("spike-and-slab", {"prior": {"kind": "laplace"}}, 1),
}


def timed_solve(folder: Path, keys: dict[str, Any]) -> tuple[float, float]:
    """CPU seconds once the kernels are loaded, and the process's peak memory in MB."""
    mf = package_in(folder)
    warnings.simplefilter("ignore", mf.InputWarning)  # the release says that it reduces the law
    problem = mf.Problem(**keys)
    mf.solve(problem, [0, 0.1], tol=0.5, workers=1, progress=False)
    with Stopwatch() as watch:
        mf.solve(problem, workers=1, progress=False)
    return watch.seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure() -> dict[str, float]:
    on_one_core()
    figures, folders = {}, (ROOT, release_folder())
    for name, (file, changes, count) in CASES.items():
        keys = tomllib.loads((STORED / f"{file}.toml").read_text()) | changes
        with loky.ProcessPoolExecutor(1) as ours, loky.ProcessPoolExecutor(1) as theirs:
            sides = list(zip((ours, theirs), folders, strict=True))
            rounds = [
                [process.submit(timed_solve, folder, keys).result() for process, folder in sides]
                for _ in range(count)
            ]
        figures[f"{name}_seconds"] = np.median([a for (a, _), _ in rounds])
        figures[f"{name}_time_ratio"] = np.median([a / b for (a, _), (b, _) in rounds])
        figures[f"{name}_megabytes"] = rounds[-1][0][1]
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
