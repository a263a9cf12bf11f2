"""The predicted spread of Q against exact cases, a product rule, and SGD's own."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.laguerre import laggauss

import meanfield_pde as mf
from meanfield_pde.finite_n.spread import sampled
from meanfield_pde.finite_n.spread.sampled import _Level, _scales
from meanfield_pde.finite_n.spread.step_covariance import StepCovariance
from validation.ensemble import sparse

RUNS = 400
TIMES = [4, 20]
L1 = {"kind": "l1", "strength": 0.5}


@pytest.fixture(scope="module")
def pair(make_problem):
    return make_problem([1, 0.6], [[0.8, 0.2], [0.1, 0.75]], tau=0.04)


@pytest.fixture(scope="module")
def wrong(pair):
    return mf.fluctuations(pair.replace(tau=0.03), TIMES, n=400)


@pytest.fixture
def small_reference(monkeypatch):
    """The spread under a penalty is sampled in dimensions a quarter as large as usual."""
    monkeypatch.setattr(sampled, "_LEAST_N", sampled._LEAST_N // 4)


def misfit(predicted, sgd):
    """The largest gap between the spreads, relative."""
    return abs(predicted.Q_std / sgd.Q.std("run", ddof=1) - 1).max().item()


@pytest.mark.parametrize(
    ("tau", "integral_of_square"),
    [
        (0.05, [0.025, 0.1, 25]),
        (
            {"times": [0, 20], "values": [0.05, 0.02], "interpolation": "step"},
            [0.025, 0.058, 4.042],
        ),
        (lambda t: 0.05 / np.sqrt(1 + t / 10), 0.025 * np.log([2, 5, 1001])),
    ],
)
def test_an_estimate_without_overlap_is_an_ornstein_uhlenbeck_process(
    make_problem, tau, integral_of_square
):
    problem = make_problem([0], [[0]], tau=tau)
    result = mf.fluctuations(problem, [0, 10, 40, 10_000], n=10**6)
    exact = np.sqrt(-np.expm1(-15 * np.append(0, integral_of_square)) / 10**6)
    np.testing.assert_allclose(result.Q_std.squeeze(), exact, rtol=0.01)
    assert result.is_linear.all()


@pytest.mark.parametrize("q", [0.3, 0.8, 0.99])
def test_the_covariance_of_a_step_has_its_heavy_tails(make_problem, q):
    """Gauss's rules are exact for Δ. Half of E c¹² lies beyond 9 standard deviations."""
    (c, c_weights), (z, z_weights), tau = laggauss(40), hermegauss(20), 0.05
    c, weights = c[:, None] / 2**0.5, np.outer(c_weights, z_weights / z_weights.sum())
    v = q * c + (1 - q * q) ** 0.5 * z
    step = tau * v**3 * c - (tau * v**4 + tau**2 * v**6 / 2) * q
    exact = (weights * step**2).sum() - (weights * step).sum() ** 2
    problem, n = make_problem([{"kind": "laplace"}], [[q]], score="x^3"), 20_000
    covariance = StepCovariance(problem, n)
    ours, kept = covariance(np.array([[q]]), np.array([tau]), np.zeros((1, 1)))
    assert ours.item() == pytest.approx(exact, rel=0.04)
    # The whole step at that n, which saturates, for a sample with |y|² = n.
    h = tau * v**3 / n
    whole = n * ((q + h * c) / np.sqrt(1 + 2 * h * v + n * h**2) - q)
    variance = (weights * whole**2).sum() - (weights * whole).sum() ** 2
    assert 1 - kept.item() == pytest.approx(1 - (variance / exact) ** 0.5, rel=0.25, abs=0.003)


@pytest.mark.parametrize("keys", [{}, {"score": "tanh"}, {"regularizer": L1}])
def test_along_a_source_without_overlap_only_its_variance_counts(make_problem, keys):
    def predicted(law, n):
        problem = make_problem([1, law], [[0.7, 0]], tau=0.02, **keys)
        return mf.fluctuations(problem, [5], n=n, runs=100, tol=1e-2)

    rare, gaussian = predicted(sparse(100), 10**5), predicted({"kind": "gaussian"}, 10**5)
    np.testing.assert_allclose(rare.Q_std, gaussian.Q_std, rtol=0.02)
    assert rare.is_linear.all()
    if "score" not in keys:  # at this n a large value times the spread is near 1, and x³ feels it
        with pytest.warns(mf.AccuracyWarning, match="heavy tails"):
            predicted(sparse(100), 300)


@pytest.mark.parametrize("q", [(0.5, 0), (0.02, 0.01), (0.3, 0.6)])
def test_the_covariance_of_a_step_has_the_coincidences_of_rare_values(make_problem, q):
    problem, q, tau = make_problem([sparse(30), sparse(100)], [q]), np.array(q), 0.02
    (z, z_weights), (first, second) = hermegauss(20), problem.sources
    c = np.stack(np.meshgrid(first.values, second.values, indexing="ij"), -1).reshape(-1, 1, 2)
    weights = np.outer(np.outer(first.probabilities, second.probabilities), z_weights).ravel()
    v = (c @ q + (1 - q @ q) ** 0.5 * z)[..., None]
    steps = (-tau * v**3 * c + (tau * v**4 - tau**2 * v**6 / 2) * q).reshape(-1, 2)
    exact = np.cov(steps.T, aweights=weights, ddof=0).diagonal()
    ours, _ = StepCovariance(problem, 1e9)(q[None], np.array([tau]), np.zeros((1, 2)))
    np.testing.assert_allclose(ours.diagonal(), exact, rtol=0.04)


SKEWED = {"values": [2, -0.5], "probabilities": [0.2, 0.8]}
# Sources, Q₀, other keys, times before and after many escapes, and an n with them and one without.
BARRIERS = {
    "a learned source is lost": (
        [SKEWED],
        [[0.8]],
        {"tau": 0.36, "score": "x^2"},
        [1, 1500],
        200,
        2000,
    ),
    "the second estimate": (
        [SKEWED, SKEWED],
        [[0.95, 0], [0, 0]],
        {"tau": 0.3, "score": "x^2"},
        [3, 600],
        200,
        1000,
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", BARRIERS)
def test_it_is_not_linear_once_runs_have_escaped_over_a_barrier(make_problem, name):
    sources, overlap, keys, times, n, large_n = BARRIERS[name]
    problem = make_problem(sources, overlap, **keys)
    with pytest.warns(mf.AccuracyWarning, match="barrier"):
        predicted = mf.fluctuations(problem, times, n=n)
    assert predicted.is_linear.values.tolist() == [True, False]
    sgd = mf.simulate(problem, times, n=n, runs=16, method="reduced")
    has_left = abs(sgd.Q - predicted.Q).max(("estimate", "source")) > 0.4
    assert has_left.any("run").values.tolist() == [False, True]
    assert mf.fluctuations(problem, times, n=large_n).is_linear.all()


def test_it_is_linear_again_when_the_runs_that_escaped_come_back(make_problem):
    tau = {"times": [0, 300], "values": [0.3, 0.6], "interpolation": "step"}
    with pytest.warns(mf.AccuracyWarning):
        result = mf.fluctuations(make_problem([SKEWED], [[0]], tau, "x^2"), [300, 400], n=300)
    assert result.is_linear.values.tolist() == [False, True]


@pytest.mark.long
def test_under_a_penalty_escapes_count_at_the_n_that_is_asked(make_problem):
    """In a reference dimension of 250, hardly a run would leave so soon."""
    problem = make_problem([SKEWED], [[0]], 0.35, "x^2", regularizer=L1 | {"strength": 0.02})
    with pytest.warns(mf.AccuracyWarning, match="barrier"):
        assert not mf.fluctuations(problem, [60], n=80, runs=100, tol=1e-2).is_linear.any()
    assert (mf.simulate(problem, [60], n=80, runs=100, bins=1).Q > 0.55).sum() >= 3


def test_it_warns_where_the_large_steps_of_heavy_tails_saturate(make_problem):
    problem = make_problem([{"kind": "laplace"}], [[0.9]], tau=0.02, score="x^3")
    with pytest.warns(mf.AccuracyWarning, match="heavy tails"):
        predicted = mf.fluctuations(problem, [5], n=100)
    assert misfit(predicted, mf.simulate(problem, [5], n=100, runs=100, method="reduced")) > 0.5
    assert mf.fluctuations(problem, [5], n=30_000).is_linear.all()


def test_in_its_first_steps_the_variance_grows_like_the_time(pair, small_reference):
    """Also before the first step of the runs that are sampled. A penalty has not acted yet."""
    times, n = [1e-5, 7e-4, 0.02], 10**6
    result = mf.fluctuations(pair.replace(regularizer=L1), times, n=n, runs=400, tol=1e-2)
    assert result.is_linear.all()
    np.testing.assert_allclose(result.Q_std, mf.fluctuations(pair, times, n=n).Q_std, rtol=0.2)


@pytest.mark.parametrize(
    "keys",
    [
        {"orthogonalization": "lowdin", "tau": [0.05, 0.02]},
        {"gradient": "tangent", "tau": {"times": [0, 20], "values": [0.06, 0.01]}},
        {"score": "x", "tau": 0.3, "sources.0.variance": 3, "sources.1.variance": 2},
    ],
)
def test_without_a_penalty_the_covariance_is_that_of_sgd(pair, wrong, keys):
    problem = pair.replace(keys)
    predicted = mf.fluctuations(problem, TIMES, n=400)
    sgd = mf.simulate(problem, TIMES, n=400, runs=RUNS, method="reduced")
    assert misfit(predicted, sgd) < 0.15
    covariance = predicted.Q_covariance[-1].values.reshape(4, 4)
    spread = predicted.Q_std[-1].values.ravel()
    np.testing.assert_allclose(covariance.diagonal(), spread**2)
    correlation = np.corrcoef(sgd.Q[:, -1].values.reshape(RUNS, 4).T)
    assert abs(correlation - covariance / np.outer(spread, spread)).max() < 3.5 / RUNS**0.5
    assert misfit(wrong, sgd) > 0.25


@pytest.mark.long
def test_under_l1_the_spread_is_that_of_sgd(pair, small_reference):
    """`validation.spread` has the other rules."""
    plain = pair.replace(orthogonalization="lowdin")
    problem = plain.replace(regularizer=L1)
    predicted = mf.fluctuations(problem, TIMES, n=200, runs=RUNS, tol=1e-2)
    sgd = mf.simulate(problem, TIMES, n=200, runs=RUNS, bins=1)
    assert misfit(predicted, sgd) < 0.15
    assert misfit(mf.fluctuations(plain, TIMES, n=200), sgd) > 0.25
    on_path = predicted.Q_std_path.sel(path_time=TIMES, method="nearest")
    np.testing.assert_allclose(on_path, predicted.Q_std, rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("penalty", [None, L1 | {"strength": 0.05}])
def test_it_warns_by_a_threshold_until_n_is_large(make_problem, small_reference, penalty):
    """At n = 200 some runs lose the source, and at a million none does."""
    problem = make_problem([1], [[0.45]], tau=0.05, regularizer=penalty)
    with pytest.warns(mf.AccuracyWarning, match=r"too large .* t = \[300.0\]"):
        small = mf.fluctuations(problem, [2, 300], n=200, runs=100, tol=1e-2)
    assert small.is_linear.values.tolist() == [True, False]
    ends = mf.simulate(problem, [300], n=200, runs=16, bins=1).Q
    assert ends.min() < 0.3 < 0.9 < ends.max()
    assert mf.fluctuations(problem, [2, 300], n=10**6, runs=100, tol=1e-2).is_linear.all()


def test_many_overlaps_raise_no_more_false_alarms_than_one():
    rng, nodes = np.random.default_rng(0), 300
    small, large = (_Level(n, rng.normal(0, n**-0.5, (200, nodes, 25)), []) for n in (500, 2000))
    expected = 0.0027 * nodes  # by three standard errors
    assert (~_scales(small, large, 500)).sum() <= expected + 4 * expected**0.5
    small.Q[:, :, 7] *= 2
    assert not _scales(small, large, 500).any()


@pytest.mark.long
def test_on_a_saddle_the_spread_ends_as_nan(make_problem):
    problem = make_problem([{"beta": 0, "variance": 3}], [[0]], tau=0.5, score="x")
    with pytest.warns(mf.AccuracyWarning, match="too large"):
        result = mf.fluctuations(problem, [1, 20, 1e4], n=10**6)
    # dQ/dt = (τ ω − τ²/2) Q, and a step's variance is τ² (1 + ω).
    exact = np.sqrt(0.75 / 1.75 * np.expm1(1.75 * result.time[:2]) / 10**6)
    np.testing.assert_allclose(result.Q_std[:2].squeeze(), exact, rtol=0.01)
    assert result.is_linear.values.tolist() == [True, False, False]
    assert result.Q_std[-1].isnull().all()


@pytest.mark.parametrize(("penalty", "times"), [(None, [0]), (L1, [0]), (L1, [0, 2])])
def test_it_starts_without_spread_and_survives_saving(pair, penalty, times, tmp_path):
    result = mf.fluctuations(pair.replace(regularizer=penalty), times, n=500, runs=100)
    assert result.Q_std[0].max() < 1e-12
    mf.save(result, tmp_path / "spread.nc")
    assert mf.load(tmp_path / "spread.nc").identical(result)


def test_refusals(pair):
    for problem, keywords, message in [
        (pair, {"n": 3}, "n = 3"),
        (pair, {"n": 500, "runs": 5}, "runs = 5"),
        (pair.replace(initial={"random": 2}), {"n": 500}, "ensemble"),
        (pair.replace(regularizer=L1), {"n": 500, "runs": 10**12}, "memory"),
    ]:
        with pytest.raises(mf.InputError, match=message):
            mf.fluctuations(problem, [1], **keywords)
