"""The reference problems against release 0.1.0: python -m validation.benchmarks.release

The release comes from this clone's history, and runs in a process of its own. The two take
turns on one core, since the cores of a shared machine differ in speed.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import Any

import loky
import numpy as np

ROOT, COMMIT, ROUNDS = Path(__file__).parents[2], "3a0d0b2", 15
PROBLEMS = sorted((ROOT / "tests" / "data" / "reference").glob("*.toml"))
COMPARED = ("density", "marginal", "Q", "R", "second_moment")


def release_folder() -> Path:
    folder = ROOT / "validation" / "output" / f"release-{COMMIT}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "meanfield_pde"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def package_in(folder: Path) -> Any:
    sys.path.insert(0, str(folder))
    import meanfield_pde as mf

    assert Path(mf.__file__).parents[1] == folder
    return mf


def on_one_core() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def timed_solve(folder: Path, file: Path) -> tuple[float, dict[str, Any]]:
    """CPU seconds and the result, by the package in `folder`."""
    mf = package_in(folder)
    problem, began = mf.load_problem(file), time.process_time()
    result = mf.solve(problem, workers=1, progress=False)
    return time.process_time() - began, {name: result[name].values for name in COMPARED}


def measure() -> dict[str, float]:
    on_one_core()
    figures, folders = {}, (ROOT, release_folder())
    with loky.ProcessPoolExecutor(1) as ours, loky.ProcessPoolExecutor(1) as theirs:
        sides = list(zip((ours, theirs), folders, strict=True))
        for file in PROBLEMS:
            rounds = [
                [process.submit(timed_solve, folder, file).result() for process, folder in sides]
                for _ in range(ROUNDS)
            ]
            (_, new), (_, old) = rounds[-1]
            figures[f"{file.stem}_time_ratio"] = np.median([a / b for (a, _), (b, _) in rounds])
            figures[f"{file.stem}_largest_gap"] = max(abs(new[n] - old[n]).max() for n in COMPARED)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
