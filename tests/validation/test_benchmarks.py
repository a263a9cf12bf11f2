"""No side of a benchmark is charged for idle threads or for compiling. Nothing is timed here."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.extending import overload

FOLDER = Path(__file__).parents[2] / "validation" / "benchmarks"


def python(code):
    many = {f"{library}_NUM_THREADS": "4" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL")}
    command, root = [sys.executable, "-c", code], FOLDER.parents[1]
    return subprocess.run(command, cwd=root, env=os.environ | many, capture_output=True, text=True)


def test_a_benchmark_that_is_run_alone_has_one_thread_in_every_library():
    told = python(
        "import os, validation.benchmarks.timing, numba; print(numba.config.NUMBA_NUM_THREADS, "
        "*(os.environ[f'{name}_NUM_THREADS'] for name in ('OMP', 'OPENBLAS', 'MKL')))"
    )
    assert told.stdout.split() == ["1"] * 4


def test_a_limit_that_comes_too_late_is_refused():
    assert "before NumPy" in python("import numpy, validation.benchmarks").stderr


def test_only_the_stopwatch_reads_the_cpu_clock():
    readers = [f.name for f in FOLDER.glob("*.py") if "process_time" in f.read_text("utf-8")]
    assert readers == ["timing.py"]


@pytest.fixture
def clocks():
    return {"cpu": 0.0, "wall": 0.0}


@pytest.fixture
def stopwatch(clocks, monkeypatch):
    """The class, on clocks that stand still. An import would limit this process's threads."""
    with monkeypatch.context() as patch:
        patch.setattr("time.process_time", lambda: clocks["cpu"])
        patch.setattr("time.perf_counter", lambda: clocks["wall"])
        return runpy.run_path(str(FOLDER / "timing.py"))["Stopwatch"]


def test_cpu_time_on_two_threads_is_refused(stopwatch, clocks):
    with pytest.raises(RuntimeError, match="several threads"), stopwatch():
        clocks.update(cpu=14, wall=7)
    with stopwatch(wall=True) as watch:
        clocks.update(cpu=28, wall=14)
    assert watch.seconds == 7


def test_compiling_is_not_charged(stopwatch, clocks):
    def piece():
        raise NotImplementedError

    @overload(piece)
    def slow_to_compile():
        clocks.update(cpu=5, wall=5)
        return lambda: 2

    with stopwatch() as watch:
        seconds = numba.njit(lambda: piece())()
        clocks.update(cpu=clocks["cpu"] + seconds, wall=clocks["wall"] + seconds)
    assert (clocks["cpu"], watch.seconds) == (7, 2)
