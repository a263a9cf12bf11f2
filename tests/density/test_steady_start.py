"""A branch of `steady_states` as the start of `solve`, `simulate` and `ensemble`."""

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy.stats import kstest

import meanfield_pde as mf
from meanfield_pde.cli import main

L1 = {"kind": "l1", "strength": 0.3}


def apart(result, other):
    """The weighted L1 distance of the marginals, at its largest."""
    by_atom = abs(result.marginal - other.marginal).sum("x") * np.diff(result.edge)[0]
    return (by_atom * result.weight).sum("atom").max()


@pytest.fixture(scope="module")
def lone(make_problem):
    return make_problem([1], [[0.7]], tau=0.04, regularizer=L1, output={"bins": 80})


@pytest.fixture(scope="module")
def states(lone):
    return mf.steady_states(lone)


@pytest.mark.parametrize(
    ("changes", "method"),
    [
        ({}, "marginals"),
        ({"prior": {"kind": "gaussian", "sparsity": [0.3]}}, "joint"),
        ({"regularizer": {"kind": "nonnegative", "strength": 0.3}}, "joint"),
        ({"regularizer": None}, "joint"),
    ],
)
def test_an_unchanged_problem_stays_put(lone, changes, method):
    problem = lone.replace(changes)
    branch = mf.steady_states(problem).sel(branch=0)
    result = mf.solve(problem, [0, 8], start=branch, method=method, tol=1e-3)
    assert apart(result, branch) <= 1e-3
    assert abs(result.Q_path - branch.Q).max() <= 1e-3


def test_a_small_change_relaxes_at_the_growth_rate(lone, states):
    changed = lone.replace(tau=0.042)
    end = mf.steady_states(changed).sel(branch=0)
    times = np.array([2, 3]) / -end.growth_rate.item()
    result = mf.solve(changed, times, start=states.sel(branch=0), tol=1e-5)
    left = (result.Q - end.Q).values.ravel()
    assert np.log(left[1] / left[0]) == pytest.approx(-1, rel=0.05)


def test_two_estimates_go_on_from_the_stored_state(make_problem, tmp_path):
    problem = make_problem([1, 1], 0.8 * np.eye(2), tau=0.04, regularizer=L1)
    mf.save(mf.steady_states(problem, tol=1e-2), tmp_path / "states.nc")
    states = mf.load(tmp_path / "states.nc")
    result = mf.solve(problem, [0, 5], start=states, tol=1e-2)
    assert apart(result, states.sel(branch=0)) <= 1e-2
    law = mf.conditional(result, result.u)
    assert apart(result, law) <= 2e-2
    with pytest.raises(mf.InputError, match="settling_time"):
        mf.simulate(problem, [1], start=states)


@pytest.mark.long
def test_such_a_run_is_continued_joined_swept_and_run_again(lone, states, tmp_path):
    weaker, branch = lone.replace({"regularizer.strength": 0.1}), states.sel(branch=1)
    first = mf.solve(weaker, [0, 2], start=branch)
    whole = mf.join([first, mf.solve(weaker, [4], start=first)])
    assert (whole.Q < -0.9).all()
    assert apart(whole.sel(time=4), mf.solve(weaker, [4], start=branch)) <= 2e-3
    assert apart(whole, mf.conditional(whole, whole.u)) <= 2e-3

    old, new = str(tmp_path / "whole.nc"), str(tmp_path / "again.nc")
    mf.save(whole, old)
    assert CliRunner().invoke(main, ["solve", old, "-o", new]).exit_code == 0
    xr.testing.assert_allclose(mf.load(new).marginal, whole.marginal)

    swept = mf.sweep(mf.solve, weaker, {"tau": [0.04]}, times=[0, 2], start=branch, workers=1)
    np.testing.assert_allclose(swept.marginal[0], first.marginal)
    assert apart(first, mf.conditional(swept, first.u)) <= 2e-3


@pytest.mark.parametrize("call", [mf.simulate, mf.ensemble])
def test_sgd_from_the_branch_follows_the_theory(lone, states, call):
    changed, branch = lone.replace(tau=0.02), states.sel(branch=0)
    runs = call(changed, [0, 4], start=branch, n=1500, runs=8)
    assert mf.compare(mf.solve(changed, [0, 4], start=branch), runs).agrees.all()
    wider = mf.steady_states(lone.replace({"regularizer.strength": 0.1})).sel(branch=0)
    assert not mf.compare(mf.solve(changed, [0, 4], start=wider), runs).agrees.any()


def test_a_branch_must_be_chosen_and_fit(lone, states):
    with pytest.raises(mf.InputError, match=r"sel\(branch=0\)"):
        mf.solve(lone, [1], start=states)
    with pytest.raises(mf.InputError, match="another prior"):
        mf.solve(lone.replace(prior={"sparsity": [0.1]}), [1], start=states.sel(branch=0))
    old = states.drop_vars(["A", "B", "D", "equation_steps"]).sel(branch=[0])
    with pytest.warns(mf.InputWarning, match="solved again"):
        assert apart(mf.solve(lone, [0], start=old), old) <= 1e-3


def test_coordinates_are_drawn_from_the_gibbs_density_of_their_own_row():
    mcp = {"kind": "mcp", "strength": 0.6, "scale": 0.4}
    prior = {"kind": "laplace", "sparsity": [0.5]}
    problem = mf.Problem(tau=0.2, rule={"kind": "regression", "noise": 1}, prior=prior)
    branch = mf.steady_states(problem := problem.replace(regularizer=mcp)).sel(branch=0)
    runs = mf.simulate(problem, [0], start=branch, n=600, runs=8)
    A, B, D = (branch[name].item() for name in "ABD")
    x, u = np.linspace(-12, 12, 4801), runs.state_components.to_numpy()
    Phi = np.minimum(abs(x), 0.4) - np.minimum(abs(x), 0.4) ** 2 / 0.8

    def p_value(strength):
        exponent = (A * x**2 / 2 + B * u * x - 0.2 * strength * Phi) / D
        P = np.exp(exponent - exponent.max(1, keepdims=True))
        below = (P.cumsum(1) - P / 2) / P.sum(1, keepdims=True)
        rows = zip(runs.state_estimates[:, 0].values.T, below, strict=True)
        return kstest(np.ravel([np.interp(drawn, x, cdf) for drawn, cdf in rows]), "uniform").pvalue

    assert p_value(0.6) > 0.01
    assert p_value(0) < 1e-3
