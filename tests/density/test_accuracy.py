"""`solve` against spectral elements and exact solutions."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation import convergence, hard_problems, random_problems
from validation.reference.gaussian import exact_gaussian
from validation.reference.solution import STORED, Solution, true_error

# The most cells and steps that each may take at the default tol.
WORK = {
    "competition-l1": (14_000, 160),
    "lowdin-tanh-mcp": (22_000, 120),
    "narrow-l1": (300, 170),
    "skewed-square-huber": (14_000, 120),
    "sparse-l1": (20_000, 120),
    "strong-l1": (300, 80),
}


def assert_accurate(result, reference, tol):
    error = true_error(result, reference)
    assert error.max() <= tol
    assert result.error.max() <= tol
    assert (error <= 2 * result.error.values + 1e-9).all()


@pytest.mark.parametrize("name", WORK)
def test_reference_problems_at_default_settings(name):
    result = mf.solve(mf.load_problem(STORED / f"{name}.toml"))
    assert_accurate(result, Solution.stored(name), 1e-3)
    assert result.cells <= WORK[name][0]
    assert result.steps <= WORK[name][1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "tol"),
    [
        *[(name, 1e-2) for name in WORK],
        *[(name, 1e-4) for name in WORK if name != "lowdin-tanh-mcp"],  # `validation.references`
        ("narrow-l1", 1e-5),
        ("strong-l1", 1e-5),
    ],
)
def test_reference_problems_at_other_tolerances(name, tol):
    result = mf.solve(mf.load_problem(STORED / f"{name}.toml"), tol=tol)
    assert_accurate(result, Solution.stored(name), tol)


@pytest.mark.parametrize("orthogonalization", ["gram-schmidt", "lowdin"])
def test_a_correlated_start_without_a_penalty_stays_gaussian(keys_of, orthogonalization):
    keys = keys_of("competition-l1", regularizer=None, orthogonalization=orthogonalization)
    result = mf.solve(mf.Problem(**keys), [0, 10, 40, 100])
    assert_accurate(result, exact_gaussian(keys, result.time.values, result.edge.values), 1e-3)


def test_three_estimates_stay_gaussian(keys_of):
    keys = keys_of(
        "competition-l1",
        regularizer=None,
        sources=[{"beta": 1.0}, {"beta": 0.95}, {"beta": 0.0}],
        prior={"sparsity": [0.3, 0.3, 0.2]},
        initial={"overlap": [[0.6, 0.1, 0.0], [0.35, -0.5, 0.1], [0.2, 0.2, 0.6]]},
    )
    result = mf.solve(mf.Problem(**keys), [0, 15], bins=np.linspace(-4, 4, 21), tol=1e-2)
    assert_accurate(result, exact_gaussian(keys, [0, 15], result.edge.values, nodes=8), 1e-2)


def test_far_atoms_and_narrow_peaks_on_uneven_bins(keys_of):
    keys = keys_of("sparse-l1", regularizer=None, tau=0.002, prior={"sparsity": [0.01, 0.02]})
    edges = np.r_[-4, -1, np.linspace(-0.5, 0.5, 21), 3, 6, np.linspace(6.5, 10.5, 81)]
    result = mf.solve(mf.Problem(**keys), [500, 2000], bins=edges)
    assert_accurate(result, exact_gaussian(keys, [500, 2000], edges, nodes=200), 1e-3)


@pytest.mark.parametrize("rho", [1e-3, 1e-4])
def test_the_walls_keep_ahead_of_a_peak_that_travels_far(keys_of, rho):
    keys = keys_of("narrow-l1", regularizer=None, prior={"sparsity": [rho]})
    edges = np.linspace(-5, 105, 1101)
    result = mf.solve(mf.Problem(**keys), [500, 1000], bins=edges, max_work=1e8)
    exact = exact_gaussian(keys, [500, 1000], edges)
    assert_accurate(result, exact, 1e-3)
    assert abs(Solution.of(result).mass - exact.mass)[:, 0].sum() < 0.1  # the rare atom's own


def test_the_paths_follow_the_exact_overlaps(keys_of):
    keys = keys_of("competition-l1", regularizer=None)
    result = mf.solve(mf.Problem(**keys))
    exact = exact_gaussian(keys, result.path_time.values, np.array([0.0, 1.0]), nodes=1)
    assert result.path_time.size > 200
    np.testing.assert_allclose(result.Q_path, exact.Q, atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("index", [2, 3])
def test_a_few_random_problems(index):
    family = random_problems.FAMILIES[index]
    keys, times = random_problems.draw(np.random.default_rng([100, index]), family)
    rows = random_problems.judge(keys, times, family)
    assert len(rows) >= 3
    assert all(row["error / tol"] <= 1 and row["error / estimate"] <= 2 for row in rows)


def test_the_order_in_space_with_cross_terms():
    assert np.log2(convergence.error_on(32) / convergence.error_on(64)) > 6


@pytest.mark.parametrize(
    "changes", [{"tau": 0.001}, {"regularizer": {"kind": "l1", "strength": 1.0}}]
)
def test_a_stiff_cusp_takes_few_steps(keys_of, changes):
    problem = mf.Problem(**keys_of("sparse-l1", **changes))
    assert mf.solve(problem, [1 / problem.tau, 2 / problem.tau]).steps < 300


def test_a_users_functions_meet_the_reference(keys_of):
    """The Huber penalty's corners go undeclared here, which costs order but must not mislead."""
    huber = {"function": lambda x: np.clip(x / 0.2, -1, 1), "kinks": [], "strength": 0.2}
    keys = keys_of("skewed-square-huber", score=lambda v: v * v, regularizer=huber)
    assert_accurate(mf.solve(mf.Problem(**keys)), Solution.stored("skewed-square-huber"), 1e-3)


@pytest.mark.long
def test_two_runs_that_agree_by_chance_do_not_hide_the_error():
    """Here the error at the kinks hardly falls from the third resolution to the fourth."""
    keys, times = random_problems.draw(np.random.default_rng([0, 1]), "one")
    assert max(row["error / estimate"] for row in random_problems.judge(keys, times, "one")) < 1.2


@pytest.mark.long
def test_coarse_grids_that_are_good_by_chance_do_not_hide_the_error():
    """At the last time the short step shows two thirds of the error that is left."""
    _, rows = hard_problems.draw_and_judge(2026, 57)
    assert max(row["error / estimate"] for row in rows) < 1


@pytest.mark.long
def test_a_run_that_just_misses_tol_is_confirmed_by_a_second_short_step():
    keys, times = random_problems.draw(np.random.default_rng([77, 1]), "one")
    result = mf.solve(mf.Problem(**keys), times, bins=random_problems.EDGES, tol=6.6e-4)
    assert result.state_resolution == pytest.approx(1.5 * 2 ** (1 / 2 + 1 / 3 + 1 / 3))
    exact, _ = random_problems.reference(keys, times, "one")
    assert (true_error(result, exact) <= result.error).all()
    assert result.error.max() <= 6.6e-4
