"""A τ that starts at 0, pauses there or ends there, in every call."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation.reference.gaussian import exact_gaussian
from validation.reference.solution import Marginals, true_error
from validation.rules import WarmCosine

L1 = {"kind": "l1", "strength": 0.3}
RISE_AND_FALL = {"times": [0, 2, 5, 12], "values": [0, 0, 0.05, 0]}
PAIR = [1, 1], [[0.6, 0.3], [0.5, -0.4]]


def steps(times, values):
    return {"times": times, "values": values, "interpolation": "step"}


@pytest.mark.parametrize("tau", [RISE_AND_FALL, WarmCosine(0.05, 3, 12)])
def test_without_a_penalty_the_density_is_the_exact_gaussian(keys_of, tau):
    keys, times = keys_of("narrow-l1", regularizer=None, tau=tau), np.array([1.0, 12, 20])
    result = mf.solve(mf.Problem(**keys), times)
    exact = exact_gaussian(keys, times, result.edge.values)
    assert (true_error(result, exact) <= result.error.values).all()
    assert result.error.max() <= 1e-3
    np.testing.assert_allclose(mf.solve_overlap(mf.Problem(**keys), times).Q, exact.Q, atol=1e-8)


@pytest.mark.parametrize(
    ("start", "method", "keys"),
    [
        (PAIR, "joint", {}),
        (PAIR, "pairs", {}),
        (([1], [[0.6]]), "joint", {"prior": {"kind": "gaussian", "sparsity": [0.2]}}),
    ],
)
def test_time_stands_still_while_the_rate_is_0(make_problem, start, method, keys):
    paused = steps([0, 3, 5, 9, 11], [0, 0.05, 0, 0.05, 0])
    ours, plain = (
        mf.solve(make_problem(*start, tau, regularizer=L1, **keys), times, method=method, bins=40)
        for tau, times in [(paused, [7, 1e6]), (0.05, [2, 4])]
    )
    gaps = Marginals.of(ours).gaps(Marginals.of(plain), ours.weight.values).max(axis=1)
    assert (gaps <= ours.error.values + plain.error.values).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("start", "tau"),
    [(([1], [[0.6]]), WarmCosine(0.05, 3, 12)), (PAIR, steps([0, 6], [[0.05, 0], [0, 0.05]]))],
    ids=["together", "in turn"],
)
def test_under_a_penalty_the_theory_meets_sgd(make_problem, start, tau):
    problem = make_problem(*start, tau, regularizer=L1)
    runs = mf.simulate(problem, [12], n=2000, runs=12).Q
    bound = 4.5 * runs.std("run", ddof=1) / 12**0.5
    halfway = mf.solve(problem, [6])
    assert (abs(mf.solve(problem, [12], start=halfway).Q - runs.mean("run")) < bound).all()
    assert (abs(halfway.Q.values - runs.mean("run")) > bound).any()


@pytest.mark.long
def test_the_theory_at_finite_n_meets_sgd(make_problem):
    problem, size = make_problem([1], [[0.6]], RISE_AND_FALL), {"n": 1000, "runs": 200}
    sgd = mf.simulate(problem, [20], method="reduced", **size).Q
    long_steps = mf.ensemble(problem, [20], method="reduced", **size).Q
    spread = mf.fluctuations(problem, [1, 20], n=1000).Q_std.values.ravel()
    assert abs(long_steps.mean() - sgd.mean()) < 4 * sgd.std() * (2 / 200) ** 0.5
    assert spread[0] == 0
    for runs in sgd, long_steps:
        assert runs.std().item() == pytest.approx(spread[1], rel=4 / 400**0.5)


@pytest.mark.parametrize("call", [mf.competition, mf.steady_states, mf.learnability])
@pytest.mark.parametrize("penalty", [None, L1])
def test_a_rate_that_ends_at_0_has_no_steady_state(make_problem, call, penalty):
    with pytest.raises(mf.InputError, match="tau ends at 0"):
        call(make_problem([1], [[0.6]], RISE_AND_FALL, regularizer=penalty))
