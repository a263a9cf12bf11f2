"""`recovery` and `compare` on regression, whose second moment is free and whose sign counts."""

import numpy as np
import pytest

import meanfield_pde as mf

TAU, NOISE = 0.5, 0.5
TIMES = np.array([0, 1, 3, 6])
BINS = np.linspace(-3, 5, 41)
PLAIN = mf.Problem(tau=TAU, rule={"kind": "regression", "noise": NOISE}, prior={"sparsity": [0.2]})
LASSO = PLAIN.replace(regularizer={"kind": "l1", "strength": 0.2})
OPPOSED = PLAIN.replace(initial={"overlap": [[-1.0]], "second_moment": [[2.0]]})


def exact_error(first, noise=NOISE):
    """The solution of de/dt = −2τe + τ²(e + σ²)."""
    steady = TAU * noise**2 / (2 - TAU)
    return steady + (first - steady) * np.exp(-TAU * (2 - TAU) * TIMES)


@pytest.fixture(scope="module")
def pde():
    return mf.solve(LASSO, TIMES, bins=BINS, tol=1e-2)


@pytest.mark.parametrize(("problem", "first"), [(PLAIN, 1), (OPPOSED, 5)])
def test_the_error_follows_the_exact_ode_and_no_sign_is_flipped(problem, first):
    found = mf.recovery(mf.solve_overlap(problem, TIMES))
    np.testing.assert_allclose(found.mse[:, 0], exact_error(first), rtol=1e-7)
    np.testing.assert_allclose(found.excess_loss, exact_error(first) / 2, rtol=1e-7)
    assert (found.sign == 1).all()
    lack = 1 - problem.initial.overlap.item()  # which falls like exp(−τt), to 0.1
    assert found.time_to_overlap.item() == pytest.approx(np.log(10 * lack) / TAU, rel=1e-4)


def test_a_run_that_opposes_the_source_does_not_hold_it():
    runs = mf.simulate(OPPOSED, [0, 12], n=200, runs=4, method="reduced")
    assert mf.recovery(runs, overlap=0.7).probability.values.ravel().tolist() == [0, 1]


def test_the_error_of_a_run_is_its_distance_from_the_source():
    runs = mf.simulate(LASSO, [2], n=100, runs=2)
    gaps = runs.state_estimates.values[:, 0] - runs.state_components.values[:, 0]
    found = mf.recovery(runs[["Q", "second_moment"]])
    np.testing.assert_allclose(found.mse.values.ravel(), (gaps**2).mean(1), rtol=1e-10)


def test_each_point_of_a_sweep_has_its_loss():
    grid = {"rule.noise": [0.0, 1.0]}
    found = mf.recovery(mf.sweep(mf.solve_overlap, PLAIN, grid, times=TIMES, workers=1))
    expected = [exact_error(1, noise) / 2 for noise in grid["rule.noise"]]
    np.testing.assert_allclose(found.excess_loss, expected, rtol=1e-6)


def test_the_error_needs_the_second_moment(pde):
    with pytest.raises(mf.InputError, match="lacks second_moment"):
        mf.recovery(pde[["Q"]])


def test_the_start_at_zero_exceeds_no_threshold(pde):
    start = mf.recovery(pde).sel(time=0, estimate=1)
    assert start.mass_near_zero == 1
    assert start.auc == pytest.approx(0.5)
    assert not start.true_positive_rate.any()


def test_compare_accepts_sgd_and_rejects_twice_the_noise(pde):
    right, wrong = (
        mf.compare(pde, mf.simulate(each, TIMES, bins=BINS, n=200, runs=4, seed=0))
        for each in (LASSO, LASSO.replace({"rule.noise": 2 * NOISE}))
    )
    assert right.agrees.all()
    assert "the second moment" in right.verdict
    assert wrong.agrees.values.tolist() == [True, False, False, False]
    assert "disagrees with the theory in the second moment" in wrong.verdict
    assert (wrong.variance_difference[1:] > 0).all()
