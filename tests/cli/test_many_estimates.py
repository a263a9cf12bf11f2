"""The commands, with the closures and with many estimates."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import meanfield_pde as mf
from meanfield_pde.cli import main

ONE = Path(__file__).parents[2] / "examples" / "one-sparse-component.toml"
TEN = ONE.with_name("ten-l1.toml")


def run(line, *files, status=0):
    outcome = CliRunner().invoke(main, [*shlex.split(line), *map(str, files)])
    assert outcome.exit_code == status, outcome.output
    return outcome.output


def cells(text):
    return [re.split(r"  +(?!\()", line.strip()) for line in text.splitlines()]


def test_a_stored_tol_goes_with_the_stored_method():
    def solved(options, file):
        run(f"solve --times 0 {options}", file)
        settings = json.loads(mf.load(options.split()[-1]).attrs["settings"])
        return settings["method"], settings["tol"]

    assert solved("--method pairs -o a.nc", ONE) == ("pairs", 1e-2)
    assert solved("--tol 0.02 -o b.nc", "a.nc") == ("pairs", 0.02)
    assert solved("--method pairs -o c.nc", "b.nc") == ("pairs", 0.02)
    assert solved("--method joint -o d.nc", "b.nc") == ("joint", 1e-3)
    assert "marginals" in run("solve --method pair -o e.nc", ONE, status=2)


def test_a_sweep_takes_the_method_and_keeps_it():
    run("sweep --over tau=0.01 --times 0 --method marginals --recovery --workers 1 -o a.nc", ONE)
    run("sweep a.nc --workers 1 -o b.nc")
    assert mf.load("b.nc").attrs["method"] == "marginals"
    assert "auc" in mf.load("b.nc")


def test_a_summary_has_a_row_for_each_of_ten_estimates():
    text = run("overlap --set regularizer=none -o a.nc", TEN)
    Q, lines = mf.load("a.nc").Q.values, cells(text)
    assert max(map(len, text.splitlines())) <= 100
    assert lines[1] == ["time", "least overlap"]
    assert float(lines[2][1]) == pytest.approx(np.diag(Q[0]).min(), abs=1e-6)
    assert [row[-1].split() for row in lines[-10:]] == [
        [f"{Q[-1, i, i]:.6f}", f"({i + 1})"] for i in range(10)
    ]


def test_a_sweep_of_ten_estimates_has_the_range_over_them():
    line = "sweep --call overlap --set regularizer=none --over tau=0.02 --recovery -o a.nc"
    row = dict(zip(*cells(run(line, TEN))[1:3], strict=True))
    last = mf.load("a.nc").isel(tau=0, time=-1)
    expected = [np.diag(last.Q).min(), last.mse.min(), last.mse.max()]
    printed = [float(row[name]) for name in ("least overlap", "min mse", "max mse")]
    np.testing.assert_allclose(printed, expected, rtol=1e-5)


def test_compare_table_and_plot_take_a_stored_closure(four):
    mf.save(four.pairs, "pde.nc")
    mf.save(four.sgd, "sgd.nc")
    assert "that of the marginal" in run("compare pde.nc sgd.nc")
    text = run("table pde.nc --value pair_density --pooled --at pair=x2_x4 --at time=6")
    table = pd.read_csv(io.StringIO(text)).pivot(index="pair_x1", columns="pair_x2")
    expected = four.pairs.pair_density.sel(pair="x2_x4", time=6).dot(four.pairs.weight)
    np.testing.assert_allclose(table.pair_density, expected, atol=1e-15)
    assert "only at its last time" in run("plot sgd.nc --kind joint --times 0", status=2)
    run("plot pde.nc sgd.nc --times 6 --estimates [2,4],[1,3] -o chosen")
    assert [file.name for file in Path("chosen").iterdir()] == ["joint.png"]
