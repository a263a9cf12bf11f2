"""`steady_states` and `optimize` on regression, and the calls that are for ICA alone."""

import numpy as np
import pytest
from scipy.optimize import brentq

import meanfield_pde as mf
from validation.reference.regression import LASSO, exact_moments, steady_moments

PROBLEM = mf.load_problem(LASSO)
PLAIN = PROBLEM.replace(regularizer=None)


def moments(result):
    return np.column_stack([result.Q.values.ravel(), result.second_moment.values.ravel()])


@pytest.mark.parametrize(("tau", "noise"), [(0.5, 0.5), (1.5, 2), (0.5, 0)])
def test_without_a_penalty_the_steady_state_and_its_rate_are_exact(tau, noise):
    found = mf.steady_states(PLAIN.replace({"tau": tau, "rule.noise": noise}))
    np.testing.assert_allclose(moments(found), [exact_moments(tau, noise, np.inf)], atol=1e-8)
    assert found.growth_rate.item() == pytest.approx(-min(tau, tau * (2 - tau)), rel=1e-3)


def test_under_l1_it_is_the_gibbs_density_that_solve_reaches():
    found, late = mf.steady_states(PROBLEM), mf.solve(PROBLEM, [1e4])
    atoms = PROBLEM.prior.atoms.ravel(), PROBLEM.prior.weights
    exact = steady_moments(0.5, 0.5, lambda x: 0.2 * abs(x), *atoms, (0.01, 1))
    np.testing.assert_allclose(moments(found), [exact], atol=1e-6)
    gap = abs(found.marginal.values - late.marginal.values) @ np.diff(found.edge)
    assert gap.ravel() @ found.weight.values <= late.error.item()
    assert found.stable.item()


def test_a_continuous_prior_has_the_moments_of_a_fine_rule():
    found = mf.steady_states(PROBLEM.replace(prior={"kind": "gaussian"}))
    u, weights = np.polynomial.hermite_e.hermegauss(24)
    exact = steady_moments(0.5, 0.5, lambda x: 0.2 * abs(x), u, weights / weights.sum(), (0.01, 1))
    np.testing.assert_allclose(moments(found), [exact], atol=1e-4)


@pytest.mark.long
def test_above_the_critical_rate_l1_holds_a_state_below_an_unstable_one():
    problem = PROBLEM.replace({"tau": 2.2, "regularizer.strength": 1})
    found, atoms = mf.steady_states(problem), (problem.prior.atoms.ravel(), problem.prior.weights)
    exact = steady_moments(2.2, 0.5, abs, *atoms, (0.1, 5))
    np.testing.assert_allclose(moments(found)[0], exact, atol=1e-5)
    assert found.stable.values.tolist() == [True, False]
    below, above = (found.second_moment[1].item() * factor for factor in (0.7, 1.4))
    inside = mf.solve(problem.replace(initial={"second_moment": [[below]]}), [500], tol=1e-2)
    np.testing.assert_allclose(moments(inside), [exact], rtol=1e-2)
    with pytest.warns(mf.RunawayWarning, match="diverging"):
        mf.solve(problem.replace(initial={"second_moment": [[above]]}), [10], tol=1e-2)


def test_a_state_that_the_penalty_holds_is_not_called_diverging():
    keys = {"tau": 2.5, "rule.noise": 0.1, "prior.sparsity": [0.01], "regularizer.strength": 1}
    held = mf.solve(problem := PROBLEM.replace(keys), [0.1, 1, 50], tol=1e-2)
    assert not held.runaway.any()
    np.testing.assert_allclose(moments(held)[-1], moments(mf.steady_states(problem))[0], atol=1e-2)


def test_beyond_the_critical_rate_there_is_no_steady_state():
    with pytest.warns(mf.RunawayWarning, match="diverges"):
        found = mf.steady_states(PLAIN.replace(tau=2.5))
    assert found.sizes["branch"] == 0
    assert found.runaway


@pytest.mark.long
def test_optimize_finds_the_greedy_rate_among_rates_that_diverge():
    """τ = e/(e + σ²) gives de/dt = −e²/(e + σ²)."""
    least = brentq(lambda e: 0.25 * (1 / e - 1) - np.log(e) - 20, 1e-3, 1)
    best = mf.optimize(PLAIN, 20, over={"tau": (0.01, 4)}, knots=5)
    assert least <= best.objective <= 1.01 * least
    assert best.objective.item() == pytest.approx(mf.recovery(best).mse[-1].item())


def test_the_quickest_schedule_does_not_diverge_after_it_has_arrived():
    best = mf.optimize(PLAIN, 3, over={"tau": (0.01, 3)}, objective="time_to_overlap", knots=2)
    assert np.log(10) / 3 <= best.objective <= np.log(10) / 1.9  # Q = 1 − exp(−∫τ)
    assert best.tau_path[-1] <= 2


def test_optimize_finds_the_strength_whose_steady_error_is_least():
    best = mf.optimize(PROBLEM, 30, over={"regularizer.strength": (0, 2)}, knots=[0], tol=1e-2)
    atoms, strength = (PROBLEM.prior.atoms.ravel(), PROBLEM.prior.weights), best.constant_strength

    def error(strength):
        Q, S = steady_moments(0.5, 0.5, lambda x: strength * abs(x), *atoms, (0.01, 1))
        return 1 - 2 * Q + S

    below, at, above = (error(strength.item() * factor) for factor in (0.95, 1, 1.05))
    assert at < min(below, above)
    assert best.objective.item() == pytest.approx(at, rel=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        mf.competition,
        mf.staircase,
        mf.learnability,
        mf.phase_portrait,
        mf.ensemble,
        mf.fluctuations,
    ],
)
def test_a_call_for_ica_refuses_the_rule_by_name(call):
    with pytest.raises(mf.InputError, match=f"regression.*{call.__name__}"):
        call(PROBLEM, **({"n": 100} if call is mf.fluctuations else {}))
