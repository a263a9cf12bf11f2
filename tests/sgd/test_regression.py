"""Regression's runs: against the exact ODE, continued, and diverging. Each chain has a twin too."""

import re

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.sgd.reduced import ReducedChain
from meanfield_pde.sgd.update import Update

METHODS = ["full", "reduced"]
MOMENTS = ["Q", "second_moment"]
START = {"overlap": [[-0.5]], "second_moment": [[2]]}


def exact_error(t, first, tau, noise):
    """The solution of de/dt = −2τe + τ²(e + σ²)."""
    steady = tau * noise**2 / (2 - tau)
    return steady + (first - steady) * np.exp(-tau * (2 - tau) * t)


def errors_off(runs, expected):
    """The largest gap of the mean over runs, in standard errors."""
    return np.max(abs(runs.mean(0) - expected) / runs.std(0, ddof=1) * len(runs) ** 0.5)


@pytest.mark.parametrize(("method", "n"), [("full", 500), ("reduced", 5000)])
@pytest.mark.parametrize(("initial", "first_Q", "first_error"), [(None, 0, 1), (START, -0.5, 4)])
def test_it_follows_the_exact_ode(make_lasso, method, n, initial, first_Q, first_error):
    problem, t = make_lasso(regularizer=None, initial=initial), np.array([1, 3, 10])
    runs = mf.simulate(problem, [0, *t], n=n, runs=32, method=method)
    Q, S = (runs[name].values[..., 0, 0] for name in MOMENTS)
    error = 1 - 2 * Q + S
    np.testing.assert_allclose(error[:, 0], first_error, rtol=1e-12)
    assert errors_off(Q[:, 1:], 1 + (first_Q - 1) * np.exp(-0.5 * t)) < 3.5
    assert errors_off(error[:, 1:], exact_error(t, first_error, 0.5, noise=0.5)) < 3.5
    assert errors_off(error[:, 1:], exact_error(t, first_error, 0.5, noise=0.55)) > 8


@pytest.mark.parametrize("initial", [None, START])
def test_the_reduced_chain_equals_a_numpy_twin(make_lasso, initial):
    """The twin steps an explicit row: along U, along the rest of X, and along the rest of y."""
    n, problem = 30, make_lasso(regularizer=None, initial=initial, sources=[{"beta": 1}])
    Q, S = problem.initial.overlap, problem.initial.second_moment
    run = ReducedChain(Update(problem, n, schedules_of(problem)), Q, S, 0, 0, 0)
    path = [np.array([Q.item(), (S - Q**2).item() ** 0.5, 0])]
    for c, z, chi_square, noise in run.draws(0)[: 3 * n]:
        x, y = (
            np.array([path[-1][0], np.hypot(*path[-1][1:]), 0]),
            np.array([c, z, chi_square**0.5]),
        )
        path.append(x + 0.5 / n * (c + 0.5 * noise - x @ y) * y)
    result = mf.simulate(problem, [3], n=n, runs=1, method="reduced").squeeze()
    x = np.array(path)[np.rint(result.path_time.values * n).astype(int)]
    np.testing.assert_allclose(result.Q_path, x[:, 0], rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.second_moment_path, (x**2).sum(1), rtol=0, atol=1e-12)


def test_the_start_at_zero_is_in_the_bin_that_begins_there(make_lasso):
    start = mf.simulate(make_lasso(), [0], n=50, runs=2, bins=[-1, 0, 1]).squeeze()
    np.testing.assert_array_equal(start.marginal, [[0, 1]] * start.sizes["atom"])
    assert not start.second_moment.any()


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_a_run_through_other_times_and_a_stop(make_lasso, method):
    problem, keywords = make_lasso(regularizer=None), {"n": 60, "method": method, "seed": 5}
    whole = mf.simulate(problem, [4], runs=3, workers=2, **keywords)[MOMENTS]
    staged = mf.simulate(problem, [0.5, 1, 4], runs=2, workers=1, **keywords)[MOMENTS]
    xr.testing.assert_equal(staged.sel(time=[4]), whole.isel(run=[0, 1]))
    later = mf.simulate(
        problem, [4], start=mf.simulate(problem, [1], runs=3, **keywords), **keywords
    )
    xr.testing.assert_allclose(later[MOMENTS], whole, rtol=1e-10)
    assert len(np.unique(whole.second_moment)) == 3


@pytest.mark.parametrize("method", METHODS)
def test_free_runs_do_not_go_on_under_an_orthogonalization(make_lasso, method):
    free = make_lasso(regularizer=None, initial={"overlap": [[0.3]]})
    sphere, keywords = free.replace(orthogonalization="lowdin"), {"n": 40, "method": method}
    freed = mf.simulate(free, [1, 2], start=mf.simulate(sphere, [1], **keywords), **keywords)
    np.testing.assert_allclose(freed.second_moment[:, 0], 1)
    with pytest.raises(mf.InputError, match=r"orthogonalization = 'lowdin'.*\"none\""):
        mf.simulate(sphere, [3], start=freed, **keywords)


@pytest.mark.parametrize("method", METHODS)
def test_a_run_that_diverges_says_when_and_keeps_its_times(make_lasso, method):
    """Left to go on, it would overflow within one call of the kernel."""
    problem, keywords = make_lasso(regularizer=None, tau=3), {"n": 40, "runs": 1, "method": method}
    with pytest.raises(mf.RunError, match="Run 0 diverged") as failure:
        mf.simulate(problem, [1, 2, 1000], **keywords)
    so_far = failure.value.partial
    assert so_far.time.values.tolist()[:2] == [1, 2]
    time = float(re.search(r"t = ([\d.]*\d)", str(failure.value))[1])
    before = mf.simulate(problem, [time - 1 / 40], start=so_far, **keywords)
    assert 1e7 < before.second_moment.item() <= 1e8
    with pytest.raises(mf.RunError, match="diverged"):
        mf.simulate(problem, [time], **keywords)


def test_a_nan_is_not_called_a_divergence(make_lasso):
    phi = {"function": lambda x: np.where(x < 60, -x, np.nan), "kinks": [], "strength": 3}
    with pytest.raises(mf.RunError, match="met a NaN"):
        mf.simulate(make_lasso(regularizer=phi), [100], n=40, runs=1)


def test_samples_without_labels_are_refused(make_lasso):
    with pytest.raises(mf.InputError, match=r"rule\.kind = 'regression' needs a label"):
        mf.simulate(make_lasso(), [1], data=np.ones((50, 20)))
