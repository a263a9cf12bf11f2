"""Side by side with release 0.1.0: python -m validation.benchmarks.release [WORK ...]

The release comes from this clone's history, and runs in a process of its own. The two take
turns on one core, since the cores of a shared machine differ in speed.
"""

import compileall
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

from validation.benchmarks.problems import ONE, SPARSE, TEN_SOURCES, THREE
from validation.benchmarks.timing import Stopwatch

ROOT, COMMIT = Path(__file__).parents[2], "3a0d0b2"
THOUSAND = np.linspace(0.2, 200, 1000)


class Work(NamedTuple):
    keys: dict[str, Any]
    rounds: int
    call: str = "solve"
    compared: str = "Q"


WORK = {
    "sparse_l1": Work(SPARSE, 15),
    "three_estimates": Work(THREE, 1),
    "steady": Work(ONE | {"output": {"times": [1e7]}}, 1),
    "many_times": Work(SPARSE | {"output": SPARSE["output"] | {"times": THOUSAND}}, 2),
    "learnability": Work(TEN_SOURCES, 2, "learnability", "threshold_overlap"),
}


def release_folder(commit: str = COMMIT) -> Path:
    folder = ROOT / "validation" / "output" / f"release-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "meanfield_pde"], cwd=ROOT)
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


def timed(folder: Path, work: Work) -> tuple[float, np.ndarray]:
    """CPU seconds and what is compared, by the package in `folder`."""
    mf = package_in(folder)
    keywords = {"workers": 1, "progress": False} if work.call == "solve" else {}
    problem, call = mf.Problem(**work.keys), getattr(mf, work.call)
    with Stopwatch() as watch:
        result = call(problem, **keywords)
    return watch.seconds, result[work.compared].values


def first_solve(folder: Path) -> float:
    """CPU seconds of a whole process that has no compiled kernel yet."""
    compileall.compile_dir(folder / "meanfield_pde", quiet=1)  # as pip does
    script = f"import meanfield_pde as mf; mf.solve(mf.Problem(**{SPARSE}), workers=1)"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(folder)}
        subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(names: list[str]) -> dict[str, float]:
    """Each side keeps its best time. Only `first_solve` includes compiling."""
    on_one_core()
    figures, seconds, folders = {}, {}, (ROOT, release_folder())
    if "first_solve" in names:
        seconds["first_solve"] = [list(map(first_solve, folders)) for _ in range(2)]
    with loky.ProcessPoolExecutor(1) as ours, loky.ProcessPoolExecutor(1) as theirs:

        def turn(work: Work) -> list[tuple[float, np.ndarray]]:
            sides = zip((ours, theirs), folders, strict=True)
            return [process.submit(timed, folder, work).result() for process, folder in sides]

        turn(WORK["sparse_l1"])
        for name in (name for name in WORK if name in names):
            rounds = [turn(WORK[name]) for _ in range(WORK[name].rounds)]
            seconds[name] = [[each for each, _ in sides] for sides in rounds]
            (_, new), (_, old) = rounds[-1]
            figures[f"{name}_largest_gap"] = np.nanmax(abs(new - old))
    for name, rounds in seconds.items():
        new, old = np.min(rounds, axis=0)
        figures |= {f"{name}_seconds": new, f"{name}_against_release": old / new}
    return dict(sorted(figures.items()))


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or ["first_solve", *WORK]), indent=2))
