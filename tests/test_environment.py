"""The calls work whatever the program around them has done to its streams and to NumPy."""

import io
import os
import pickle
import subprocess
import sys
import threading
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde._support import progress
from meanfield_pde._support.callers import public


class Terminal(io.StringIO):
    def isatty(self):
        return True


class BrokenTerminal(Terminal):
    def write(self, *_):
        raise BrokenPipeError

    flush = write


def closed():
    (stream := io.TextIOWrapper(io.BytesIO())).close()
    return stream


FAILING_STREAMS = pytest.mark.parametrize("make_stream", [lambda: None, closed, BrokenTerminal])


def works_with_a_bar(monkeypatch, stream):
    """Whether work that outlasts the bar's delay comes to an end."""
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_LONG_SECONDS", 0.001)
    finished = threading.Event()

    def work():
        with progress.progress_bar("work", 2, True) as bar:
            finished.wait(0.15)  # tqdm draws ten times a second
            bar.update(1)
        finished.set()

    threading.Thread(target=work, daemon=True).start()
    return finished.wait(60)


def test_a_terminal_shows_the_bar_and_a_file_does_not(monkeypatch):
    for stream in Terminal(), io.StringIO():
        assert works_with_a_bar(monkeypatch, stream)
        assert ("work:" in stream.getvalue()) == stream.isatty()


@FAILING_STREAMS
def test_the_bar_does_not_hang_on_a_stream_that_fails(monkeypatch, make_stream):
    assert works_with_a_bar(monkeypatch, make_stream())


@FAILING_STREAMS
def test_a_call_can_write_to_streams_that_fail_and_puts_them_back(monkeypatch, make_stream):
    monkeypatch.setattr(sys, "stdout", out := make_stream())
    monkeypatch.setattr(sys, "stderr", err := make_stream())

    @public
    def call():
        public(print)("nested", flush=True)
        sys.stdout.flush()  # as loky does
        return sys.stderr.write("a warning")

    assert call() == len("a warning")
    assert sys.stdout is out
    assert sys.stderr is err


def test_every_call_is_behind_the_boundary_and_pickles_by_name():
    calls = [getattr(mf, name) for name in mf.__all__ if name.islower()]
    calls += [getattr(mf.plot, name) for name in mf.plot.__all__]
    for call in *calls, mf.Problem.__init__, mf.Problem.replace:
        assert call.__code__ is public(print).__code__, call
        assert pickle.loads(pickle.dumps(call)) is call


def test_seterr_changes_no_result_and_is_left_as_it_was(make_problem):
    def results():
        problem = make_problem([1], [[0.6]], 0.04, regularizer={"kind": "l1", "strength": 0.1})
        return mf.steady_states(problem), mf.recovery(mf.solve(problem, [5], tol=1e-2))

    with np.errstate(all="raise"):
        strict = results()
        with pytest.raises(mf.InputError):
            mf.solve(None)
        assert set(np.geterr().values()) == {"raise"}
    for result, usual in zip(strict, results(), strict=True):
        xr.testing.assert_identical(result, usual)


@pytest.mark.parametrize(("mode", "count"), [("raise", 1), ("ignore", 0)])
def test_an_overflow_warns_unless_the_user_has_silenced_it(mode, count):
    with np.errstate(all=mode), warnings.catch_warnings(record=True, action="always") as caught:
        assert public(np.exp)([1e3, -1e3]).tolist() == [np.inf, 0]
    assert len(caught) == count


WITHOUT_STREAMS = """
import os, sys
taken = [open(os.devnull) for _ in range(3)]  # the streams' numbers, which no worker inherits
taken[0].close(), taken[1].close()
import meanfield_pde as mf, numpy as np, xarray as xr
from meanfield_pde.cli import main

assert sys.stdout is sys.stderr is None and ".whl" in mf.__file__
main(["init", "p.toml"], standalone_mode=False)
call = lambda problem: xr.Dataset({"pid": os.getpid(), "rate": problem.tau})
swept = mf.sweep(call, mf.load_problem("p.toml"), {"tau": [0.01, 0.02]}, workers=2)
assert os.getpid() not in swept.pid
np.save("rates.npy", swept.rate)
"""


@pytest.mark.long
@pytest.mark.skipif(os.name != "posix", reason="needs a shell to close the streams")
def test_a_command_and_workers_run_from_a_wheel_without_any_stream(tmp_path):
    package = Path(mf.__file__).parent
    with zipfile.PyZipFile(tmp_path / "package.whl", "w") as wheel:
        wheel.writepy(package)  # as bytecode, or each process would compile every module
        for file in package.rglob("*.toml"):
            wheel.write(file, file.relative_to(package.parent))
    subprocess.run(
        ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", sys.executable, "-c", WITHOUT_STREAMS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "package.whl")},
        check=True,
        timeout=300,
    )
    assert np.load(tmp_path / "rates.npy").tolist() == [0.01, 0.02]
