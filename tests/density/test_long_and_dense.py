"""Solves to very late times, and to very many."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation.reference.gaussian import exact_gaussian
from validation.reference.solution import true_error


def test_a_steady_state_is_held_and_is_the_gibbs_state(make_problem):
    problem = make_problem([1], [[0.7]], tau=0.03, regularizer={"kind": "l1", "strength": 0.3})
    result = mf.solve(problem, [1e3, 1e6, 1e15], tol=1e-4)
    states = mf.steady_states(problem, bins=result.edge)
    learned = states.isel(branch=states.Q.values.argmax())
    assert result.steps < 1000
    assert abs(result.Q_path[-400:] - learned.Q).max() < 1e-4
    gaps = abs(result.marginal[1:] - learned.marginal) @ result.weight * np.diff(result.edge)
    assert gaps.sum("x").max() < 1e-4


def test_a_schedule_that_changes_late_ends_the_steady_state(make_problem):
    tau = {"times": [0, 4000], "values": [0.1, 0.03], "interpolation": "step"}
    problem = make_problem([1], [[0.9]], tau=tau)
    exact = mf.solve_overlap(problem, [3999, 1e6]).Q
    assert abs(mf.solve(problem, [3999, 1e6]).Q - exact).max() < 1e-3 < 0.1 * np.ptp(exact.values)


@pytest.mark.long
@pytest.mark.parametrize(
    "tau",
    [
        {"times": [0, 1e12], "values": [0.1, 0.03], "interpolation": "step"},
        {"times": [0, 1e12, 1e12 + 50], "values": [0.1, 0.1, 0.03]},
        lambda t: np.where(t < 1e12, 0.1 - 0.05 * np.exp(-t / 50), 0.03),
    ],
    ids=["step", "ramp", "function"],
)
def test_a_steady_state_is_held_wherever_the_schedules_are_constant(make_problem, tau):
    problem, times = make_problem([1], [[0.9]], tau=tau), [1e11, 1e12 + 20, 1e15]
    result, exact = mf.solve(problem, times, bins=4), mf.solve_overlap(problem, times).Q
    assert abs(result.Q - exact).max() < 1e-3 < abs(np.diff(exact.values.ravel())).min()


@pytest.mark.parametrize(
    "tau", [{"times": [0, 1e15], "values": [0.1, 0.03]}, lambda t: 0.02 + 0.02 / (1 + t)]
)
def test_a_change_too_slow_to_follow_is_refused_at_once(make_problem, tau):
    problem = make_problem([1], [[0.9]], tau=tau)
    with pytest.raises(mf.RunError, match="make them constant from an earlier time"):
        mf.solve(problem, [1e15], max_work=1e6)


@pytest.mark.long
def test_a_faint_overlap_that_grows_slowly_is_not_held(make_problem):
    spike = {"kind": "gaussian", "variance": 1.5}
    problem = make_problem([spike], [[1e-30]], tau=0.5, score="x")
    assert mf.solve(problem, [1e7], tol=1e-2).Q.item() == pytest.approx(0.4**0.5, abs=1e-3)


def test_a_shape_that_relaxes_under_fixed_moments_is_not_taken_for_steady(make_problem):
    problem = make_problem([1], [[0]], tau=0.002).replace({"initial.shape": "uniform"})
    result = mf.solve(problem, [1e8])
    assert true_error(result, exact_gaussian(problem.to_dict(), [1e8], result.edge.values)) < 1e-3


@pytest.mark.long
def test_many_times_meet_the_exact_solution_within_their_error(keys_of):
    tau = {"times": [0, 30], "values": [0.04, 0.02], "interpolation": "step"}
    keys, times = keys_of("competition-l1", regularizer=None, tau=tau), np.linspace(0, 60, 321)
    result = mf.solve(mf.Problem(**keys), times, bins=12)
    error = true_error(result, exact_gaussian(keys, times, result.edge.values))
    assert (error <= result.error + 1e-9).all()
    assert result.error.max() <= 1e-3


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "prior"), [("pairs", {"sparsity": [0.5, 0.3]}), ("joint", {"kind": "uniform"})]
)
def test_many_times_give_what_a_few_of_them_do(make_problem, method, prior):
    k, penalty = len(prior.get("sparsity", [1])), {"kind": "l1", "strength": 0.2}
    problem = make_problem([1] * k, 0.5 * np.eye(k) + 0.15, 0.04, prior=prior, regularizer=penalty)
    times, keywords = np.linspace(0, 20, 302), {"bins": 10, "method": method, "tol": 1e-2}
    many, few = (mf.solve(problem, each, **keywords) for each in (times, times[[1, 77, 204, -1]]))
    gaps = abs(many.marginal - few.marginal) @ few.weight * np.diff(few.edge)
    assert (gaps.sum("x") <= many.error + few.error).all()
    assert (many.sizes["time"], many.state_time) == (302, 20)
