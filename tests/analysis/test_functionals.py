"""`expect`, `information` and `distance`, against exact laws, the moments and SGD."""

from functools import cache

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import meanfield_pde as mf
from meanfield_pde.analysis.functionals.distributions import Laws, Mixtures, distances, mixed
from validation.functionals import judged, judged_distance
from validation.reference.functionals import ExactLaw, gibbs_under_l1, normal
from validation.reference.gaussian import overlaps

pytestmark = pytest.mark.filterwarnings("ignore:.*No steady state exists at")

L1 = {"kind": "l1", "strength": 0.3}
SQUARE = "(x - u)^2"
FEW_ROWS = {"kind": "rademacher", "sparsity": [0.4, 0.5], "supports": "independent", "max_atoms": 6}


def problem_with(kind="gaussian", **keys):
    usual = {
        "tau": 0.02,
        "score": "-x^3",
        "sources": [{"beta": 0.0}],
        "prior": {"sparsity": [0.5]} | ({"kind": kind} if kind else {}),
        "initial": {"overlap": [[0.8]]},
    }
    return mf.Problem(**usual | keys)


def two_estimates(**keys):
    usual = {
        "sources": [{"beta": 0.0}, {"beta": 1.0}],
        "prior": {"kind": "gaussian", "sparsity": [0.2, 0.1], "supports": "independent"},
        "initial": {"overlap": [[0.1, 0.7], [0.7, 0.2]]},
    }
    return problem_with(**usual | keys)


def exact_law(*arguments):
    """An `ExactLaw` that computes each of its sums once."""
    law = ExactLaw(*arguments)
    law.expect, law.information = cache(law.expect), cache(law.information)
    return law


@cache
def without_a_penalty(kind):
    problem = problem_with(kind)
    Q = overlaps(problem.to_dict(), np.array([60.0])).item()
    return mf.solve(problem, [60]), ExactLaw(normal(Q, 1 - Q**2), kind, 0.5)


@cache
def under_l1(kind):
    states = mf.steady_states(problem_with(kind, regularizer=L1))
    A, B, D = (states[name][0].item() for name in "ABD")
    return states, exact_law(gibbs_under_l1(A, B, D, 0.02 * 0.3), kind, 0.5)


@cache
def over_time():
    return mf.solve(problem_with(regularizer=L1), [0, 40, 5000])


def assert_honest(rows):
    for name, value, true_error, error in rows:
        assert true_error <= min(error, 0.01 * abs(value) + 1e-8), name
        assert error <= 0.05 * abs(value) + 1e-8, name


def assert_agree(ours, theirs, names=("value",)):
    for name in names:
        error = ours.get(f"{name}_error", ours.error) + theirs.get(f"{name}_error", theirs.error)
        gap = abs(ours[name] - theirs[name])
        assert gap.size
        assert (gap <= error).all(), name


@pytest.mark.parametrize("kind", ["gaussian", None])
def test_the_normal_law_and_the_gibbs_density_have_their_exact_functionals(kind):
    (early, gaussian), (states, gibbs) = without_a_penalty(kind), under_l1(kind)
    assert_honest(judged(early, gaussian))
    assert_honest(judged(states.sel(branch=0), gibbs))
    assert_honest(judged_distance(early, states.sel(branch=[0]), gaussian.distance(gibbs)))


def test_a_late_time_has_the_functionals_of_the_gibbs_density():
    late, (states, gibbs) = over_time().sel(time=5000), under_l1("gaussian")
    assert_honest(judged(late, gibbs))
    mean = mf.information(late).posterior_mean.squeeze().sel(x=slice(-5, 5))
    np.testing.assert_allclose(mean, gibbs.posterior_mean(mean.x), atol=0.01)
    apart = mf.distance(states.sel(branch=0), over_time())
    assert apart.time.values.tolist() == [0, 40, 5000]
    assert (apart.conditional_total_variation.diff("time") < 0).all()
    assert apart.conditional_total_variation[-1] <= apart.error[-1] < 2e-3


def test_a_dense_gaussian_prior_has_the_closed_forms():
    result = mf.solve(problem_with(prior={"kind": "gaussian"}), [0, 300])
    ours, Q = mf.information(result), overlaps(problem_with().to_dict(), result.time.values)[:, 0]
    assert (abs(ours.entropy - stats.norm.entropy()) <= ours.error).all()
    assert (abs(ours.mutual_information + np.log(1 - Q**2) / 2) <= ours.error).all()
    assert (abs(ours.denoised_mse - (1 - Q**2)) <= ours.denoised_mse_error).all()
    assert ours.error.max() < 2e-3


@pytest.mark.parametrize("method", ["joint", "marginals"])
@pytest.mark.filterwarnings("ignore::meanfield_pde.AccuracyWarning")
def test_two_estimates_have_the_moments_of_their_matched_sources(method):
    result = mf.solve(two_estimates(regularizer=L1), [20], tol=2e-2, method=method, bins=20)
    ours, measured = mf.expect(result, SQUARE), mf.recovery(result)
    assert measured.matched_source.values.tolist() == [[2, 1]]
    assert (abs(ours.value - measured.mse) <= ours.error).all()
    np.testing.assert_allclose(ours.value, measured.mse, rtol=0.01)
    other = mf.expect(result, "x * u", source=1)
    assert (abs(other.value - result.Q.sel(source=1)) <= other.error).all()


@cache
def two_at_the_start():
    return mf.solve(two_estimates(), [0], bins=20)


def test_conditional_keeps_a_selected_estimate():
    result = two_at_the_start().sel(estimate=2)
    assert mf.conditional(result, [[0, 1]]).estimate.item() == 2


def test_the_other_entries_are_mixed_out():
    """Given u₁, x is normal with one variance or another, as u₂ is zero or not."""
    result = two_at_the_start().sel(time=0, estimate=1)
    deviations, x = np.sqrt(0.5 + np.array([0, 0.49 / 0.1])), np.linspace(-25, 25, 5001)

    def entropy(variances):
        spreads = np.sqrt(deviations[:, None] ** 2 + variances[0]).ravel()
        density = np.outer([0.9, 0.1], variances[1]).ravel() @ stats.norm.pdf(
            x, 0, spreads[:, None]
        )
        return -np.trapezoid(density * np.log(density), x)

    exact = entropy(([0, 0.01 / 0.2], [0.8, 0.2])) - entropy(([0], [1]))
    ours = mf.information(result, source=1)
    assert abs(ours.mutual_information - exact) <= ours.error < exact / 2


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*not orthogonal")
@pytest.mark.parametrize(
    ("prior", "shape"),
    [
        (FEW_ROWS, "laplace"),
        ({"kind": "laplace", "sparsity": [0.3, 0.4]}, "uniform"),
        ({"matrix": np.random.default_rng(0).laplace(size=(5000, 2))}, "gaussian"),
    ],
    ids=["few rows", "disjoint", "matrix"],
)
def test_any_prior_and_start_give_the_moments(prior, shape):
    start = {"overlap": [[0.7, 0.3]], "shape": shape}
    result = mf.solve(two_estimates(prior=prior, initial=start), [0, 5], tol=2e-2)
    for g, exact in ("x * u", result.Q.sel(source=1)), ("x^2 + u^2", 2):
        ours = mf.expect(result, g)
        assert (abs(ours.value - exact) <= ours.error).all()
        assert ours.error.max() < 0.02


def test_a_rule_starts_as_a_point_and_may_end_as_one(pytestconfig):
    problem = mf.load_problem(pytestconfig.rootpath / "examples/lasso.toml")
    result = mf.solve(problem, [0, 3], tol=1e-2)
    start, errors = mf.information(result).sel(time=0), mf.expect(result, SQUARE)
    assert (start.entropy.item(), start.mutual_information.item()) == (-np.inf, 0)
    assert start.denoised_mse.item() == pytest.approx(1, abs=1e-4)
    assert mf.expect(result, "x != 0").value.values.ravel() == pytest.approx([0, 1])
    assert (abs(errors.value - mf.recovery(result).mse) <= errors.error).all()
    exact = problem.replace({"rule.noise": 0, "regularizer": None, "prior": {"sparsity": [0.2]}})
    for point in mf.solve(exact, [200], tol=1e-2), mf.steady_states(exact):
        assert np.isinf(mf.information(point).error).all()
        assert (error := mf.expect(point, "abs(x - u)")).value <= error.error < 2e-4


def test_stages_files_and_sweeps_give_the_numbers_of_a_plain_result(tmp_path):
    whole, problem = over_time(), problem_with(regularizer=L1)
    first = mf.solve(problem, [0, 10], tol=1e-2)
    second = mf.solve(problem, [40], start=first, tol=1e-2)
    mf.save(mf.join([first, second]), tmp_path / "joined.nc")
    plain, joined = mf.expect(whole, SQUARE), mf.expect(mf.load(tmp_path / "joined.nc"), SQUARE)
    assert_agree(plain, joined)
    assert joined.value[-1] == mf.expect(second, SQUARE).value
    grid = {"regularizer.strength": [0, 0.3]}
    swept = mf.sweep(mf.solve, problem, grid, times=[40], tol=1e-2, workers=1)
    ours = mf.information(swept)
    assert ours.entropy.dims == ("regularizer.strength", "time", "estimate")
    assert_agree(ours.isel({"regularizer.strength": 1}), mf.information(whole), ["entropy"])
    apart = mf.distance(whole.sel(time=[40]), swept)
    assert ((apart.total_variation > apart.error).values.ravel() == [True, False]).all()
    assert not mf.distance(swept, swept).wasserstein.any()
    mf.save(ours, tmp_path / "information.nc")
    assert mf.load(tmp_path / "information.nc").identical(ours)


def test_many_times_have_an_error_at_each():
    result = mf.solve(problem_with(None), np.linspace(0, 60, 400), bins=10).isel(time=[7, 211])
    ours, Q = mf.expect(result, SQUARE), overlaps(problem_with().to_dict(), result.time.values)
    assert (abs(ours.value - (2 - 2 * Q[:, 0])) <= ours.error).all()
    assert ours.error.max() < 1e-3


def within(centre, radius, variance):
    return np.diff(stats.norm.cdf([centre - radius, centre + radius], 0, variance**0.5)).item()


@cache
def at_the_start():
    """x = 0.6 u + 0.8 z, and a tenth of the entries have the variance 10."""
    prior = {"kind": "gaussian", "sparsity": [0.1]}
    return mf.solve(problem_with(prior=prior, initial={"overlap": 0.6}), [0])


@pytest.mark.parametrize(
    ("g", "exact"),
    [
        ("abs(u - 3) < 0.05", 0.1 * within(3, 0.05, 10)),
        (lambda x, u: (u - 6) ** 2 < 1e-4, 0.1 * within(6, 0.01, 10)),
        ("abs(x) < 1e-4", 0.1 * within(0, 1e-4, 4.24) + 0.9 * within(0, 1e-4, 0.64)),
        ("abs(x - 2) < 0.005", 0.1 * within(2, 0.005, 4.24) + 0.9 * within(2, 0.005, 0.64)),
        ("abs(x - u) < 0.01", 0.1 * within(0, 0.01, 2.24) + 0.9 * within(0, 0.01, 0.64)),
        (
            "(abs(x - 2) < 0.01) * (abs(u - 3) < 0.01)",
            0.1 * within(3, 0.01, 10) * within(0.2, 0.01, 0.64),
        ),
        ("exp(-(u - 3)^2 / 2e-4)", 0.1 * np.sqrt(2e-4 * np.pi) * stats.norm.pdf(3, 0, 10**0.5)),
    ],
)
def test_a_narrow_window_is_not_stepped_over(g, exact):
    ours = mf.expect(at_the_start(), g)
    assert abs(ours.value - exact) <= ours.error < exact / 100


def test_the_error_covers_the_tails_that_a_steep_function_needs():
    for rate in 2, 2.5, 3:
        ours = mf.expect(at_the_start(), f"exp({rate} * x)")
        exact = np.exp(rate**2 / 2 * np.array([4.24, 0.64])) @ [0.1, 0.9]
        assert abs(ours.value - exact) <= ours.error


def test_selections_and_kept_variables_give_the_numbers_of_the_whole():
    whole, calls = over_time(), [(mf.expect, SQUARE), (mf.conditional, [0, 1])]
    middle = whole.time.values[1]
    for call, argument in calls:
        parts = whole.sel(time=[middle]), whole.where(whole.time == middle, drop=True)
        ours, *others = (call(each, argument) for each in (whole.sel(time=middle), *parts))
        for other in others:
            xr.testing.assert_allclose(ours, other.sel(time=middle))
    keywords = {"keep": ["equation_steps"], "workers": 1}
    problem, grid = problem_with(None, regularizer=L1), {"tau": [0.02]}
    assert mf.conditional(mf.sweep(mf.solve, problem, grid, times=[5], **keywords), [0]).error > 0
    states = mf.sweep(mf.steady_states, problem, grid, **keywords)
    np.testing.assert_allclose(mf.expect(states, "x * u").value, states.Q[..., 0], atol=1e-4)
    assert mf.conditional(mf.steady_states(problem), [0]).stable[0]


@pytest.mark.long
@pytest.mark.parametrize(
    ("sparsity", "tau", "strength"), [(0.3255, 0.01991, 0.3179), (0.2705, 0.016086, 0.3998)]
)
def test_the_error_holds_where_two_resolutions_agree_by_chance(sparsity, tau, strength):
    prior, penalty = {"kind": "gaussian", "sparsity": [sparsity]}, L1 | {"strength": strength}
    problem = problem_with(tau=tau, prior=prior, regularizer=penalty)
    state = mf.steady_states(problem).sel(branch=0)
    A, B, D = (state[name].item() for name in "ABD")
    exact = exact_law(gibbs_under_l1(A, B, D, tau * strength), "gaussian", sparsity)
    for result in state, mf.solve(problem, [100 / tau]):
        assert [row for row in judged(result, exact) if row[2] > row[3]] == []


def test_quantiles_that_meet_in_a_far_tail_leave_the_error_as_it_was():
    """A stretch by 1e-4 moves a uniform law on [1, 3] by about that, whatever 1e-9 of it does."""
    x = np.array([np.linspace(1, 3, 5), 3 + np.arange(5) * np.spacing(3.0)])
    below = np.array([np.linspace(0, 1 - 1e-9, 5), np.linspace(1 - 1e-9, 1, 5)])
    (laws,) = mixed(Mixtures.each(Laws(x, below, np.array([0, 2]))))
    assert distances(laws, laws.stretched(1e-4)).max() == pytest.approx(2e-4, rel=0.01)


def test_a_result_without_the_law_is_solved_again():
    whole, _ = without_a_penalty("gaussian")
    with pytest.warns(mf.InputWarning, match="solved again"):
        again = mf.expect(whole.drop_vars("law_masses"), SQUARE)
    xr.testing.assert_allclose(again, mf.expect(whole, SQUARE))


def test_other_priors_have_no_distance_given_u():
    apart = mf.distance(without_a_penalty("gaussian")[0], without_a_penalty(None)[0])
    assert "conditional_wasserstein" not in apart
    assert apart.total_variation > 0.1


@pytest.mark.parametrize("kind", ["gaussian", None])
def test_sgd_confirms_each_functional_and_refutes_another_penalty(kind):
    problem = problem_with(kind, regularizer=L1 | {"strength": 0.5}, tau=0.03)
    pde, sgd = mf.solve(problem, [30], bins=40), mf.simulate(problem, [30], bins=40, n=1200, runs=8)
    wrong = mf.solve(problem.replace(regularizer=None), [30], bins=40)
    names = "entropy", "mutual_information", "denoised_mse"
    assert_agree(mf.information(pde), told := mf.information(sgd), names)
    assert_agree(mf.expect(pde, "abs(x) < 0.1"), near_zero := mf.expect(sgd, "abs(x) < 0.1"))
    right, off = mf.distance(pde, sgd), mf.distance(wrong, sgd)
    assert right.total_variation <= right.error
    assert right.wasserstein <= right.wasserstein_error < off.wasserstein
    assert ("conditional_wasserstein" in right) == (kind is None)
    for pair in (
        (mf.information(wrong), told, names),
        (mf.expect(wrong, "abs(x) < 0.1"), near_zero),
    ):
        with pytest.raises(AssertionError):
            assert_agree(*pair)


def test_g_may_be_a_formula_or_any_function():
    result, _ = without_a_penalty(None)
    forms = "where(0 < x <= 1, −x², 2^-1)", lambda x, _: -(x**2) if 0 < x <= 1 else 0.5
    typed, scalar = (mf.expect(result, g).value.item() for g in forms)
    assert typed == scalar
    assert mf.expect(result, lambda *_: 3).value.item() == pytest.approx(3, abs=1e-7)


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (3, "give a function"),
        ("x * v", "'v' at character 5 is unknown"),
        ("x > 0 and u > 0", r"\* for 'and'"),
        ("-" * 500 + "x", "at most 100"),
        ("x / u", "gives -?inf at x = "),
        (lambda x: x, "fails with TypeError"),
        (lambda x, _: 1j * x, "maps x and u to a real"),
    ],
)
def test_a_bad_g_is_refused(g, message):
    with pytest.raises(mf.InputError, match=message):
        mf.expect(without_a_penalty(None)[0], g)


def test_results_without_a_law_or_a_common_time_are_refused():
    result, states = over_time(), under_l1("gaussian")[0]
    reduced = mf.simulate(problem_with(), [1], n=50, runs=2, method="reduced")
    damaged = result.assign(law_faces=-result.law_faces)
    for call, message in [
        (lambda: mf.information(mf.solve_overlap(problem_with(), [1])), "result of solve_overlap"),
        (lambda: mf.information(result, source=2), "source = 2"),
        (lambda: mf.information(reduced), "lack their last coordinates"),
        (lambda: mf.information(damaged), "damaged"),
        (lambda: mf.distance(result, reduced), "lack their histograms"),
        (lambda: mf.distance(result, states), "2 stable branches"),
        (lambda: mf.distance(result, result.assign_coords(time=[1, 2, 3])), "share no time"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            call()
