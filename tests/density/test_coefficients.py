"""The coefficients that a result gives, against the laws that they must obey."""

import numpy as np
import pytest
from scipy.integrate import cumulative_simpson

import meanfield_pde as mf
from meanfield_pde.equilibrium.stored import gibbs_form
from meanfield_pde.storage.coefficients import COEFFICIENT_PATHS
from meanfield_pde.storage.rerun import solved_again

L1 = {"kind": "l1", "strength": 0.2}


def bent(x):
    return np.sign(x) / (1 + abs(x) / 0.7)


@pytest.mark.parametrize("call", [mf.solve, mf.solve_overlap])
def test_the_overlaps_follow_a_and_b(make_problem, call):
    problem = make_problem([1, 0], [[0.6, 0.2], [-0.1, 0.5]], tau=0.04)
    result = call(problem, [20])
    A, B, Q = (result[name].to_numpy() for name in ("A_path", "B_path", "Q_path"))
    moved = cumulative_simpson(A @ Q + B, x=result.path_time.to_numpy(), axis=0, initial=0)
    assert abs(Q[-1] - Q[0]).max() > 0.1
    np.testing.assert_allclose(Q[0] + moved, Q, atol=3e-4)


@pytest.mark.parametrize("call", [mf.solve, mf.solve_overlap])
def test_regression_has_its_closed_form_across_a_jump(call):
    tau = {"times": [0, 1], "values": [0.5, 0.2], "interpolation": "step"}
    rule = {"kind": "regression", "noise": 0.5}
    result = call(mf.Problem(tau=tau, rule=rule, prior={"sparsity": [0.3]}), [3]).squeeze()
    rate = np.where(result.path_time < 1, 0.5, 0.2)
    error = 1 - 2 * result.Q_path + result.second_moment_path
    np.testing.assert_allclose(result.A_path, -rate, atol=1e-12)
    np.testing.assert_allclose(result.B_path, rate, atol=1e-12)
    np.testing.assert_allclose(result.D_path, rate**2 * (error + 0.25) / 2, atol=1e-9)


def test_a_steady_state_has_the_coefficients_of_a_late_time(make_problem):
    problem = make_problem([1], [[0.7]], tau=0.04, regularizer=L1)
    steady, late = mf.steady_states(problem).sel(branch=0), mf.solve(problem, [2000])
    for name in "ABD":
        np.testing.assert_allclose(steady[name], late[f"{name}_path"][-1], rtol=1e-3)


def test_a_users_phi_is_kept_in_a_file(make_problem, tmp_path):
    problem = make_problem([1], [[0.7]], tau=0.04)
    mine = problem.replace(regularizer={"function": bent, "kinks": [0], "strength": 0.2})
    mf.save(mf.steady_states(mine), tmp_path / "states.nc")
    branch = mf.load(tmp_path / "states.nc").sel(branch=0)
    a, b, t, potential, kinks = gibbs_form(branch)
    x = np.linspace(-6, 6, 24001)
    np.testing.assert_allclose(potential(x), 0.7 * np.log1p(abs(x) / 0.7), atol=1e-11)
    P = np.exp(a * x**2 / 2 + (branch.u.values @ b)[:, None] * x - t * potential(x))
    P *= branch.weight.values[:, None] / P.sum(1, keepdims=True)
    assert kinks == (0,)
    assert (P @ x**2).sum() == pytest.approx(1, abs=1e-5)
    assert P @ x @ branch.u.values == pytest.approx(branch.Q.item(), abs=1e-5)
    assert gibbs_form(branch.drop_vars("equation_phi")) is None
    assert gibbs_form(branch.drop_vars("A")) is None


def test_a_joined_run_is_solved_again_at_the_times_that_it_holds(make_problem):
    mine = {"function": bent, "kinks": [0], "strength": 0.2}
    problem = make_problem([1], [[0.7]], tau=0.04, regularizer=mine)
    first = mf.solve(problem, [2, 4])
    whole = mf.join([first, mf.solve(problem.replace(regularizer=L1), [6, 8], start=first)])
    part = whole.sel(time=[2, 6]).drop_vars(COEFFICIENT_PATHS)
    with pytest.warns(mf.InputWarning, match="solved again"):
        again = solved_again(part, mf.solve)
    np.testing.assert_allclose(again.marginal, part.marginal, atol=1e-3)
    with pytest.raises(mf.InputError, match="Python function bent"):
        solved_again(part.drop_vars("equation_phi"), mf.solve)
