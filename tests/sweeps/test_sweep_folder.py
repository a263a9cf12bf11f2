"""Kept points: never lost, and never stale."""

import functools
import importlib.metadata
import json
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
from meanfield_pde.errors import Interrupted
from meanfield_pde.sweeps.fingerprint import fingerprint

PROBLEM_FILE = Path(__file__).parents[1] / "data" / "reference" / "narrow-l1.toml"
PROBLEM = mf.load_problem(PROBLEM_FILE)
TAUS = [0.01, 0.02, 0.04]
CHECKED = [0.02]  # the one in the middle


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SWEPT_FACTOR", "1")
    # The real one reads the whole package, and the script below uses it.
    monkeypatch.setattr("meanfield_pde.sweeps.folder.package_fingerprint", lambda: "old")


def logged(problem, value=lambda problem: problem.tau, **_):
    with Path("log").open("a") as log:
        print(problem.tau, file=log)
    given = value(problem)
    return xr.Dataset(given if isinstance(given, dict) else {"value": given})


def swept(problem=PROBLEM, taus=TAUS, **keywords):
    """Return the values, and the τ of each point that was computed."""
    Path("log").write_text("")
    study = mf.sweep(logged, problem, {"tau": taus}, folder="points", workers=1, **keywords)
    return study.value.values.tolist(), sorted(map(float, Path("log").read_text().split()))


def from_the_environment(problem):
    """Neither a digest nor the list of opened files sees this input."""
    if os.environ["SWEPT_FACTOR"] == f"2, then Ctrl-C at {problem.tau}":
        raise KeyboardInterrupt
    return problem.tau * int(os.environ["SWEPT_FACTOR"][0])


def test_only_one_check_and_what_is_missing_changed_or_damaged_is_computed():
    assert swept(taus=[0.01]) == ([0.01], [0.01])
    (first,) = Path("points").iterdir()
    assert swept() == (TAUS, TAUS)
    assert swept() == (TAUS, CHECKED)  # one check for the points of both sweeps
    first.write_bytes(b"PK damaged")
    assert swept() == (TAUS, [0.01, 0.04])
    assert swept(taus=[0.04, 0.02, 0.015, 0.01])[1] == [0.015, 0.02]
    assert swept(factor=2.0)[1] == TAUS
    assert swept(PROBLEM.replace({"regularizer.strength": 0.1000001}))[1] == TAUS


def test_the_packages_own_call_computes_no_kept_point(monkeypatch):
    plain, grid = PROBLEM.replace(regularizer=None), {"tau": TAUS}
    first = mf.sweep(mf.solve_overlap, plain, grid, folder="points", workers=1, times=[1])
    monkeypatch.setattr("meanfield_pde.sweeps.executors.evaluate", None)
    again = mf.sweep(mf.solve_overlap, plain, grid, folder="points", times=[1])
    xr.testing.assert_identical(again, first)


def test_a_kept_point_warns_again():
    def coarse(problem):
        if problem.tau == 0.01:
            warnings.warn("too coarse", mf.AccuracyWarning, stacklevel=1)
        return problem.tau

    for computed in TAUS, CHECKED:
        with pytest.warns(mf.AccuracyWarning, match="too coarse"):
            assert swept(value=coarse)[1] == computed


def test_a_new_version_of_the_package_reuses_nothing(monkeypatch):
    swept()
    monkeypatch.setattr("meanfield_pde.sweeps.folder.package_fingerprint", lambda: "new")
    assert swept()[1] == TAUS


def test_the_order_of_a_dict_counts_where_the_check_would_miss_it():
    def first_of(table):
        return lambda problem: next(iter(table.values())) * (problem.tau == 0.04)

    assert swept(value=first_of({"a": 1, "b": 2}))[0] == [0, 0, 1]
    assert swept(value=first_of({"b": 2, "a": 1}))[0] == [0, 0, 2]


def test_a_file_that_only_one_point_reads_counts_by_its_contents():
    def value(problem):
        return np.load("last.npy").item() if problem.tau == 0.04 else 0

    for content, computed in (1, TAUS), (1, CHECKED), (2, [0.02, 0.04]), (1, CHECKED):
        np.save("last.npy", content)
        assert swept(value=value) == ([0, 0, content], computed)


def test_a_file_that_is_read_once_counts_for_the_later_points():
    for last in 3, 4:
        Path("table.json").write_text(json.dumps([1, 2, last]))
        table = functools.cache(lambda: json.loads(Path("table.json").read_text()))
        assert swept(value=lambda p, table=table: table()[TAUS.index(p.tau)])[0] == [1, 2, last]


def test_a_file_that_the_call_writes_is_no_input():
    def counted(problem):
        Path("count").write_text(Path("count").read_text() + "+")
        return problem.tau

    Path("count").write_text("")
    assert [swept(value=counted)[1] for _ in range(2)] == [TAUS, CHECKED]


def test_the_upgrade_of_a_package_whose_metadata_was_read_costs_no_kept_point():
    def with_plugins(problem):
        list(importlib.metadata.Distribution.at(next(Path().glob("*.dist-info"))).entry_points)
        return problem.tau

    (old := Path("linter-1.dist-info")).mkdir()
    (old / "entry_points.txt").write_text("[console_scripts]\nlint = linter:main")
    swept(value=with_plugins)
    old.rename("linter-2.dist-info")
    assert swept(value=with_plugins) == (TAUS, CHECKED)


def test_an_unseen_change_is_found_by_the_check_and_costs_no_kept_point(monkeypatch):
    swept(value=from_the_environment)
    monkeypatch.setenv("SWEPT_FACTOR", "2, then Ctrl-C at 0.04")
    with pytest.raises(Interrupted):
        swept(value=from_the_environment)
    monkeypatch.setenv("SWEPT_FACTOR", "2")  # the new points must not vouch for the old last one
    assert swept(value=from_the_environment)[0] == [0.02, 0.04, 0.08]
    monkeypatch.setenv("SWEPT_FACTOR", "1")
    assert swept(value=from_the_environment) == (TAUS, CHECKED)


def test_a_call_that_times_itself_is_checked_by_its_other_variables(monkeypatch):
    def timed(problem):
        return {"value": from_the_environment(problem), "clock": time.perf_counter_ns()}

    swept(value=timed)
    with pytest.warns(mf.InputWarning, match="other values of clock"):
        assert swept(value=timed) == (TAUS, 2 * CHECKED)
    monkeypatch.setenv("SWEPT_FACTOR", "2")
    assert swept(value=timed)[0] == [0.02, 0.04, 0.08]


def test_a_call_that_is_all_chance_is_computed_afresh_and_told_of_the_seed():
    def drawn(_):
        return np.random.default_rng().random()

    first = swept(value=drawn)[0]
    with pytest.warns(mf.InputWarning, match="no kept point can be checked.*parameter seed"):
        assert not set(swept(value=drawn)[0]) & set(first)


def test_a_score_counts_by_its_values():
    lock = threading.Lock()

    def locked(v):
        with lock:
            return -(v**3)

    scores = (lambda v: -(v**3)), locked, (lambda v: -(v**5))
    assert [swept(PROBLEM.replace(score=f))[1] for f in scores] == [TAUS, CHECKED, TAUS]


def test_a_swept_schedule_that_differs_only_between_the_compared_times_is_not_reused():
    def rates(height):
        taus = [lambda t: 0.01 + height * (t == 7.0), 0.02, 0.04]
        call = lambda p: xr.Dataset({"at_7": p.tau(7.0)[0] if callable(p.tau) else 0})  # noqa: E731
        return mf.sweep(call, PROBLEM, {"tau": taus}, folder="points", workers=1).at_7[0]

    assert [rates(1), rates(2)] == [1.01, 2.01]


@pytest.mark.parametrize(
    ("home", "lab", "helper"),
    [
        ("project", "from helper import A\ndef f(p): return A * (p.tau == 0.04)", "A = {}"),
        (
            "project",
            "import helper\ndef f(p): return helper.g() * (p.tau == 0.04)",
            "def g(): return {}",
        ),
        ("project", "def f(p):\n import helper\n return helper.A * (p.tau == 0.04)", "A = {}"),
        ("site-packages", "def f(p): return g(p)\ndef g(p): return {} * (p.tau == 0.04)", ""),
        ("site-packages", "from helper import A\ndef f(p): return A", "A = {}"),
    ],
    ids=["constant", "function", "late import", "installed", "installed helper"],
)
def test_an_edited_module_gives_new_points(monkeypatch, tmp_path, home, lab, helper):
    (folder := tmp_path / home).mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # which misses edits within a second

    def as_in_a_new_process(number):
        (folder / "lab.py").write_text(lab.format(number))
        (folder / "helper.py").write_text(helper.format(number))
        importlib.invalidate_caches()
        try:
            values, computed = swept(value=importlib.import_module("lab").f)
        finally:
            for name in "lab", "helper":
                sys.modules.pop(name, None)
        return values[-1], computed == CHECKED

    assert [*map(as_in_a_new_process, (2, 2, 3))] == [(2, False), (2, True), (3, False)]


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
        "from scipy import stats\nf = stats.norm({}).cdf",
        "import types\nm = types.ModuleType('m')\nm.a = {}\ndef f(x): return m.a",
    ],
)
def test_any_edit_to_a_function_changes_its_fingerprint_and_its_place_does_not(source):
    def of(number, cell="<cell 1>"):
        names = {"np": np, "functools": functools, "__name__": "__main__"}
        exec(compile(len(cell) * "\n" + source.format(number), cell, "exec"), names)
        return fingerprint(names["f"])

    assert of(2) == of(2, "<another kernel's cell>") != of(3)


# No `__main__` guard. A point waits while its file `stall-τ` exists.
SCRIPT = """
import os, sys, time
import numpy as np, xarray as xr
import meanfield_pde as mf

def draw(problem, seed):
    with open("started", "a") as log:
        print(problem.tau, file=log)
    while os.path.exists(f"stall-{problem.tau}"):
        time.sleep(0.05)
    return xr.Dataset({"value": ("i", problem.tau * np.random.default_rng(seed).random(3))})

grid = {"tau": [0.01, 0.02, 0.03, 0.04, 0.05]}
problem = mf.load_problem(sys.argv[1])
try:
    mf.sweep(draw, problem, grid, folder="points", workers=2)
except mf.RunError as stop:
    mf.save(stop.partial, "partial.nc")
os.remove("stall-0.05")
mf.save(mf.sweep(draw, problem, grid, folder="points", workers=1), "resumed.nc")
os.rename("started", "started-before")
mf.save(mf.sweep(draw, problem, grid, workers=1), "unbroken.nc")
"""


def run_until_stalled(folder, finished, number):
    """Signal the script once that many points are kept, and the last one has begun."""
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
                if number == signal.SIGINT and "0.05" in log.read_text():  # after the check
                    (folder / "stall-0.04").unlink(missing_ok=True)
                time.sleep(0.02)
        finally:
            script.send_signal(number)
        _, errors = script.communicate(timeout=60)  # the pipe closes when the workers end too
    assert script.returncode == (0 if number == signal.SIGINT else -number), errors.decode()


@pytest.mark.long
@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_a_plain_script_that_is_killed_and_then_interrupted_resumes_where_it_was(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    for tau in 0.04, 0.05:
        (tmp_path / f"stall-{tau}").touch()
    run_until_stalled(tmp_path, 3, signal.SIGKILL)
    run_until_stalled(tmp_path, 4, signal.SIGINT)
    assert list(mf.load(tmp_path / "partial.nc").status) == 4 * ["ok"] + ["missing"]
    started = sorted(map(float, (tmp_path / "started-before").read_text().split()))
    assert started == [0.02, 0.03, 0.04, 0.05, 0.05]  # the first two are the checks
    xr.testing.assert_identical(mf.load(tmp_path / "resumed.nc"), mf.load(tmp_path / "unbroken.nc"))
