"""`information_limit` against exact solutions, plain sums over dense grids, and the solvers."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp

import meanfield_pde as mf
from validation.information_limit import ICA, REGRESSION
from validation.reference import information_limit as plain
from validation.reference.information_limit import Law, continuous

DENSE = ICA.replace(prior={"kind": "gaussian"})
SIGNS = Law(np.array([-1.0, 1.0]), np.array([0.5, 0.5]))
SKEWED = Law(np.array([2, -0.5]), np.array([0.2, 0.8]))
ONE_SIDED = Law(np.array([0.3**-0.5, 0]), np.array([0.3, 0.7]))
ROWS = np.random.default_rng(0).exponential(size=400) * (np.arange(400) % 3 > 0)
ROWS /= np.mean(ROWS**2) ** 0.5


def close(ours, exact, error):
    """Require the reported error to cover the true one, and to be small."""
    assert (abs(ours - exact) <= error).all()
    assert (error < 1e-3 * exact).all()


def test_the_published_limits():
    limit = mf.information_limit(ICA, [10, 25, 50, 200])
    np.testing.assert_allclose(limit.mse, [0.14760, 0.038552, 0.012898, 0.0020564], 1e-4)
    np.testing.assert_allclose(limit.best_mse, [0.0093566, 0.00066681, 0.00010998, 4.561e-6], 1e-4)
    np.testing.assert_allclose(limit.mse, 2 - 2 * limit.Q)
    np.testing.assert_allclose(limit.best_denoised_mse, 1 - limit.best_Q**2)
    limit = mf.information_limit(REGRESSION, [0, 1, 3, 10])
    np.testing.assert_allclose(limit.mse, [1, 0.12046, 0.020755, 0.0041568], 1e-4)
    np.testing.assert_array_equal(limit.best_mse, limit.mse)


def test_under_a_dense_gaussian_prior_the_greedy_schedule_attains_it():
    def greedy(Q):
        psi, C = 1.2 * Q**3, 15 - 18 * Q**4 + 48 / 7 * Q**6
        tau = psi * (1 - Q * Q) / (C * Q)
        return tau, tau * psi * (1 - Q * Q) - tau**2 * C * Q / 2

    times = np.linspace(0, 300, 601)
    Q = solve_ivp(lambda _, Q: greedy(Q)[1], (0, 300), [0.6], t_eval=times, rtol=1e-12, atol=0).y[0]
    limit = mf.information_limit(DENSE, times[::100])
    close(limit.mse, 2 - 2 * Q[::100], limit.error)
    run = mf.solve_overlap(DENSE.replace(tau={"times": times, "values": greedy(Q)[0]}), limit.time)
    np.testing.assert_allclose(mf.recovery(run).mse[:, 0], limit.mse, 1e-5)


@pytest.mark.long
@pytest.mark.parametrize(
    ("prior", "our_prior", "source", "our_source", "f", "end"),
    [
        (ONE_SIDED, {"sparsity": [0.3]}, SIGNS, {"beta": 1}, np.tanh, 0.5),
        (
            *(continuous("laplace", 1, 0.3), {"kind": "laplace", "sparsity": [0.3]}),
            *(continuous("exponential"), {"kind": "exponential"}, np.square, 3),
        ),
        (
            *(continuous("exponential", 1, 0.5), {"kind": "exponential", "sparsity": [0.5]}),
            *(continuous("laplace", 2**0.5), {"kind": "laplace", "variance": 2}, np.tanh, 6),
        ),
        (
            *(continuous("uniform", 1, 0.2), {"kind": "uniform", "sparsity": [0.2]}),
            *(SKEWED, {"values": [2, -0.5], "probabilities": [0.2, 0.8]}, np.square, 0.5),
        ),
        (
            *(Law(ROWS, np.full(400, 1 / 400)), {"matrix": ROWS[:, None]}),
            Law(
                np.add.outer([-0.9, 0.9], continuous("uniform", 0.19**0.5, cells=4).values).ravel(),
                np.tile(continuous("uniform", cells=4).weights / 2, 2),
            ),
            *({"beta": 0.9}, np.tanh, 10),
        ),
    ],
    ids=["atoms", "laplace", "exponential", "uniform", "matrix"],
)
def test_other_priors_sources_and_scores(prior, our_prior, source, our_source, f, end):
    problem = ICA.replace(prior=our_prior, sources=[our_source], score=f)
    limit = mf.information_limit(problem, [end]).squeeze("time")
    for prefix, rate in ("", plain.score_rate(f, source)), ("best_", plain.best_rate(source)):
        snr, error = limit[f"{prefix}snr"].item(), limit[f"{prefix}error"].item()
        close(limit[f"{prefix}denoised_mse"].item(), plain.mmse(prior, snr), np.array(error))
        assert plain.time_between(prior, rate, 0.36 / 0.64, snr) == pytest.approx(end, 1e-5)


@pytest.mark.parametrize(
    "f", [lambda v: np.sin(3.4 * v), lambda v: v * v + v**3], ids=["peak", "sign"]
)
def test_a_smaller_overlap_or_its_opposite_may_learn_faster(f):
    source = {"values": [2, -0.5], "probabilities": [0.2, 0.8]}
    problem = DENSE.replace({"score": f, "sources": [source], "initial.overlap": [[0.97]]})
    limit, m = mf.information_limit(problem, [0, 0.01]), 1 - 0.97**2
    rate = limit.snr.diff("time").item() / 0.01
    assert rate == pytest.approx(plain.score_rate(f, SKEWED, 2001)(m), 1e-3)
    assert rate > 1.1 * plain.score_rate(f, SKEWED)(m)


@pytest.mark.parametrize("overlap", [0.6, -0.6])
def test_the_best_score_pulls_towards_the_sign_of_the_start(overlap):
    problem = DENSE.replace({"sources": [{"kind": "exponential"}], "initial.overlap": [[overlap]]})
    limit, source = mf.information_limit(problem, [0]), continuous("exponential")
    v, c = limit.v.values[:, None], source.values
    joint = np.exp(-((v - overlap * c) ** 2) / 1.28) * source.weights
    exact = (joint @ c / joint.sum(axis=1) - overlap * v[:, 0]) / 0.64
    np.testing.assert_allclose(limit.best_score[0], np.sign(overlap) * exact, atol=1e-6)


def test_regression_with_another_source_and_a_start():
    problem = REGRESSION.replace(
        prior={"kind": "gaussian"},
        sources=[{"kind": "uniform", "variance": 2}],
        initial={"overlap": -1.0, "second_moment": 3.0},
    )
    limit = mf.information_limit(problem, [0, 2])

    def of_the_residual(m):
        Q = np.linspace(-5, 5, 100_001)
        return np.max((2 - Q) ** 2 / (2 * (1 - Q) ** 2 + Q * Q * m / (1 - m) + 0.25))

    best = plain.best_rate_with_labels(continuous("uniform", 2**0.5, cells=8), 0.5)
    for snr, rate in (limit.snr, of_the_residual), (limit.best_snr, best):
        assert snr[0] == pytest.approx(0.5)
        time = plain.time_between(continuous("gaussian"), rate, *snr.values)
        assert time == pytest.approx(2, 1e-5)


def test_tiny_errors_keep_their_relative_accuracy():
    noiseless = REGRESSION.replace({"rule.noise": 0, "prior": {"kind": "gaussian"}})
    limit = mf.information_limit(noiseless, [0, 1, 30, 300, 1000])
    close(limit.mse[:-1], np.exp(-limit.time[:-1]), limit.error[:-1])
    assert (limit.mse[-1], limit.snr[-1]) == (0, np.inf)

    # On the sphere ds/dt = 1/(2 − 2Q), which is (1 + Q)/(2m).
    on_sphere = noiseless.replace(orthogonalization="lowdin", initial={"overlap": 0.6})
    last = mf.information_limit(on_sphere, [60]).denoised_mse.item()
    time = quad(lambda x: 2 / (1 + (1 - np.exp(x)) ** 0.5), np.log(last), np.log(0.64))[0]
    assert time == pytest.approx(60, 1e-6)


def test_atoms_are_known_exactly_after_a_finite_time():
    def mmse(s):  # of ±1: E sech(s + √s z)², which is e^(−s/2) E sech(√s z)
        part = quad(lambda h: np.exp(-h * h / (2 * s)) / np.cosh(h), 0, min(40, 9 * s**0.5))[0]
        return np.exp(-s / 2) * part * (2 / (np.pi * s)) ** 0.5

    signs = REGRESSION.replace(prior={"kind": "rademacher"})
    limit = mf.information_limit(signs, [0.1, 3, 100])
    np.testing.assert_allclose(limit.mse, [mmse(s) for s in limit.snr.values], 1e-5)
    assert limit.mse[-1] < 1e-80
    end = quad(mmse, 0, 80)[0]
    limit = mf.information_limit(signs.replace({"rule.noise": 0}), [0.999 * end, 1.001 * end])
    assert quad(mmse, 0, limit.snr[0])[0] == pytest.approx(0.999 * end, 1e-6)
    assert limit.mse.values.tolist() == [pytest.approx(mmse(limit.snr[0].item()), 1e-5), 0]


@pytest.mark.parametrize("score", ["x - x^3", lambda x: x - x**3], ids=["formula", "function"])
def test_a_score_that_vanishes_on_a_discrete_source_learns_exponentially(score):
    """x − x³ has Ψ = 2Q³ and C = 10 − 26Q⁴ + 16Q⁶, which is 4m near Q = 1."""
    problem = DENSE.replace(sources=[{"beta": 1}], score=score)
    limit = mf.information_limit(problem, [15, 80])

    def slowness(log_m):
        q = 1 - np.exp(log_m)
        return (10 + 10 * q - 16 * q * q) / (4 * q**3)

    times = [quad(slowness, np.log(m), np.log(0.64))[0] for m in limit.denoised_mse.values]
    np.testing.assert_allclose(times, limit.time, 1e-4)
    assert 0 < limit.best_mse[-1] < limit.mse[-1] < 1e-25


def test_a_faint_start_grows_as_in_online_pca():
    """With the variance 2, ds/dt = Q²/(1 + Q²) = s/(1 + 2s), and no score does better."""
    spiked = {"score": "x", "sources": [{"kind": "gaussian", "variance": 2}]}
    limit = mf.information_limit(DENSE.replace(spiked | {"initial.overlap": [[1e-100]]}), [50, 470])
    for s in limit.snr, limit.best_snr:
        np.testing.assert_allclose(np.log(s / 1e-200) + 2 * s, limit.time, 1e-7)


def test_starts_that_know_nothing_or_everything():
    def at(overlap, **keys):
        start = {"overlap": [[overlap]], "shape": "uniform"}
        return mf.information_limit(ICA.replace(initial=start, **keys), [0, 50])

    assert (at(0).best_mse == 2).all()
    assert (at(-1).mse == 0).all()
    with_a_mean = at(0, prior={"sparsity": [0.3]})
    assert with_a_mean.Q[0] == pytest.approx(0.3**0.5)
    rate = plain.score_rate(lambda v: v**3, continuous("uniform", cells=2))
    time = quad(lambda s: 1 / rate(plain.mmse(ONE_SIDED, s)), 0, with_a_mean.snr[1])[0]
    assert time == pytest.approx(50, 1e-6)


@pytest.mark.parametrize(
    "keys",
    [
        {"sources": [{"kind": "gaussian"}], "score": "tanh"},
        {"score": "x"},
        {"score": np.zeros_like},
    ],
)
def test_a_score_without_a_signal_keeps_the_start(keys):
    limit = mf.information_limit(DENSE.replace(keys), [1000])
    assert limit.mse.item() == pytest.approx(0.8, 1e-6)


def test_what_plays_no_part():
    others = {"tau": 1, "score": "x^3", "noise": "paper", "gradient": "tangent"}
    others |= {"initial.overlap": [[-0.6]], "regularizer": {"kind": "l1", "strength": 1}}
    ours, theirs = (mf.information_limit(p, [20]) for p in (DENSE, DENSE.replace(others)))
    np.testing.assert_array_equal(ours.mse, theirs.mse)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        (
            {"sources": [{"beta": 0}] * 2, "initial.overlap": [[0.5, 0]]},
            "one estimate and one source",
        ),
        ({"initial": {"random": 1}}, "never leaves it"),
        ({"initial": {"estimates": [np.arange(9.0)]}}, "n = 9"),
        ({"initial.shape": "uniform"}, "could beat the limit"),
        ({}, "times is missing"),
    ],
)
def test_refusals(keys, reason):
    with pytest.raises(mf.InputError, match=reason):
        mf.information_limit(DENSE.replace(keys))
