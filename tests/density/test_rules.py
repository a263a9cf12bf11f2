"""Schedules, values for each estimate, the tangent gradient and PCA, by every method."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation import rules
from validation.reference.gaussian import exact_gaussian, overlaps
from validation.reference.solution import STORED, Marginals, true_error

STEPS = {
    "tau": {"times": [0, 8], "values": [[0.05, 0.03], 0.01], "interpolation": "step"},
    "regularizer.strength": {"times": [0, 8], "values": [0, [0.3, 0.1]], "interpolation": "step"},
}


def rule(name):
    with np.load(STORED / "rules" / f"{name}.npz") as file:
        reference = Marginals(file["Q"], file["R"], file["marginal"])
        return mf.load_problem(STORED / "rules" / f"{name}.toml"), reference, file["uncertainty"]


def gaps(result, other):
    other = other if isinstance(other, Marginals) else Marginals.of(other)
    return Marginals.of(result).gaps(other, result.weight.values)


@pytest.mark.parametrize("tol", [1e-3, 1e-5])
@pytest.mark.parametrize("name", ["annealed", "sparse-pca"])
def test_one_estimate_meets_spectral_elements(name, tol):
    problem, reference, uncertainty = rule(name)
    result = mf.solve(problem, tol=tol)
    assert result.error.max() <= tol
    assert (gaps(result, reference).max(axis=1) <= result.error + uncertainty.max()).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "wrong", "methods"),
    [
        ("unequal", {"tau": 0.035}, ["joint", "pairs"]),
        ("tangent", {"gradient": "euclidean"}, ["joint"]),
    ],
)
def test_two_estimates_meet_the_particles(name, wrong, methods):
    problem, reference, uncertainty = rule(name)
    for method in methods:
        result = mf.solve(problem, method=method, tol=1e-3)
        assert (gaps(result, reference)[:, :3] <= result.error.values[:, None] + uncertainty).all()
    other = mf.solve(problem.replace(wrong), tol=1e-2)
    assert gaps(other, reference)[:, 0].max() > 0.02 + other.error.max()


@pytest.mark.parametrize("name", ["unequal", "tangent"])
def test_the_marginals_alone_know_how_far_off_they_are(name):
    problem, reference, uncertainty = rule(name)
    result = mf.solve(problem, method="marginals", tol=0.2)
    assert (gaps(result, reference)[:, :3] <= result.error.values[:, None] + uncertainty).all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "prior", "tol"),
    [
        ("joint", {}, 1e-4),
        ("pairs", {}, 1e-3),
        ("marginals", {"prior": {"kind": "uniform", "sparsity": [0.5, 0.3]}}, 5e-2),
    ],
)
def test_a_step_schedule_equals_the_chained_calls(method, prior, tol):
    problem, keywords = rule("unequal")[0].replace(prior), {"method": method, "tol": tol}
    first = problem.replace({"tau": [0.05, 0.03], "regularizer.strength": 0})
    second = problem.replace({"tau": 0.01, "regularizer.strength": [0.3, 0.1]})
    chained = mf.solve(second, [9, 12], start=mf.solve(first, [8], **keywords), **keywords)
    whole = mf.solve(problem.replace(STEPS), [9, 12], **keywords)
    assert gaps(whole, chained).max() <= tol
    unchained = mf.solve(second, [9, 12], method=method, tol=5e-2)
    assert gaps(unchained, chained).max() > 2 * tol + unchained.error.max()


def test_a_schedule_goes_on_across_a_continuation_at_its_jump():
    problem = rule("unequal")[0].replace(STEPS)
    stages = mf.solve(problem, [12], start=mf.solve(problem, [8]))
    assert gaps(stages, mf.solve(problem, [12])).max() < 1e-3


def test_the_paths_show_a_jump_where_it_is():
    result = mf.solve(rule("unequal")[0].replace(STEPS), [8, 20])
    before, after = (result.interp(path_time=time) for time in (8 - 1e-6, 8))
    np.testing.assert_allclose([before.tau_path, after.tau_path], [[0.05, 0.03], [0.01, 0.01]])
    np.testing.assert_allclose([before.strength_path, after.strength_path], [[0, 0], [0.3, 0.1]])
    np.testing.assert_allclose(before.R_path, 0)
    np.testing.assert_allclose(after.R_path, result.R[0], atol=1e-12)
    assert after.R_path[0, 0] > 0.2
    assert result.sizes["path_time"] < 1000


@pytest.mark.parametrize("call", [mf.solve, mf.solve_overlap])
def test_a_constant_schedule_is_the_number(problem, call):
    problem = problem if call is mf.solve else problem.replace(regularizer=None)
    plain = call(problem, [5])
    for tau in [0.01, 0.01], {"times": [0, 2], "values": [0.01, 0.01]}:
        assert call(problem.replace(tau=tau), [5]).equals(plain)
    np.testing.assert_allclose(call(problem.replace(tau=lambda t: 0.01), [5]).Q, plain.Q, 1e-12)


@pytest.mark.parametrize(
    "tau",
    [
        rules.Wavy(0.03, 60, 2, 0.37, 0.8),
        {"times": np.linspace(0, 6, 301).tolist(), "values": [0.04, 0.01] * 150 + [0.04]},
    ],
    ids=["a pulse and a jump", "a fine zigzag"],
)
def test_no_step_passes_over_a_feature(keys_of, tau):
    keys = keys_of("narrow-l1", regularizer=None, tau=tau)
    times = np.array([60.0 if callable(tau) else 0.3])
    result = mf.solve(mf.Problem(**keys), times, tol=1e-4)
    exact = exact_gaussian(keys, times, result.edge.values)
    assert true_error(result, exact) <= result.error.values <= 1e-4
    np.testing.assert_allclose(mf.solve_overlap(mf.Problem(**keys), times).Q, exact.Q, atol=1e-8)


def test_a_long_table_of_a_smooth_curve_costs_few_steps():
    problem, times = rule("annealed")[0], np.linspace(0, 250, 5000)
    table = {"times": times, "values": 0.04 / (1 + times / 50)}
    traced, exact = (mf.solve(problem.replace(tau=x)) for x in (table, lambda t: 2 / (50 + t)))
    assert gaps(traced, exact).max() < 1e-4
    assert traced.steps < 400


def test_the_cells_follow_a_peak_that_a_falling_rate_narrows(keys_of):
    """It ends far narrower than the blur that the start was given."""
    keys = keys_of("sparse-l1", regularizer=None, tau={"times": [0, 200], "values": [0.03, 0.003]})
    result = mf.solve(mf.Problem(**keys), [200])
    assert true_error(result, exact_gaussian(keys, [200], result.edge.values)) < 1e-3
    assert result.state_resolution < 3.1


def test_the_ode_follows_every_rule_at_once(keys_of):
    sources = [{"beta": 1.0, "variance": 1.2}, {"beta": 0.5, "variance": 0.9}]
    keys = keys_of("competition-l1", regularizer=None, gradient="tangent", sources=sources)
    keys["tau"], times = STEPS["tau"], np.array([5.0, 8, 100])
    result = mf.solve_overlap(mf.Problem(**keys), times)
    np.testing.assert_allclose(result.Q, overlaps(keys, times), atol=1e-8)


@pytest.mark.parametrize(("omega", "tau"), [(3, 2), (0.2, 0.5)])
def test_ojas_rule_ends_at_its_exact_overlap(omega, tau):
    changes = {"regularizer": None, "tau": tau, "sources.0.variance": 1 + omega}
    problem = rule("sparse-pca")[0].replace(changes)
    exact = max(0, (omega - tau / 2) / (omega + omega * tau / 2)) ** 0.5
    assert mf.solve_overlap(problem, [1000]).Q.item() == pytest.approx(exact, abs=1e-9)
    assert mf.solve(problem, [600], tol=1e-5).Q.item() == pytest.approx(exact, abs=1e-5)


def test_the_nonnegative_penalty_is_its_formula():
    problem = rule("annealed")[0].replace({"regularizer.kind": "nonnegative"})
    own = {"regularizer.function": lambda x: np.where(x < 0, -1.0, 0), "regularizer.kinks": [0]}
    result = mf.solve(problem)
    assert gaps(result, mf.solve(problem.replace(own))).max() < 1e-9
    assert gaps(result, rule("annealed")[1]).max() > 0.1
