"""Kept points: never lost, and never stale."""

import functools
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.sweeps.fingerprint import fingerprint

PROBLEM_FILE = Path(__file__).parents[1] / "data" / "reference" / "narrow-l1.toml"
PROBLEM = mf.load_problem(PROBLEM_FILE)
TAUS = {"tau": [0.01, 0.02]}


def stamped(problem, factor=1.0):
    """A value that shows whether the point was computed again."""
    if problem.tau == 0.03:
        warnings.warn("too coarse", mf.AccuracyWarning, stacklevel=1)
    return xr.Dataset({"stamp": time.perf_counter_ns()})


def test_only_what_is_missing_changed_or_damaged_is_computed(tmp_path):
    def stamps(problem=PROBLEM, grid=TAUS, **keywords):
        return set(mf.sweep(stamped, problem, grid, folder=tmp_path, **keywords).stamp.values)

    first = stamps(workers=1)
    assert stamps(workers=2) == first
    next(tmp_path.iterdir()).write_bytes(b"PK damaged")
    second = stamps(workers=1)
    assert len(second & first) == 1
    assert stamps(grid={"tau": [0.02, 0.015, 0.01]}, workers=1) > second
    assert not stamps(workers=1, factor=2.0) & second
    assert not stamps(PROBLEM.replace({"regularizer.strength": 0.1000001}), workers=1) & second


def test_a_kept_point_warns_again(tmp_path):
    results = []
    for _ in range(2):
        with pytest.warns(mf.AccuracyWarning, match="too coarse"):
            results.append(mf.sweep(stamped, PROBLEM, {"tau": [0.03]}, folder=tmp_path))
    xr.testing.assert_identical(*results)


def test_a_new_version_of_the_package_reuses_nothing(tmp_path, monkeypatch):
    old = mf.sweep(stamped, PROBLEM, TAUS, folder=tmp_path, workers=1)
    monkeypatch.setattr("meanfield_pde.sweeps.folder.package_fingerprint", lambda: "new")
    assert (mf.sweep(stamped, PROBLEM, TAUS, folder=tmp_path, workers=1).stamp != old.stamp).all()


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return {} * x",
        "def f(x, a={}): return a * x",
        "a = {}\ndef f(x): return [a * v for v in x]",
        "a = np.r_[np.zeros(5000), {}, np.zeros(5000)]\ndef f(x): return a",
        "f = (lambda a: lambda x: a * x)({})",
        "def g(x): return f(x) + {}\ndef f(x): return g(x)",
        "@functools.cache\ndef g(): return {}\ndef f(x): return g()",
        "f = functools.partial(np.multiply, {})",
        "f = np.vectorize(lambda x: {} * x)",
        "import numba\nf = numba.njit(lambda x: {} * x)",
        "class F:\n def __call__(self, x): return {}\nf = F()",
        "class F:\n def __init__(s, a): s.a = a\n def g(s, x): return s.a\nf = F({}).g",
        "import dataclasses\n@dataclasses.dataclass\nclass F:\n a: int\nf = F({})",
        "import types\nm = types.ModuleType('m')\nm.a = {}\ndef f(x): return m.a",
    ],
)
def test_any_edit_to_a_function_changes_its_fingerprint(source):
    def of(number):
        names = {"np": np, "functools": functools, "__name__": "__main__"}
        exec(source.format(number), names)
        return fingerprint(names["f"])

    assert of(2) == of(2) != of(3)


def test_a_changed_score_is_not_reused(tmp_path):
    def run(power):
        problem = PROBLEM.replace({"score": lambda v: -(v**power)})
        return mf.sweep(stamped, problem, TAUS, folder=tmp_path, workers=1).stamp

    assert (run(3) == run(3)).all()
    assert (run(3) != run(5)).all()


def test_a_function_that_cannot_be_inspected_is_refused_a_folder(tmp_path):
    lock = threading.Lock()
    with pytest.raises(mf.InputError, match="stale"):
        mf.sweep(lambda problem: lock, PROBLEM, TAUS, folder=tmp_path)


# No `__main__` guard. The points beyond the τ in `last` never finish.
SCRIPT = """
import os, sys, time
import numpy as np, xarray as xr
import meanfield_pde as mf

def draw(problem, seed):
    with open("started", "a") as log:
        print(problem.tau, file=log)
    while os.path.exists("last") and problem.tau > float(open("last").read()):
        time.sleep(0.05)
    return xr.Dataset({"value": ("i", problem.tau * np.random.default_rng(seed).random(3))})

grid = {"tau": [0.01, 0.02, 0.03, 0.04, 0.05]}
problem = mf.load_problem(sys.argv[1])
try:
    mf.sweep(draw, problem, grid, folder="points", workers=2)
except mf.RunError as stop:
    mf.save(stop.partial, "partial.nc")
os.remove("last")
mf.save(mf.sweep(draw, problem, grid, folder="points", workers=2), "resumed.nc")
os.rename("started", "started-before")
mf.save(mf.sweep(draw, problem, grid, workers=1), "unbroken.nc")
"""


def run_until_stalled(folder, finished, number):
    """Signal the script once that many points are kept, and the last one has begun."""
    (folder / "last").write_text(str(finished / 100))
    (log := folder / "started").write_text("")
    with subprocess.Popen(
        [sys.executable, "script.py", str(PROBLEM_FILE)],
        cwd=folder,
        stderr=subprocess.PIPE,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as script:
        try:
            while (
                len(list(folder.glob("points/*.npz"))) < finished or "0.05" not in log.read_text()
            ):
                assert script.poll() is None, script.stderr.read()
                time.sleep(0.02)
        finally:
            script.send_signal(number)
        script.communicate(timeout=60)  # the pipe closes only when the workers have ended too


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_a_plain_script_that_is_killed_and_then_interrupted_resumes_where_it_was(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run_until_stalled(tmp_path, 3, signal.SIGKILL)
    run_until_stalled(tmp_path, 4, signal.SIGINT)
    assert list(mf.load(tmp_path / "partial.nc").status) == 4 * ["ok"] + ["missing"]
    assert sorted((tmp_path / "started-before").read_text().split()) == ["0.04", "0.05", "0.05"]
    xr.testing.assert_identical(mf.load(tmp_path / "resumed.nc"), mf.load(tmp_path / "unbroken.nc"))
