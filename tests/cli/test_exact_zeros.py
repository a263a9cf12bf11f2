"""The cumulative penalty at the shell."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import meanfield_pde as mf
from tests.cli.commands import run

CUMULATIVE = "--set regularizer.cumulative=true"


@pytest.fixture(autouse=True)
def _lasso_file(_scratch_folder):
    Path("p.toml").write_text(
        'tau = 0.5\nrule = { kind = "regression", noise = 0.5 }\nprior = { sparsity = [0.2] }\n'
        'regularizer = { kind = "l1", strength = 0.2 }\noutput = { times = [1, 2], bins = 20 }\n'
    )


def test_the_summary_and_the_table_have_the_share_of_zeros():
    text = run(f"simulate p.toml {CUMULATIVE} -n 100 --runs 2 -o sgd.nc").stdout
    share = np.mean(mf.load("sgd.nc").state_estimates.values == 0)
    assert "zero_share[1]" in text
    assert f" {share:.6g}\n" in text
    for value in "zero_mass --pooled", "zero_share":
        table = pd.read_csv(io.StringIO(run(f"table sgd.nc --at time=2 --value {value}").stdout))
        assert table.iloc[:, -1].mean() == pytest.approx(share)


def test_a_continued_result_runs_again():
    run(f"simulate p.toml {CUMULATIVE} -n 100 --runs 2 -o first.nc")
    run(f"simulate p.toml {CUMULATIVE} --start first.nc --times 3 -o second.nc")
    run("simulate second.nc -o again.nc")
    xr.testing.assert_identical(mf.load("again.nc"), mf.load("second.nc"))
    assert mf.load("again.nc").state_threshold == pytest.approx(0.3)


def test_a_sweep_takes_both_kinds_of_l1():
    over = "--over regularizer.cumulative=false,true"
    assert (
        "zero_share"
        in run(f"sweep p.toml --call simulate {over} -n 100 --workers 1 -o both.nc").stdout
    )
    table = pd.read_csv(io.StringIO(run("table both.nc --value zero_share --at time=2").stdout))
    plain, cumulative = table.groupby("regularizer.cumulative").zero_share.mean()
    assert plain == 0 < cumulative
