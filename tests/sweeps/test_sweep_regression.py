"""Sweeps of regression, whose estimates have a free scale and may diverge."""

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf

PLAIN = mf.Problem(
    tau=0.2,
    rule={"kind": "regression", "noise": 0.5},
    prior={"sparsity": [0.2]},
    regularizer={"kind": "l1", "strength": 0},
)
CALLS = [(mf.solve, {"tol": 0.1}), (mf.simulate, {"n": 40, "runs": 2}), (mf.solve_overlap, {})]


def exact_error(time, tau=0.2, noise=0.5, second_moment=0):
    """Return the solution of de/dt = −2τe + τ²(e + σ²), from an overlap of 0."""
    steady = tau * noise**2 / (2 - tau)
    return steady + (1 + second_moment - steady) * np.exp(-tau * (2 - tau) * time)


def test_each_point_has_the_exact_error_and_is_kept(tmp_path, monkeypatch):
    grid = {"rule.noise": [0, 2], "initial.second_moment": [0, 4]}
    keywords = {"folder": tmp_path / "points", "keep": ["Q"], "workers": 1, "tol": 0.01}
    study = mf.sweep(mf.solve, PLAIN, grid, times=[1], **keywords)
    exact = exact_error(1, 0.2, study["rule.noise"], study["initial.second_moment"])
    np.testing.assert_allclose(mf.recovery(study).mse.squeeze(), exact, atol=1e-3)

    monkeypatch.setattr("meanfield_pde.sweeps.executors.evaluate", None)
    xr.testing.assert_identical(mf.sweep(mf.solve, PLAIN, grid, times=[1], **keywords), study)
    last = {"rule.noise": 2, "initial.second_moment": 4}
    assert mf.load_problem(study.sel(last)) == PLAIN.replace(last)


def test_a_penalty_shrinks_the_estimate():
    grid = {"regularizer.strength": [0, 0.3]}
    study = mf.sweep(mf.solve, PLAIN, grid, workers=1, times=[1], tol=0.03)
    plain, shrunk = study.Q.squeeze().values
    assert shrunk < plain == pytest.approx(1 - np.exp(-0.2), abs=1e-3)


@pytest.mark.parametrize(("call", "keywords"), CALLS)
def test_a_point_that_diverges_says_so_and_the_others_go_on(call, keywords):
    with pytest.warns(RuntimeWarning, match="1 of 2 points failed.*tau = 3.*diverged"):
        study = mf.sweep(call, PLAIN, {"tau": [0.2, 3]}, workers=1, times=[1, 10], **keywords)
    assert study.status.values.tolist() == ["ok", "failed"]
    errors = mf.recovery(study[["Q", "second_moment"]]).mse
    assert errors.sel(tau=3).isnull().all()
    assert errors.sel(tau=0.2, time=10).mean() == pytest.approx(exact_error(10), abs=0.03)
