"""Side by side with release 0.2.0: python -m validation.benchmarks.release [WORK ...]

The release comes from this clone's history, and runs in a process of its own. The two take
turns on one core, since the cores of a shared machine differ in speed. Each keeps its best time.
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
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import loky
import numpy as np

from validation.benchmarks import problems
from validation.benchmarks.timing import Stopwatch, on_one_core

ROOT, COMMIT = Path(__file__).parents[2], "bcee35e"
PATIENCE = 900  # seconds, after which a call is stopped, and its ratio is a lower bound


class Work(NamedTuple):
    keys: dict[str, Any]
    rounds: int
    call: str = "solve"
    keywords: dict[str, Any] | None = None
    compared: str = "Q"


WORK = {
    "sparse_l1": Work(problems.SPARSE, 15),
    "spike_and_slab": Work(problems.stored("priors/spike-and-slab"), 2),
    "ten_l1": Work(problems.stored("many/ten-l1"), 3),
    "optimize": Work(
        problems.ANNEALED, 2, "optimize", {"times": 200, "over": problems.BOUNDS}, "objective"
    ),
    "three_atoms": Work(problems.THREE, 2),
    "three_gaussian": Work(problems.THREE_GAUSSIAN, 1),
}
_SPARSE = problems.REFERENCE / "sparse-l1.toml"
_SCRIPT = "import meanfield_pde as mf, sys; mf.solve(mf.load_problem(sys.argv[1]), workers=1)"
# The arguments of Python, the rounds, and whether the kernels are yet to be compiled.
PROCESSES = {
    "first_solve": (["-c", _SCRIPT, _SPARSE], 3, True),
    "command": (["-m", "meanfield_pde", "solve", _SPARSE, "-o", "result.nc"], 9, False),
}


def release_folder() -> Path:
    folder = ROOT / "validation" / "output" / f"release-{COMMIT}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "meanfield_pde"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def timed(folder: Path, work: Work) -> tuple[float, np.ndarray]:
    """CPU seconds without compiling, and what is compared, by the package in `folder`."""
    sys.path.insert(0, str(folder))
    import meanfield_pde as mf

    assert Path(mf.__file__).parents[1] == folder
    warnings.simplefilter("ignore", mf.AccuracyWarning)
    problem, call = mf.Problem(**work.keys), getattr(mf, work.call)
    with Stopwatch() as watch:
        result = call(problem, workers=1, progress=False, **work.keywords or {})
    return watch.seconds, result[work.compared].values


def calls(work: Work, folders: tuple[Path, Path]) -> tuple[list[list[float]], float]:
    """The seconds (round, side), and the largest gap between the sides' results."""
    sides, rounds = [loky.ProcessPoolExecutor(1) for _ in folders], []

    def turn(side: Any, folder: Path, work: Work) -> tuple[float, Any]:
        try:
            return side.submit(timed, folder, work).result(PATIENCE)
        except TimeoutError:
            print(f"The package in {folder} was stopped after {PATIENCE} s.", file=sys.stderr)
            side.shutdown(kill_workers=True)
            return PATIENCE, np.nan

    with sides[0], sides[1]:
        for each in WORK["sparse_l1"], *[work] * work.rounds:  # the first imports
            rounds.append([turn(*side, each) for side in zip(sides, folders, strict=True)])
    (_, new), (_, old) = rounds[-1]
    return [[seconds for seconds, _ in each] for each in rounds[1:]], np.max(abs(new - old))


def process(folder: Path, arguments: list[Any], is_new: bool) -> float:
    """CPU seconds of a whole process."""
    compileall.compile_dir(folder / "meanfield_pde", quiet=1)  # as pip does
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as empty:
        settings = {"PYTHONPATH": str(folder)} | ({"NUMBA_CACHE_DIR": empty} if is_new else {})
        command, environment = [sys.executable, *arguments], os.environ | settings
        subprocess.run(command, cwd=empty, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(names: list[str]) -> dict[str, float]:
    on_one_core()
    figures, folders = {}, (ROOT, release_folder())
    for name in names:
        if name in WORK:
            seconds, figures[f"{name}_largest_gap"] = calls(WORK[name], folders)
        else:
            arguments, rounds, is_new = PROCESSES[name]
            seconds = [[process(f, arguments, is_new) for f in folders] for _ in range(rounds)]
        new, old = np.min(seconds, axis=0)
        figures |= {f"{name}_seconds": new, f"{name}_against_release": old / new}
        print(f"{name}: {new:.3g} s against {old:.3g} s", file=sys.stderr, flush=True)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:] or [*WORK, *PROCESSES]), indent=2))
