"""`compare` accepts the right model at its stated rate, and rejects wrong ones."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import meanfield_pde as mf
from meanfield_pde.analysis.comparison.distances import _dealt_deviation

REFERENCE = Path(__file__).parent.parent / "data" / "reference"
EDGES = np.linspace(-5, 5, 101)


@pytest.fixture(scope="module")
def problem():
    return mf.load_problem(REFERENCE / "sparse-l1.toml")


@pytest.fixture(scope="module")
def pde(problem):
    return mf.solve(problem, [0, 100, 200], bins=EDGES)


@pytest.fixture(scope="module")
def sgd(problem):
    return mf.simulate(problem, [0, 100, 200], bins=EDGES, n=600, runs=4)


def test_accepts_the_right_model(pde, sgd):
    result = mf.compare(pde, sgd)
    assert result.agrees.all()
    assert result.verdict == "SGD agrees with the theory in Q and the density."
    gaps = abs(pde.density - sgd.density).sum(("x1", "x2")) * 0.1**2
    gaps += abs(pde.outside_mass - sgd.outside_mass)
    np.testing.assert_allclose(result.distance, gaps.dot(pde.weight))
    np.testing.assert_allclose(result.Q_difference, sgd.Q.mean("run") - pde.Q, atol=1e-15)
    np.testing.assert_allclose(result.Q_standard_error, sgd.Q.std("run", ddof=1) / 2, atol=1e-15)
    np.testing.assert_allclose(result.distance, result.expected_distance, rtol=0.1)


@pytest.mark.parametrize(("n", "runs"), [(600, 4), (1200, 1)])
def test_rejects_twice_the_penalty(problem, pde, n, runs):
    wrong = problem.replace({"regularizer.strength": 0.2})
    result = mf.compare(pde, mf.simulate(wrong, [0, 200], bins=EDGES, n=n, runs=runs))
    assert result.agrees.values.tolist() == [True, False]
    assert "disagrees" in result.verdict
    assert "t = [200.0]" in result.verdict


def test_sampling_distance_is_that_of_multinomial_draws(pde, sgd):
    rng, mass = np.random.default_rng(0), pde.density.values[-1].reshape(3, -1) * 0.1**2
    distances = sum(
        weight * abs(rng.multinomial(4 * rows, P / P.sum(), 200) / (4 * rows) - P).sum(1)
        for weight, rows, P in zip(sgd.weight.values, sgd.rows.values, mass, strict=True)
    )
    sampling = mf.compare(pde, sgd).sampling_distance[-1]
    assert abs(sampling - distances.mean()) < 4 * distances.std() / 200**0.5


@pytest.mark.long
@pytest.mark.parametrize("runs", [1, 2, 8])
def test_false_alarms_are_rare_where_runs_stray(runs):
    """The escape from near the threshold amplifies each run's noise far beyond counting noise."""
    problem = mf.Problem(
        tau=0.05,
        score="-x^3",
        sources=[{"beta": 1.0}],
        prior={"sparsity": [0.5]},
        initial={"overlap": [[0.52]]},
    )
    times, seeds = [0, 40, 65], 20
    pde = mf.solve(problem, times, bins=EDGES)
    results = [
        mf.compare(pde, mf.simulate(problem, times, bins=EDGES, n=500, runs=runs, seed=seed))
        for seed in range(seeds)
    ]
    # At a rate of 1%, three alarms in twenty have a chance of 0.001.
    assert sum(not result.agrees.all() for result in results) <= 2
    if runs == 8:
        mean = xr.concat(results, "seed").isel(time=-1).mean("seed")
        assert mean.expected_distance > 1.2 * mean.sampling_distance
        assert abs(mean.distance - mean.expected_distance) < 0.3 * mean.distance


def test_one_run_is_judged_by_the_predicted_spread(problem, pde):
    result = mf.compare(pde, mf.simulate(problem, [100], bins=EDGES, n=400, runs=1))
    assert result.verdict == "SGD agrees with the theory in Q and the density."
    assert result.Q_standard_error.equals(result.Q_std)
    faster = mf.simulate(problem.replace(tau=0.014), [100], bins=EDGES, n=400, runs=1)
    assert "disagrees with the theory in Q at t = [100.0]" in mf.compare(pde, faster).verdict


def test_one_run_has_rare_false_alarms_and_two_runs_are_sharp(make_problem):
    problem, times, runs = make_problem([1, 0], [[0.7, 0.2], [0, 0.7]], tau=0.03), [5, 20, 60], 100
    ode, sgd = (
        mf.solve_overlap(problem, times),
        mf.simulate(problem, times, n=400, runs=runs, method="reduced"),
    )
    one = mf.compare(ode, sgd.isel(run=0))
    assert one.agrees.all()
    # Every run has these limits, and `compare` widens them further by its allowances.
    alarms = (abs(sgd.Q - ode.Q) > one.Q_limit * one.Q_std).any(ode.Q.dims)
    assert alarms.sum() <= stats.binom.isf(1e-3, runs, 0.01)
    # The predicted spread has a standard error of 7%, as SGD's has, and errs on the wide side.
    assert abs(np.log(one.Q_std / sgd.Q.std("run")) - 0.05).max() < 0.35
    two = mf.compare(mf.solve_overlap(problem.replace(tau=0.022), times), sgd.isel(run=[0, 1]))
    assert not two.agrees.all()
    assert (two.Q_limit < 4).all()  # with their own spread alone it would be over 1,000


def test_runs_are_judged_before_their_first_step_and_between_two(make_problem):
    problem, n = make_problem([1, 0.6], [[0.8, 0.2], [0.1, 0.75]], tau=0.04), 400
    times = np.array([0.4, 0.6, 1.45]) / n
    sgd = mf.simulate(problem, times, n=n, runs=300, method="reduced")
    ode, predicted = mf.solve_overlap(problem, times), mf.fluctuations(problem, times, n=n)
    assert mf.compare(ode, sgd).agrees.all()  # at the first time all runs are alike, and behind
    assert (mf.compare(ode, sgd.isel(run=0)).Q_std > 0).all()
    # One step has heavy tails: by the plain variance, one run in twelve would be rejected.
    one = mf.compare(predicted, sgd.isel(run=0))
    alarms = (abs(sgd.Q - predicted.Q) > one.Q_limit * one.Q_std).any(predicted.Q.dims)
    assert alarms.sum() <= stats.binom.isf(1e-3, 300, 0.01)
    other = mf.solve_overlap(problem.replace({"initial.overlap": [[0.7, 0.2], [0.1, 0.75]]}), times)
    assert not mf.compare(other, sgd.isel(run=0)).agrees.any()


@pytest.mark.parametrize("times", [[0, 0.01], [0.01]])
def test_a_users_inexact_start_is_allowed_for_even_by_fluctuations(make_problem, times):
    problem, n, rng = (
        make_problem([1], [[0.6]], prior={"sparsity": [1]}),
        400,
        np.random.default_rng(1),
    )
    u, z = np.ones(n), rng.standard_normal((1, n))
    X = np.repeat((0.6 * u + 0.8 * z)[:, None, None], len(times), axis=1)
    X[:, -1, 0, 0] += 1e-6  # or they would be named as copies
    runs, predicted = mf.from_estimates(problem, X, u, times), mf.fluctuations(problem, times, n=n)
    result = mf.compare(predicted, runs)
    assert result.agrees.all()
    assert abs(result.Q_difference[-1]) > 10 * predicted.Q_std[-1]
    # To first order the start's overlap has the variance (1 − Q²)(1 − Q²/2)/n.
    np.testing.assert_allclose(result.Q_std, (0.64 * 0.82 / n) ** 0.5, rtol=0.25)


def test_without_a_prediction_one_run_leaves_Q_unjudged(make_problem):
    problem = make_problem([1], [[0.7]], score=lambda v: -(v**3))
    sgd = mf.simulate(problem, [20], bins=EDGES, n=400, runs=1)
    result = mf.compare(mf.solve(problem, [20], bins=EDGES, tol=1e-2), sgd)
    assert result.Q_distance.isnull().all()
    assert result.verdict.startswith("SGD agrees with the theory in the density. Q is not judged")
    with pytest.raises(mf.InputError, match=r"runs = 1.*fluctuations"):
        mf.compare(mf.solve_overlap(problem, [20]), sgd)
    predicted = mf.fluctuations(problem, [20], n=400)
    assert mf.compare(predicted, sgd).verdict == "SGD agrees with the theory in Q."
    assert not mf.compare(mf.fluctuations(problem.replace(tau=0.03), [20], n=400), sgd).agrees.any()
    with pytest.raises(mf.InputError, match="the same n"):
        mf.compare(predicted, mf.simulate(problem, [20], n=50, runs=1))


def test_Q_alone(problem):
    plain, times = problem.replace({"regularizer.strength": 0}), [0, 50, 100]
    sgd = mf.simulate(plain, times, n=1000, runs=16, method="reduced")
    result = mf.compare(mf.solve_overlap(plain, times), sgd)
    assert result.agrees.all()
    assert "distance" not in result
    faster = mf.compare(mf.solve_overlap(plain.replace({"tau": 0.012}), times), sgd)
    assert faster.agrees.values.tolist() == [True, False, False]


def test_order_and_selections(pde, sgd):
    result = mf.compare(pde, sgd)
    assert mf.compare(sgd, pde).identical(result)
    assert mf.compare(pde.transpose(*list(pde.dims)[::-1]), sgd).equals(result)
    for pair in (pde.sel(time=200), sgd), (pde, sgd.sel(time=200)):
        assert mf.compare(*pair).distance.equals(result.distance.sel(time=[200]))


def test_survives_saving(pde, sgd, tmp_path):
    result = mf.compare(pde, sgd)
    mf.save(result, tmp_path / "compare.nc")
    assert mf.load(tmp_path / "compare.nc").identical(result)


def test_refuses_what_it_cannot_align(problem, pde, sgd):
    def simulate(changes=None, times=(0,), bins=EDGES):
        return mf.simulate(problem.replace(changes or {}), times, bins=bins, n=50, runs=2)

    for other, message in [
        (simulate(times=[0, 1]), "same times"),
        (simulate(bins=EDGES[::2]), "same bins"),
        (simulate(bins=EDGES + 0.01), "same bins"),
        (simulate({"initial.overlap": [[0.6, 0]]}), "same estimates"),
        (simulate({"prior.sparsity": [0.5, 0.5]}), "same atoms"),
        (pde, "one of simulate"),
        (sgd.isel(atom=0), "lies along"),
        (sgd.isel(x1=slice(10)), "part of its density"),
        (sgd.isel(time=[]), "empty"),
        (sgd.drop_vars("counts"), "no counts"),
        (sgd.assign(Q=sgd.Q * np.nan), "NaN"),
        (sgd.Q, "give a result"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            mf.compare(pde, other)


def test_a_theory_of_unknown_error_is_refused(problem, sgd):
    with pytest.warns(mf.AccuracyWarning):
        rough = mf.solve(problem, [0, 100, 200], bins=EDGES, max_work=1e6)
    with pytest.raises(mf.InputError, match="would excuse any simulation"):
        mf.compare(rough, sgd)


def test_measures_keep_the_record_of_a_reduced_prior(problem):
    reduced = problem.replace(prior={"kind": "gaussian", "max_atoms": 6})
    pde, sgd = mf.solve(reduced, [1], tol=1e-2), mf.simulate(reduced, [1], n=200)
    for result in mf.compare(pde, sgd), mf.recovery(pde):
        assert result.reduction_error == reduced.prior.reduction_error > 0
        assert result.attrs["prior"] == pde.attrs["prior"]


def with_an_atom_a_row(problem, n):
    rows = np.linalg.qr(np.random.default_rng(0).laplace(size=(n, 2))).Q
    return problem.replace(prior={"matrix": rows, "max_atoms": n})


def test_the_verdict_says_where_sparse_bins_leave_no_power(problem):
    an_atom_a_row = with_an_atom_a_row(problem, 20)

    def compare(bins):
        sgd = mf.simulate(an_atom_a_row, [0], bins=bins)
        return mf.compare(mf.solve(an_atom_a_row, [0], bins=bins, tol=1e-2), sgd)

    fine, middling, coarse = (compare(np.linspace(-5, 5, count)) for count in (201, 41, 5))
    assert fine.distance_limit > 1.95
    assert "even of one estimate, has little or no power" in fine.verdict
    assert "t = [0.0] the test of the joint density has little or no power" in middling.verdict
    assert coarse.verdict == "SGD agrees with the theory in Q and the density."


def test_the_verdict_says_where_the_bins_miss_the_density(problem):
    pde, sgd = mf.solve(problem, [0], bins=[10, 11]), mf.simulate(problem, [0], bins=[10, 11], n=50)
    assert "the bins miss most of the density" in mf.compare(pde, sgd).verdict


def test_atoms_of_one_row_are_not_taken_for_straying(problem):
    """At t = 0 every run has the same Q, so counting is all the chance that there is."""
    an_atom_a_row = with_an_atom_a_row(problem.replace({"initial.overlap": [[0.6, 0]]}), 200)
    pde = mf.solve(an_atom_a_row, [0], bins=EDGES, tol=1e-2)
    result = mf.compare(pde, mf.simulate(an_atom_a_row, [0], bins=EDGES))
    np.testing.assert_allclose(result.expected_distance, result.sampling_distance, rtol=1e-3)
    assert (result.marginal_limit < 1.05 * result.marginal_distance).all()


@pytest.mark.parametrize(("rows", "runs"), [(1, 2), (1, 8), (3, 4), (50, 3)])
def test_a_runs_share_of_a_pooled_count_is_hypergeometric(rows, runs):
    pooled, share = np.arange(rows * runs + 1.0), np.arange(rows + 1)[:, None]
    chances = stats.hypergeom.pmf(share, rows * runs, pooled, rows)
    gaps = abs(share - pooled / runs)
    mean, variance = _dealt_deviation(pooled, np.array([rows]), runs)
    np.testing.assert_allclose(mean, (chances * gaps).sum(0), atol=1e-10)
    np.testing.assert_allclose(variance, (chances * (gaps - mean) ** 2).sum(0), atol=1e-10)


def test_stored_results_that_lost_their_functions(problem, tmp_path):
    changes = {"regularizer": None, "tau": lambda t: [0.04 / (1 + t / 20), 0.02]}
    problem = problem.replace(changes)
    mf.save(mf.solve_overlap(problem, [10, 30]), tmp_path / "ode.nc")
    mf.save(mf.simulate(problem, [10, 30], n=2000, method="reduced"), tmp_path / "sgd.nc")
    ode, sgd = mf.load(tmp_path / "ode.nc"), mf.load(tmp_path / "sgd.nc")
    assert mf.compare(ode, sgd).verdict == "SGD agrees with the theory in Q."
    other = problem.replace(tau=0.04, orthogonalization="lowdin", gradient="euclidean")
    verdict = mf.compare(mf.solve_overlap(other, [10, 30]), sgd).verdict
    assert verdict.endswith("The problems' keys differ in orthogonalization and tau.")
