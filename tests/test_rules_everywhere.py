"""The built-in rules and a user's, through the calls: against references, exact values and SGD."""

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp

import meanfield_pde as mf
from meanfield_pde.algorithms.cubature import adaptive
from validation.reference.supervised import SUPERVISED, gaps_and_uncertainty

L1 = {"kind": "l1", "strength": 0.2}
SIGN = {"formula": ["sign(c1 + s*noise - v1)"]}
WRONG = {"logistic-l1": {"rule.gain": 2}, "pruning": {"rule.noise": 0.8}}
WRONG["coupled-scores"] = {"rule.formula": ["-v1^3 - v2", "-v2^3 + 2*v1"]}


def make(rule, **keys):
    return mf.Problem(**({"tau": 0.5, "rule": rule, "prior": {"sparsity": [0.2]}} | keys))


@pytest.mark.long
@pytest.mark.parametrize("path", [p for p in SUPERVISED if p.stem in WRONG], ids=lambda p: p.stem)
def test_a_reference_is_met_and_sgd_agrees(path):
    """`validation.any_rule` follows the pruned committee to its last time."""
    problem = mf.load_problem(path)
    problem = problem.replace({"output.times": [5]}) if path.stem == "pruning" else problem
    pde, sgd = mf.solve(problem), mf.simulate(problem, n=500, runs=30)
    gaps, uncertainty = gaps_and_uncertainty(pde, path)
    assert (pde.error <= 1e-3).all()
    assert (gaps <= pde.error.values[:, None] + uncertainty).all()
    assert mf.compare(pde, sgd).agrees.all()
    assert not mf.compare(mf.solve(problem.replace(WRONG[path.stem]), tol=0.03), sgd).agrees.all()


def test_ica_typed_as_a_rule_gives_icas_numbers(problem):
    typed = problem.replace(score=None, rule={"formula": ["-v1^3", "-v2^3"]})
    keywords = {"times": [0, 20], "bins": np.linspace(-5, 5, 41), "tol": 1e-2}
    ica, rule = (mf.solve(each, **keywords) for each in (problem, typed))
    names = ["Q", "R", "density"]
    xr.testing.assert_allclose(rule[names], ica[names], atol=1e-7)
    xr.testing.assert_allclose(mf.recovery(rule).mse, mf.recovery(ica).mse)
    ica, rule = (mf.solve_overlap(p.replace(regularizer=None), [300]) for p in (problem, typed))
    np.testing.assert_allclose(rule.Q, ica.Q, atol=1e-8)


@pytest.mark.long
def test_the_sign_of_the_error_meets_tol():
    """Without a penalty the law is Gaussian, and E(x − u)² obeys an ODE in closed form."""

    def velocity(t, moments):
        Q, error = moments
        slope = 0.5 * (2 / np.pi / (error + 0.25)) ** 0.5
        return slope * (1 - Q), 0.25 - 2 * slope * error

    Q, error = solve_ivp(velocity, (0, 2), [0, 1], t_eval=[1, 2], rtol=1e-10, atol=1e-12).y
    problem = make(SIGN, parameters={"s": 0.5})
    for result, tol in (mf.solve(problem, [1, 2]), 1e-3), (mf.solve_overlap(problem, [1, 2]), 1e-7):
        assert result.get("error", 0 * result.time).max() <= tol
        np.testing.assert_allclose(result.Q.squeeze(), Q, atol=tol)
        np.testing.assert_allclose(mf.recovery(result).mse.squeeze(), error, atol=tol)
    steady = mf.steady_states(problem.replace({"parameters.s": 0}))
    assert steady.second_moment.item() == pytest.approx(1 + np.pi * 0.5**2 / 8, abs=1e-7)
    assert steady.stable.item()


def test_too_few_points_count_in_the_error_and_are_named(monkeypatch):
    monkeypatch.setattr(adaptive, "MOST_POINTS", 2**14)
    problem = make({"function": lambda v, c, e: np.sign(np.asarray(c + e / 2 - v))})  # not traced
    with pytest.warns(mf.AccuracyWarning, match="reached an error .* in 3 dimensions"):
        found = mf.solve(problem, [1], tol=1e-4)
    monkeypatch.undo()
    exact = mf.solve_overlap(make(SIGN, parameters={"s": 0.5}), [1])
    assert 1e-4 < abs(found.Q - exact.Q).item() < found.error.item()


def test_two_units_that_learn_two_have_their_plateau():
    start = {"overlap": np.full((2, 2), 0.01), "second_moment": 0.3 * np.eye(2)}
    problem = make({"kind": "committee"}, tau=1e-7, prior={"kind": "gaussian"}, initial=start)
    late = mf.solve_overlap(problem, [3e13])
    np.testing.assert_allclose(late.Q, 6**-0.5, atol=1e-4)
    np.testing.assert_allclose(late.second_moment, 1 / 3, atol=2e-4)
    assert mf.recovery(late).excess_loss.item() == pytest.approx(0.0116108, abs=1e-7)


@pytest.mark.long
def test_a_spare_unit_comes_to_a_stable_state_and_is_measured_against_the_nearest_source():
    start = {"overlap": [[0.2], [-0.1]], "second_moment": [[0.5, 0.1], [0.1, 0.4]]}
    problem = make({"kind": "committee", "noise": 0.3}, initial=start)
    steady, late = mf.steady_states(problem), mf.solve_overlap(problem, [1e4])
    assert steady.stable.item()
    np.testing.assert_allclose(steady.second_moment[0], late.second_moment[0], atol=1e-5)
    measured, Q, S = mf.recovery(late), late.Q.values[0, :, 0], late.second_moment.values[0]
    np.testing.assert_array_equal(measured.matched_source, [[1, 1]])
    np.testing.assert_allclose(measured.mse[0], 1 - 2 * Q + S.diagonal())


def test_phase_retrieval_has_all_its_states_and_a_stored_function_keeps_its_sign(tmp_path):
    """At Q = 0, the variance S is steady where 2(1 − 3S) + τ(3 − 6S + 15S²) = 0."""
    problem = make({"function": lambda v, c, noise: (c * c - v * v) * v}, tau=0.02)
    states = mf.steady_states(problem)
    at_zero = states.second_moment.values.ravel()[abs(states.Q.values.ravel()) < 1e-6]
    np.testing.assert_allclose(at_zero, np.sort(np.roots([0.3, -6.12, 2.06])), rtol=1e-6)
    np.testing.assert_allclose(np.sort(states.Q.values[states.stable].ravel()), [-1, 1], atol=1e-6)
    mf.save(mf.solve_overlap(problem.replace(initial={"overlap": -0.5}), [300]), tmp_path / "r.nc")
    measured = mf.recovery(mf.load(tmp_path / "r.nc"))
    assert (measured.sign.item(), measured.mse.item()) == (-1, pytest.approx(0, abs=1e-6))


def test_the_limit_of_regression_typed_as_a_rule_is_regressions():
    prior = {"kind": "gaussian", "sparsity": [0.1]}
    limit = mf.information_limit(make({"formula": "c1 + noise/2 - v1"}, prior=prior), [1, 3])
    np.testing.assert_allclose(limit.mse, [0.12046, 0.020755], rtol=5e-5)
    assert "best_mse" not in limit


def test_a_rules_parameter_is_swept_and_optimized():
    """With g = a c − v and no noise, x tends to a u."""
    problem = make({"formula": "a*c1 - v1"}, parameters={"a": 3})
    swept = mf.sweep(mf.solve_overlap, problem, {"parameters.a": [0.5, 2]}, times=[60], workers=1)
    np.testing.assert_allclose(mf.recovery(swept).mse.squeeze(), [0.25, 1], atol=1e-6)
    best = mf.optimize(problem, 6, over={"parameters.a": (0, 4)})
    assert best.best_value.item() == pytest.approx(1.03, abs=0.03)
    assert mf.solve(problem, [20], tol=0.03).outside_mass.max() < 1e-6


def test_a_rule_without_labels_runs_on_given_samples(make_problem):
    ica = make_problem([1], [[0.5]], tau=0.05)
    U = mf.simulate(ica, [0], n=50, runs=1).state_components.values
    rng, ica = np.random.default_rng(0), ica.replace(prior={"matrix": U})
    Y = rng.standard_normal((100, 50))
    Y += (rng.choice([-1, 1], (100, 1)) - Y @ U / 50**0.5) @ U.T / 50**0.5
    typed = ica.replace(score=None, rule={"formula": "-v1^3"})
    np.testing.assert_allclose(*(mf.simulate(p, [1], data=Y).Q for p in (ica, typed)), atol=1e-12)


@pytest.mark.parametrize("regularizer", [None, L1])
def test_ica_with_a_spare_estimate(make_problem, regularizer):
    problem = make_problem([1], [[0.6], [0.3]], tau=0.04, regularizer=regularizer)
    pde = mf.solve(problem, [10], tol=1e-2)
    method = "full" if regularizer else "reduced"
    sgd = mf.simulate(problem, [10], n=1000, runs=30, method=method)
    assert mf.compare(pde, sgd).agrees.all()
    assert not mf.compare(mf.solve(problem.replace(tau=0.03), [10], tol=1e-2), sgd).agrees.any()
    outcome = mf.competition(problem, method="joint")
    assert outcome.final_source.values.tolist() == [1, 0]


def test_the_largest_rate_with_a_spare_estimate_is_that_of_the_first_alone(make_problem):
    alone, spare = (make_problem([1], Q) for Q in ([[0.6]], [[0.6], [0.3]]))
    rates = [mf.staircase(each, [0.05, 0.3]).tau_max.item() for each in (alone, spare)]
    assert rates[1] == pytest.approx(rates[0], rel=1e-3)


@pytest.mark.long
def test_units_that_start_alike_stay_on_the_plateau():
    start = {"overlap": [[0.1, 0], [0.1, 0]]}
    problem = make({"kind": "committee"}, prior={"kind": "gaussian"}, initial=start)
    late = mf.solve_overlap(problem, [3000]).Q.values[0]
    np.testing.assert_allclose(late, late[0, 0], atol=1e-6)
    assert not mf.steady_states(problem).stable.item()
    unequal = mf.solve_overlap(problem.replace(tau=[0.5, 0.4]), [3000]).Q.values[0]
    np.testing.assert_allclose(np.sort(unequal), [[0, 1]] * 2, atol=1e-3)


def test_zero_over_zero_counts_only_where_a_sample_can_meet_it():
    problem = make({"function": lambda v, c, noise: np.sin(c) ** 2 / c - v})
    exact = (1 - np.exp(-2)) / 2  # E sin² c
    assert mf.solve_overlap(problem, [60]).Q.item() == pytest.approx(exact, abs=1e-8)
    ternary = {"values": [-(2**0.5), 0, 2**0.5], "probabilities": [0.25, 0.5, 0.25]}
    with pytest.raises(mf.InputError, match=r"gives nan .* c = \[0.0\]"):
        mf.solve(problem.replace(sources=[ternary]), [1])


@pytest.mark.long
def test_a_rules_snr_levels_off_as_regressions_does():
    rules = {"formula": "c1 + 0.1*noise - v1"}, {"kind": "regression", "noise": 0.1}
    np.testing.assert_allclose(*(mf.information_limit(make(g), [2, 100]).snr for g in rules), 1e-4)


def test_the_default_bins_hold_a_small_rules_peaks():
    edges = mf.simulate(make({"formula": "(5*c1 - v1)/100"}), [0], n=20, runs=1).edge
    assert edges[-1] > 5 / 0.2**0.5


@pytest.mark.parametrize("call", [mf.solve, mf.solve_overlap])
def test_a_start_that_the_rule_never_leaves_is_refused(call):
    with pytest.raises(mf.InputError, match="Estimate 1 starts at 0, where the rule gives it no"):
        call(make({"formula": "(c1^2 - v1^2) * v1"}), [1])


@pytest.mark.parametrize("key", ["rule", "rule.function"])
def test_a_sweep_over_functions_knows_which_of_them_find_the_sign(key):
    rules = [lambda v, c, noise: (c * c - v * v) * v, lambda v, c, noise: c - v]
    problem = make({"function": rules[1]}, tau=0.02, initial={"overlap": -0.5})
    grid = {key: [{"function": g} for g in rules] if key == "rule" else rules}
    swept = mf.sweep(mf.solve_overlap, problem, grid, times=[1], workers=1)
    assert mf.recovery(swept).sign.values.ravel().tolist() == [-1, 1]
