"""Results of regression are saved, run again, continued and joined."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy.special import ndtr

import meanfield_pde as mf
from meanfield_pde.cli import main
from meanfield_pde.storage.axes import output_edges

LASSO = mf.Problem(
    tau=0.2,
    rule={"kind": "regression", "noise": 0.5},
    prior={"sparsity": [0.2]},
    regularizer={"kind": "l1", "strength": 0.1},
)
SPREAD_OUT = {"overlap": 0.3, "second_moment": 2}


@pytest.mark.parametrize(
    ("call", "initial", "keywords"),
    [(mf.solve, None, {"tol": 0.03}), (mf.simulate, SPREAD_OUT, {"n": 40, "runs": 2})],
)
def test_joined_stages_are_saved_and_run_again(tmp_path, initial, call, keywords):
    problem = LASSO.replace(initial=initial)
    noisier = problem.replace({"rule.noise": 1})
    first = call(problem, [0, 0.5], bins=8, **keywords)
    whole = mf.join([first, call(noisier, [1], start=first, **keywords)])
    path = whole.second_moment_path.sel(path_time=whole.time)
    np.testing.assert_allclose(path, whole.second_moment, atol=1e-6)

    mf.save(whole, file := tmp_path / "whole.nc")
    again = tmp_path / "again.nc"
    outcome = CliRunner().invoke(main, [call.__name__, str(file), "-o", str(again)])
    assert outcome.exit_code == 0, outcome.output
    xr.testing.assert_equal(loaded := mf.load(again), whole)
    assert mf.load_problem(loaded) == noisier


def test_free_estimates_do_not_continue_on_the_sphere():
    free = LASSO.replace(initial={"overlap": 0.3})
    first = mf.simulate(free, [0.5], n=40, runs=2)
    with pytest.raises(mf.InputError, match='continue with "none"'):
        mf.simulate(free.replace(orthogonalization="lowdin"), [1], start=first)


@pytest.mark.parametrize(("tau", "noise", "start"), [(0.2, 0, 100), (0.2, 10, 0), (1.5, 3, 0)])
def test_the_default_bins_hold_the_start_and_the_steady_state(tau, noise, start):
    changes = {"tau": tau, "rule.noise": noise, "initial.second_moment": start}
    upper = output_edges(LASSO.replace(changes), None)[-1]
    assert upper >= 4.5 * start**0.5
    steady_spread = noise * (tau / (2 - tau)) ** 0.5  # about u, without a penalty
    assert not noise or ndtr((0.2**-0.5 - upper) / steady_spread) < 1e-5
