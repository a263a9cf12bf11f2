"""`compare` and `recovery` of the closures' results, which have no joint density."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf


@pytest.mark.parametrize("method", ["pairs", "marginals"])
def test_the_marginals_of_the_right_model_are_accepted(four, method):
    pde = getattr(four, method)
    result = mf.compare(pde, four.sgd)
    assert result.verdict == "SGD agrees with the theory in Q and the marginals."
    gaps = 0.4 * (pde.marginal - four.sgd.marginal)
    distance = (abs(gaps).sum("x") + abs(gaps.sum("x"))).dot(pde.weight)
    np.testing.assert_allclose(result.marginal_distance, distance, atol=1e-6)
    worst = result.isel((result.marginal_distance / result.marginal_limit).argmax(["estimate"]))
    np.testing.assert_array_equal(result.distance, worst.marginal_distance)
    np.testing.assert_array_equal(result.distance_limit, worst.marginal_limit)


def test_twice_the_penalty_is_rejected_by_the_marginals(four):
    wrong = four.problem.replace({"regularizer.strength": 0.6})
    result = mf.compare(four.pairs, mf.simulate(wrong, n=1000, runs=6))
    assert (result.distance > result.distance_limit).values.tolist() == [False, True]
    assert "disagrees" in result.verdict


def test_a_fault_that_Q_cannot_show_is_traced_to_its_estimate(four):
    faulty = four.pairs.copy(deep=True)
    faulty.marginal[1, 2] = np.roll(faulty.marginal[1, 2], 1, axis=-1)
    verdict = "SGD disagrees with the theory in the marginal of estimate 3 at t = [6.0]."
    assert mf.compare(faulty, four.sgd).verdict == verdict


def test_the_limits_allow_for_the_error_and_for_the_number_of_estimates(four):
    """At t = 0 the runs do not stray, so a limit lies some deviations above the sampling mean."""
    exact, sgd = four.pairs.isel(time=[0]).assign(error=("time", [0.0])), four.sgd
    limits = mf.compare(exact, sgd).marginal_limit
    rough = mf.compare(exact.assign(error=exact.error + 0.05), sgd).marginal_limit
    np.testing.assert_allclose(rough - limits, 0.05, atol=2e-6)
    alone = mf.compare(exact.sel(estimate=[1]), sgd.sel(estimate=[1])).squeeze()
    deviation = (alone.marginal_limit - alone.sampling_distance) / 4
    margin = (limits.sel(estimate=1).item() - alone.sampling_distance) / deviation
    assert 4 * stats.norm.sf(margin) == pytest.approx(stats.norm.sf(4), rel=0.01)


def test_one_run_is_judged_by_Q_and_its_marginals(four):
    verdict = mf.compare(four.pairs, mf.simulate(four.problem, n=400, runs=1)).verdict
    assert verdict == "SGD agrees with the theory in Q and the marginals."


def test_other_bins_and_a_closure_that_is_too_rough_are_refused(four):
    with pytest.raises(mf.InputError, match="same bins"):
        mf.compare(four.pairs, mf.simulate(four.problem, [0], bins=20, n=50, runs=2))
    rough = four.marginals.assign(error=("time", [0, 0.2]), closure_error=("time", [0, 0.19]))
    with pytest.raises(mf.InputError, match="a higher method"):
        mf.compare(rough, four.sgd)


def test_a_closure_is_judged_beside_a_joint_histogram_of_other_classes(make_problem):
    problem = make_problem([1], [[0.6]], prior={"kind": "laplace", "max_atoms": 6})
    pde = mf.solve(problem, [0], method="marginals")
    for kind, agrees in ("laplace", True), ("uniform", False):
        other = problem.replace(prior={"kind": kind, "max_atoms": 8})
        sgd = mf.simulate(other, [0], bins=pde.edge, n=20_000, runs=16)
        assert mf.compare(pde, sgd).agrees.item() == agrees


@pytest.mark.parametrize("method", ["pairs", "marginals"])
def test_recovery_gives_what_the_coordinates_of_sgd_show(four, method):
    measured = mf.recovery(getattr(four, method), near_zero=0.4).isel(time=-1)
    assert measured.matched_source.values.tolist() == [1, 2, 3, 4]
    X, U = four.sgd.state_estimates.values, four.sgd.state_components.values.T
    support = abs(U) > 0.5
    areas = [
        [stats.mannwhitneyu(abs(x[s]), abs(x[~s])).statistic / s.sum() / (~s).sum() for x in runs]
        for runs, s in zip(X.swapaxes(0, 1), support, strict=True)
    ]
    for name, runs in {
        "mse": ((measured.sign.values[:, None] * X - U) ** 2).mean(-1),
        "mass_near_zero": (abs(X) < 0.4).mean(-1),
        "auc": np.transpose(areas),
    }.items():
        allowed = stats.t.isf(1e-4, len(runs) - 1) * stats.sem(runs)
        assert (abs(measured[name] - runs.mean(0)) < allowed).all(), name
