"""Files of format version 3, which every later release must open. Never write them again."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.storage.layout import stored_settings

FOLDER = Path(__file__).parents[1] / "data" / "format-3"
TAU, NOISE = 0.2, 0.5


@pytest.fixture(scope="module")
def stored(packed_result):
    return partial(packed_result, FOLDER)


@pytest.mark.parametrize("kind", ["solve", "solve_overlap", "simulate"])
def test_it_opens_with_its_rule_and_its_start_at_zero(stored, kind):
    result = stored(kind)
    keys = mf.load_problem(result).to_dict()
    assert (result.kind, result.format_version) == (kind, 3)
    assert keys["rule"] == {"kind": "regression", "noise": NOISE}
    assert (keys["tau"], keys["orthogonalization"]) == (TAU, "none")
    ends = result.second_moment_path.isel(path_time=[0, -1])
    np.testing.assert_allclose(ends, result.second_moment, atol=1e-6)
    np.testing.assert_allclose(mf.recovery(result[["Q", "second_moment"]]).mse.sel(time=0), 1)


def test_the_overlap_ode_has_the_exact_error_and_runs_again(stored):
    old = stored("solve_overlap")
    rate = TAU * (2 - TAU)  # de/dt = −2τe + τ²(e + σ²), from e = 1
    steady = (TAU * NOISE) ** 2 / rate
    exact = steady + (1 - steady) * np.exp(-rate * old.time)
    for result in old, mf.solve_overlap(mf.load_problem(old), **stored_settings(old)):
        np.testing.assert_allclose(mf.recovery(result).mse.squeeze(), exact, atol=1e-6)


def test_a_solve_goes_on_like_an_unbroken_one(stored):
    old = stored("solve")
    problem = mf.load_problem(old)
    whole = mf.join([old, mf.solve(problem, [3], start=old, tol=0.03)])
    unbroken = mf.solve(problem, [0, 2, 3], bins=old.edge, tol=0.03)
    for name in "Q", "second_moment":
        xr.testing.assert_allclose(whole[name], unbroken[name], atol=1e-3)


def test_runs_go_on_from_their_estimates(stored):
    old = stored("simulate")
    new = mf.simulate(mf.load_problem(old), [2, 2.025], start=old)
    assert mf.join([old, new]).time.values.tolist() == [0, 2, 2.025]
    xr.testing.assert_allclose(new.second_moment.sel(time=2), old.second_moment.sel(time=2))
    moved = (new.state_estimates - old.state_estimates).std()
    assert 0 < moved < 0.2 * old.state_estimates.std()
