"""What the sweep command prints."""

import re
from pathlib import Path

import numpy as np
import pytest

import meanfield_pde as mf
from tests.cli.commands import PLAIN, run


@pytest.fixture
def sweep():
    """The printed rows by their headings, the lines below them, and the result."""
    Path("p.toml").write_text(PLAIN)

    def printed(options):
        told = run(f"sweep p.toml -o a.nc --workers 1 {options}")
        header, *lines = (re.split(r"  +", line.strip()) for line in told.stdout.splitlines()[1:])
        rows = [dict(zip(header, cells, strict=True)) for cells in lines if len(cells) > 1]
        return rows, "\n".join(cells[0] for cells in lines if len(cells) == 1), mf.load("a.nc")

    return printed


@pytest.mark.parametrize(
    ("options", "heading", "expected"),
    [
        ("--tol 1e-2 --recovery", "mse[1]", lambda r: r.mse.sel(time=2)),
        ("--call simulate -n 50 --runs 2", "Q[1,1]", lambda r: r.Q.sel(time=2).mean("run")),
        ("--call overlap", "Q[1,1]", lambda r: r.Q.sel(time=2)),
        ("--call steady --keep Q", "Q[1,1]", lambda r: r.Q.max("branch")),
        ("--call learnability", "stable_overlap[1]", lambda r: r.stable_overlap),
        ("--call competition", "arrival_time[1]", lambda r: r.arrival_time),
        ("--call staircase", "critical_tau[1]", lambda r: r.critical_tau),
        ("--tol 1e-2 --keep cells,marginal", "cells", lambda r: r.cells),
    ],
)
def test_each_call_prints_its_main_numbers(sweep, options, heading, expected):
    rows, notes, result = sweep(f"--over tau=0.02,0.04 {options}")
    assert [(row["tau"], row["status"]) for row in rows] == [("0.02", "ok"), ("0.04", "ok")]
    printed = [float(row[heading]) for row in rows]
    np.testing.assert_allclose(printed, expected(result).squeeze(), rtol=1e-5)
    assert notes.endswith("Points: 2 ok")


def test_steady_states_show_the_stable_one_nearest_to_the_source(sweep):
    rows, _, _ = sweep("--call steady --over tau=0.01,0.2")
    assert [(row["stable states"], row["Q[1,1]"]) for row in rows] == [
        ("3", "0.998707"),
        ("1", "0"),
    ]


def test_each_point_shows_its_own_last_time(sweep):
    rows, _, _ = sweep("--call overlap --over output.times=[1],[1,2],[3,4,5]")
    assert [row["time"] for row in rows] == ["1", "2", "5"]


def test_a_measure_that_is_undefined_everywhere_is_a_dash(sweep):
    dense = "--set prior.sparsity=[1] --recovery --keep auc --tol 1e-2"
    rows, _, _ = sweep(f"{dense} --over score=-x^3")
    assert rows == [{"score": "-x^3", "time": "2", "auc[1]": "-", "status": "ok"}]


def test_a_large_grid_is_cut_and_still_shows_its_failure(sweep):
    two = "--set sources=[{beta=1},{beta=0}] --set initial.overlap=[[0.6,0]]"
    second = "0.1,0.11,0.12,0.13,0.14,0.15,0.16,0.17,0.18,0.19,0.5,0.2"
    grid = f"--over prior.sparsity.0=0.1,0.6 --over prior.sparsity.1={second}"
    rows, notes, _ = sweep(f"--call learnability {two} --set prior.sparsity=[0.1,0.1] {grid}")
    assert len(rows) == 20
    assert [row["critical_tau[1]"] for row in rows if row["status"] == "failed"] == ["-"]
    assert "20 of 24 points" in notes
    assert "Failed at prior.sparsity.0 = 0.6, prior.sparsity.1 = 0.5: InputError" in notes
    assert notes.endswith("Points: 23 ok, 1 failed")
