"""The analyses for sources of any variance, the score x and the penalty `nonnegative`."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from validation.reference.oja import spikes


def oja(omega, tau):
    return np.sqrt(max(0, (omega - tau / 2) / (omega + omega * tau / 2)))


def late(problem, start):
    """The overlaps of a lone estimate at t = 1e6."""
    velocity = FokkerPlanck(problem).overlap_velocity
    run = solve_ivp(
        lambda t, Q: velocity(t, Q[None])[0], (0, 1e6), start, "LSODA", rtol=1e-8, atol=1e-11
    )
    return run.y[:, -1]


@pytest.fixture(scope="module")
def sparse_pca(pytestconfig):
    return mf.load_problem(pytestconfig.rootpath / "tests/data/reference/rules/sparse-pca.toml")


@pytest.mark.parametrize("omega", [0.2, 0.25, 0.2501, 1])
def test_ojas_rule(make_problem, omega):
    problem, Q = make_problem(spikes(1 + omega), [[1e-6]], 0.5, "x"), oja(omega, 0.5)
    result, states = mf.learnability(problem), mf.steady_states(problem, bins=10)
    assert result.critical_tau == pytest.approx(2 * omega, rel=1e-12)
    assert result.stable_overlap.fillna(0) == pytest.approx(Q, abs=1e-9)
    np.testing.assert_allclose(states.Q.values.ravel(), [Q, -Q, 0] if Q else [0], atol=1e-7)
    if abs(omega - 0.25) > 0.01:
        assert states.growth_rate[-1] == pytest.approx(0.5 * (omega - 0.25))
        assert mf.competition(problem).final_overlap == pytest.approx(Q, abs=1e-6)
    if Q:
        assert result.threshold_overlap == 0


def test_the_sign_of_the_score_picks_the_variances(make_problem):
    plus, minus = (
        mf.learnability(make_problem(spikes(0.6, 1, 1.5), [[0.5] * 3], 0.1, score))
        for score in ("x", "-x")
    )
    np.testing.assert_allclose([plus.critical_tau, minus.critical_tau], [[0, 0, 1], [0.8, 0, 0]])
    assert plus.wrong_sign.values.tolist() == [True, False, False]


@pytest.mark.long
@pytest.mark.parametrize("penalty", [None, {"kind": "l1", "strength": 1e-6}])
@pytest.mark.parametrize("k", [1, 2])
def test_k_estimates_learn_the_k_largest_variances(make_problem, k, penalty):
    start = [[0.01, 0.5, 0.1], [0.01, 0.1, 0.5]][:k]
    problem = make_problem(spikes(3, 2, 1.5), start, 0.5, "x", regularizer=penalty)
    result, expected = mf.learnability(problem), [oja(2, 0.5), oja(1, 0.5)][:k]
    np.testing.assert_allclose(result.critical_tau, [4, 2 * (k > 1), 0], rtol=1e-4)
    np.testing.assert_allclose(result.stable_overlap[:k], expected, atol=1e-5)
    ends = abs(mf.competition(problem).final_overlap)
    np.testing.assert_allclose(ends, np.eye(k, 3) * np.c_[expected], atol=3e-3)


@pytest.mark.parametrize(
    ("score", "source"),
    [("-x^3", {"beta": 1, "variance": 0.9}), ("tanh", {"kind": "laplace", "variance": 1.3})],
)
def test_the_critical_tau_ends_learning(make_problem, score, source):
    problem = make_problem([source], [[0.5]], score=score)
    result = mf.learnability(problem)
    assert late(problem, [1e-3]) == pytest.approx(result.stable_overlap.item())
    below, above = (problem.replace(tau=f * result.critical_tau.item()) for f in (0.99, 1.01))
    assert late(below, [0.95]) > 0.01 > 1e-6 > abs(late(above, [0.95]))


def test_a_source_is_held_beside_its_axis(make_problem):
    """The first source's pull unsettles the second one's axis, but does not take over."""
    skewed = {"values": [2.0, -0.5], "probabilities": [0.2, 0.8], "variance": 0.888}
    sources = [{"kind": "laplace", "variance": 0.915}, skewed]
    problem = make_problem(sources, [[0.1, 0.5]], 0.02)
    steady = late(problem, [0.1, 0.5])
    assert 0.01 < steady[0] < steady[1]
    assert mf.learnability(problem).stable_overlap[1] == pytest.approx(steady[1])
    states = mf.steady_states(problem, bins=10)
    assert abs(states.Q[states.stable] - steady).max("source").min() < 1e-7


def test_equal_variances_give_a_continuum(make_problem):
    problem, Q = make_problem(spikes(2, 2), [[0.3, 0.4]], 0.5, "x"), oja(1, 0.5)
    np.testing.assert_allclose(mf.competition(problem).final_overlap, [[0.6 * Q, 0.8 * Q]])
    assert mf.learnability(problem).learnable.all()
    assert mf.phase_portrait(problem, [0], points=2).boundary_slope.isnull().all()
    for start, count in ([[0.3, 0.4]], 5), ([[0.3, 0.4], [0.1, -0.2]], 1):
        with pytest.warns(mf.AccuracyWarning, match="continuum"):
            states = mf.steady_states(problem.replace({"initial.overlap": start}), bins=10)
        assert states.stable.values.tolist() == [False] * count
        np.testing.assert_allclose(np.linalg.norm(states.Q[0], axis=1), Q)


def test_unequal_variances_bend_the_boundary(make_problem):
    problem = make_problem([{"beta": 1, "variance": 0.9}, 1], [[0.5, 0.1]], 0.02)
    curve = mf.phase_portrait(problem, [0], points=2).boundary.sel(quadrant=1).values
    for point in curve[[30, 60, 90]]:
        sides = [late(problem, point + shift).argmax() for shift in ([1e-3, -1e-3], [-1e-3, 1e-3])]
        assert sides == [0, 1]
    with pytest.raises(mf.InputError, match="variance 1"):
        mf.plot.learnable_region(mf.learnability(problem))


@pytest.mark.parametrize("order", [1, -1])
def test_the_boundary_may_end_on_a_sources_threshold(make_problem, order):
    """Starts below the threshold of the one source fall towards 0, and then go to the other."""
    sources = [{"beta": 0, "variance": 1.16}, {"beta": 0, "variance": 0.95}][::order]
    problem = make_problem(sources, [[0.5, 0.4]], 0.018)
    curve = mf.phase_portrait(problem, [0], points=2).boundary.sel(quadrant=1).values
    threshold = mf.learnability(problem).threshold_overlap.max().item()
    assert np.sort(curve[0]) == pytest.approx([0, threshold], abs=1e-5)
    assert np.hypot(*curve[-1]) == pytest.approx(1)
    for point in curve[[30, 60, 90]]:
        sides = [late(problem, point + shift).argmax() for shift in ([1e-3, -1e-3], [-1e-3, 1e-3])]
        assert sides == [0, 1]


@pytest.mark.parametrize("start", [1e-7, 0.3])
def test_sparse_pca_learns_from_any_start(sparse_pca, start):
    result = mf.learnability(sparse_pca)
    assert result.threshold_overlap == 0
    end = mf.competition(sparse_pca.replace({"initial.overlap": [[start]]}))
    for Q in end.final_overlap, mf.solve(sparse_pca, [100]).Q:
        assert Q.item() == pytest.approx(result.stable_overlap.item(), abs=1e-3)


def test_l1_holds_a_spike_that_the_plain_rule_loses(sparse_pca):
    problem = sparse_pca.replace({"sources.0.variance": 1.24})
    result = mf.learnability(problem).squeeze()
    assert 0 < result.threshold_overlap < result.stable_overlap
    held = problem.replace({"initial.overlap": [[0.8]]})
    assert pytest.approx(result.stable_overlap.item(), abs=1e-3) == mf.solve(held, [600]).Q
    assert mf.competition(held.replace(tau=1.02 * result.critical_tau.item())).final_source == 0


@pytest.mark.parametrize(("strength", "limit"), [(0.2, 0.25), (0.54, 0.54**2 / 0.5)])
def test_where_no_overlap_turns_unstable_under_l1(sparse_pca, strength, limit):
    """At ω = τ/2 while the density holds the norm, and at λ²/τ once its tails run away."""
    below, above = (
        sparse_pca.replace({"sources.0.variance": 1 + f * limit, "regularizer.strength": strength})
        for f in (0.99, 1.01)
    )
    assert mf.learnability(below).threshold_overlap > 0
    assert mf.learnability(above).threshold_overlap == 0


def test_the_mirror_image_is_no_solution_under_nonnegative(make_problem):
    penalty = {"kind": "nonnegative", "strength": 0.1}
    problem = make_problem([0], [[0.8]], 0.03, regularizer=penalty)
    states = mf.steady_states(problem)
    Q = states.Q.values.ravel()
    assert abs(Q[:, None] + Q).min() > 1e-3
    assert mf.learnability(problem).stable_overlap == pytest.approx(Q[0])
    measured = mf.recovery(states)
    for sign, branch in (1, Q.argmax()), (-1, Q.argmin()):
        start = problem.replace({"initial.overlap": [[0.8 * sign]]})
        run = mf.solve(start, [600], tol=1e-4)
        assert states.stable[branch]
        assert pytest.approx(Q[branch], abs=1e-4) == run.Q
        assert mf.competition(start).final_overlap == pytest.approx(Q[branch], abs=3e-3)
        assert measured.sign[branch] == sign
        assert measured.mse[branch] == pytest.approx(mf.recovery(run).mse.item(), abs=3e-4)
