"""The names of outputs, and a disk that fills."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.cli.outputs import check_output

STORED = Path(__file__).parents[1] / "data" / "format-1"
SOLVED = shlex.quote(str(STORED / "solve.nc"))
SIMULATED = shlex.quote(str(STORED / "simulate.nc"))
OVERLAPS = shlex.quote(str(STORED / "solve_overlap.nc"))


def files():
    return {str(file): file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def fill_disk_at(monkeypatch, file_number):
    """The disk refuses that one file, counted from 1."""
    seen = set()

    def sync(descriptor):
        seen.add(os.fstat(descriptor).st_ino)
        if len(seen) == file_number:
            seen.update(range(-file_number, 0))
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    # A kernel that is compiled meanwhile must not be the one.
    monkeypatch.setattr("meanfield_pde._support.kernel_cache._Entries.save", lambda *_: None)


@pytest.mark.parametrize("name", ["a.nc4", "a.H5", "a.cdf", "a", "csv", "run-0.1", "a.csv.nc"])
def test_names_that_promise_no_other_format_are_taken(name):
    check_output(Path(name))


def test_save_keeps_the_result_and_warns_of_a_misleading_name():
    with pytest.warns(mf.InputWarning, match=r"as netCDF, not as \.csv"):
        mf.save(mf.load(STORED / "solve.nc"), "pde.csv")
    assert mf.load("pde.csv").attrs["kind"] == "solve"


def test_init_refuses_the_name_of_another_format():
    assert CliRunner().invoke(main, "init problem.json").exit_code == 2
    assert not files()


@pytest.mark.parametrize(
    ("line", "file_number"),
    [
        (f"compare {SOLVED} {SIMULATED} -o out.nc", 1),
        (f"plot {SOLVED} -o out.gif", 1),
        (f"table {SOLVED} --value Q -o out.csv", 1),
        (f"plot {SOLVED} {SIMULATED} -o .", 2),
    ],
    ids=["result", "animation", "table", "second picture"],
)
def test_a_full_disk_exits_with_2_and_changes_no_file(monkeypatch, line, file_number):
    for name in "out.nc", "out.gif", "out.csv", "joint.png", "marginals.png", "overlaps.png":
        Path(name).write_text("precious")
    before = files()
    fill_disk_at(monkeypatch, file_number)
    result = CliRunner().invoke(main, line)
    assert (result.exit_code, files()) == (2, before)
    assert "cannot be written (No space" in result.stderr


def test_a_sweep_whose_folder_fills_exits_with_2_and_keeps_its_points(monkeypatch):
    fill_disk_at(monkeypatch, 1)
    line = f"sweep {OVERLAPS} --over tau=0.01,0.02 --workers 1 --folder points -o out.nc"
    assert CliRunner().invoke(main, line).exit_code == 2
    assert list(mf.load("out.partial.nc").status) == ["ok", "missing"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses ulimit and /dev/full")
@pytest.mark.parametrize(
    ("shell", "left"), [('ulimit -f 0; "$@"', []), ('"$@" >/dev/full', ["p.toml"])]
)
def test_init_without_room_exits_with_2_and_leaves_no_stump(shell, left):
    command = ["sh", "-c", shell, "sh", sys.executable, "-Bm", "meanfield_pde", "init", "p.toml"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, list(files())) == (2, left), run.stderr
