import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.equilibrium import stability

# β, τ_c, and the unstable and the stable overlap at τ = 0.01
TABLE = [
    (0, "0.059130167", 0.258095, 0.991208),
    (0.2, "0.052419874", 0.269245, 0.988963),
    (0.6, "0.031369870", 0.333779, 0.975161),
    (0.95, "0.10052188", 0.218726, 0.996528),
    (1, "0.16217926", 0.1972365, 0.998707),  # 0.19723650 is all but a tie at six digits
]


def three_values(m4):
    """The law on 0 and ±a with this fourth moment; its sixth is m4²."""
    return {"values": [-(m4**0.5), 0, m4**0.5], "probabilities": [0.5 / m4, 1 - 1 / m4, 0.5 / m4]}


def l1(strength):
    return {"kind": "l1", "strength": strength}


@pytest.mark.parametrize(("beta", "critical", "threshold", "stable"), TABLE)
def test_the_table(make_problem, beta, critical, threshold, stable):
    problem = make_problem([beta], [[0.5]])
    result = mf.learnability(problem).squeeze()
    assert f"{result.critical_tau.item():#.8g}" == critical
    assert result.threshold_overlap == pytest.approx(threshold, abs=5e-7)
    assert result.stable_overlap == pytest.approx(stable, abs=5e-7)

    branches = mf.steady_states(problem)
    expected = [stable, -stable, threshold, -threshold, 0]
    np.testing.assert_allclose(branches.Q.squeeze(), expected, atol=5e-7)
    assert branches.stable.values.tolist() == [True, True, False, False, True]


def test_the_two_cases_that_the_papers_condition_misses(make_problem):
    root = 3**0.5  # these values give m₄ = 2.5 and m₆ = 7
    light = {"values": [-root, -1, 0, 1, root], "probabilities": [0.125, 0.125, 0.5, 0.125, 0.125]}
    for source, score, expected in ((light, "-x^3", 0.01969), (three_values(10), "x^3", 0.12396)):
        result = mf.learnability(make_problem([source], [[0.5]], score=score))
        assert result.critical_tau.item() == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("score", ["-x^3", "tanh"])
@pytest.mark.parametrize("keys", [{}, {"regularizer": l1(0.01)}])
def test_sources_that_cannot_be_learned(make_problem, score, keys):
    sources = [0.6, {"kind": "laplace"}, {"kind": "gaussian"}]
    result = mf.learnability(make_problem(sources, [[0.5, 0, 0]], score=score, **keys))
    assert result.wrong_sign.values.tolist() == [False, True, False]
    assert result.learnable.values.tolist() == [True, False, False]
    assert (result.critical_tau[1:] == 0).all()
    assert result.stable_overlap[1:].isnull().all()


@pytest.mark.long
@pytest.mark.parametrize(
    ("score", "source"),
    [("-x^2", {"kind": "exponential"}), (np.sign, 0)],
)
def test_the_ode_learns_just_beyond_the_threshold_and_below_the_fold(make_problem, score, source):
    def final(start, tau=0.01):
        problem = make_problem([source], [[start]], tau, score)
        return mf.competition(problem).final_overlap.item()

    result = mf.learnability(make_problem([source], [[0.5]], score=score)).squeeze()
    threshold, stable = result.threshold_overlap.item(), result.stable_overlap.item()
    assert final(1.001 * threshold) == pytest.approx(stable, abs=1e-6)
    assert final(0.999 * threshold) == pytest.approx(0, abs=1e-5)
    assert abs(final(stable, 0.999 * result.critical_tau.item())) > 0.3
    assert final(stable, 1.001 * result.critical_tau.item()) == pytest.approx(0, abs=1e-5)


def test_a_linear_penalty_moves_no_fold(make_problem):
    penalty = {"function": lambda x: x, "kinks": [], "strength": 0.4}
    result = mf.learnability(make_problem([0], [[0.5]], regularizer=penalty)).squeeze()
    assert result.critical_tau == pytest.approx(0.059130167, abs=1e-9)
    assert result.stable_overlap == pytest.approx(0.991208, abs=5e-7)
    assert result.critical_strength == np.inf


@pytest.mark.filterwarnings("ignore::meanfield_pde.RunawayWarning")
@pytest.mark.parametrize(
    "prior",
    [
        {"sparsity": [0.3, 0.5]},
        {"atoms": 2**0.5 * np.array([[0.96, 0.28], [-0.28, 0.96]]), "weights": [0.5, 0.5]},
    ],
)
def test_the_stable_branch_ends_at_both_folds(make_problem, prior):
    problem = make_problem([0, 1], [[0.5, 0]], prior=prior, regularizer=l1(0.3))
    result = mf.learnability(problem).sel(source=1)

    def held(changes):
        branches = mf.steady_states(problem.replace(changes))
        return [Q for Q in branches.Q.values[branches.stable, 0, 0] if Q > 0.5]

    assert held({}) == [pytest.approx(result.stable_overlap.item(), abs=1e-8)]
    for key, fold in (
        ("tau", result.critical_tau),
        ("regularizer.strength", result.critical_strength),
    ):
        assert held({key: 0.9999 * fold.item()})
        assert not held({key: 1.0001 * fold.item()})


@pytest.mark.filterwarnings("ignore::meanfield_pde.RunawayWarning")
def test_the_critical_strength_tends_to_the_threshold_that_silences_the_signal(make_problem):
    """As τ → 0, x is Ψu shrunk by λ, with Ψ = |κ₄| Q³: it survives up to λ = |κ₄| / √ρ."""
    problem = make_problem([0], [[0.5]], 1e-6, prior={"sparsity": [0.3]}, regularizer=l1(2.15))
    limit = 1.2 / np.sqrt(0.3)
    assert 0.99 * limit < mf.learnability(problem).critical_strength.item() < limit
    assert mf.steady_states(problem).stable.values.tolist() == [True, True, False, False]


def test_strength_zero_still_gives_the_critical_strength(make_problem):
    none, some = (mf.learnability(make_problem([0], [[0.5]], regularizer=l1(s))) for s in (0, 0.2))
    assert none.critical_strength == some.critical_strength
    assert none.critical_tau == pytest.approx(0.059130167, abs=1e-9)


def user_defined(function, strength, kinks=(0,)):
    return {"function": function, "kinks": list(kinks), "strength": strength}


def one_sided(strength, sign=1):
    """Pushes x toward `sign`, from the other side of 0."""
    return user_defined(lambda x: -sign * (sign * x < 0.0), strength)


def stable_overlaps(problem):
    states = mf.steady_states(problem)
    Q = states.Q.values[states.stable].ravel()
    return Q[abs(Q) > 1e-9]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("entry", [1, -1])
def test_a_one_sided_penalty_holds_an_overlap_above_the_plain_critical_tau(
    make_problem, sign, entry
):
    prior = {"atoms": [[entry / 0.3**0.5], [0]], "weights": [0.3, 0.7]}
    problem = make_problem([0], [[0.5]], 0.075, prior=prior, regularizer=one_sided(2, sign))
    result = mf.learnability(problem).squeeze()
    assert result.learnable
    assert result.stable_overlap == pytest.approx(sign * entry * 0.4660, abs=5e-5)  # by Galerkin
    assert result.threshold_overlap == 0
    assert result.critical_tau == result.critical_strength == np.inf


@pytest.mark.parametrize("strength", [0, 0.1, 10])
def test_the_loss_of_the_threshold_is_no_critical_strength(make_problem, strength):
    keys = {"prior": {"sparsity": [0.3]}, "regularizer": one_sided(strength)}
    problem = make_problem([0], [[0.5]], 0.03, **keys)
    result = mf.learnability(problem).squeeze()
    assert result.critical_strength == np.inf
    assert result.stable_overlap == pytest.approx(stable_overlaps(problem).max(), abs=1e-8)
    assert (result.threshold_overlap == 0) == (strength == 10)


@pytest.mark.parametrize("kind", ["gaussian", "laplace"])
def test_a_penalty_alone_can_hold_an_overlap(make_problem, kind):
    problem = make_problem([{"kind": kind}], [[0.0]], 0.1, regularizer=one_sided(1))
    result = mf.learnability(problem).squeeze()
    assert result.learnable
    assert not result.wrong_sign
    assert result.stable_overlap == pytest.approx(mf.solve(problem, [200]).Q[-1].item(), abs=1e-3)


def test_a_prior_without_a_mean_keeps_its_folds_and_has_a_better_side(make_problem):
    prior = {"atoms": [[-2.0], [0.5]], "weights": [0.2, 0.8]}
    problem = make_problem([0], [[0.5]], 0.05, prior=prior, regularizer=one_sided(0.3))
    result = mf.learnability(problem).squeeze()
    assert result.stable_overlap == pytest.approx(max(stable_overlaps(problem), key=abs), abs=1e-8)
    for key, fold in (
        ("tau", result.critical_tau.item()),
        ("regularizer.strength", result.critical_strength.item()),
    ):
        assert len(stable_overlaps(problem.replace({key: 0.9999 * fold}))) == 1
        assert len(stable_overlaps(problem.replace({key: 1.0001 * fold}))) == 0


def test_a_push_holds_for_ever_only_the_source_with_the_largest_mean(make_problem):
    """Under a constant φ the densities are Gaussian, so their overlap has a closed form."""
    sparsity, fourth, sixth = np.array([[0.2, 0.4], [-2, -1.2], [16, 48 / 7]])

    def steady(Q, tau=0.1, strength=0.1):
        for _ in range(1000):
            t = 2 / (tau * (15 + 15 * fourth @ Q**4 + sixth @ Q**6))
            b, push = -t * fourth * Q**3, t * strength
            pull = b + push * sparsity**0.5
            square = b @ (2 * pull - b) + push**2
            Q = pull * 2 / (1 + np.sqrt(1 + 4 * square))
        return Q

    keys = {
        "prior": {"sparsity": sparsity},
        "regularizer": user_defined(lambda x: 0 * x - 1, 0.1, []),
    }
    result = mf.learnability(make_problem([1, 0], [[0.5, 0]], 0.1, **keys))
    first, second = np.eye(2)
    np.testing.assert_allclose(
        result.stable_overlap, [steady(first)[0], steady(second)[1]], atol=1e-8
    )
    assert result.critical_tau[1] == result.critical_strength[1] == np.inf
    for key in ("tau", "strength"):
        fold = result[f"critical_{key}"][0].item()
        assert [steady(first, **{key: f * fold}).argmax() for f in (0.999, 1.001)] == [0, 1]


def test_a_last_fixed_point_that_is_unstable_holds_nothing(make_problem, monkeypatch):
    """As past a Hopf point, which the crossing of G(Q) and Q does not show."""
    monkeypatch.setattr(stability, "growth_rate", lambda family, *_: family.tau - 0.02)
    result = mf.learnability(make_problem([0], [[0.5]], 0.03, regularizer=l1(0.01))).squeeze()
    assert not result.learnable
    assert result.critical_tau == pytest.approx(0.02)


def test_a_threshold_between_two_pushed_sources_is_where_the_density_changes_basin(make_problem):
    """Every start gains overlap with both, so no unstable state lies beside either axis."""
    keys = {
        "prior": {"sparsity": [0.3, 0.5]},
        "regularizer": {"kind": "nonnegative", "strength": 0.3},
    }
    problem = make_problem([0, 1], [[0.5, 0]], **keys)
    with pytest.warns(mf.AccuracyWarning, match="take over"):
        weaker, stronger = mf.learnability(problem).threshold_overlap.values

    def winner(start):
        run = mf.solve(problem.replace({"initial.overlap": [start]}), [800], tol=0.03, workers=1)
        return run.Q[-1].argmax("source").item()

    assert [winner([weaker + shift, 0]) for shift in (-0.05, 0.05)] == [1, 0]
    assert stronger == 0
    assert winner([0, 0]) == 1


def test_a_source_on_its_own_support_has_the_folds_that_it_has_alone(make_problem):
    betas, sparsity = [0.6, 0.8, 1], [0.05, 0.2, 0.4]
    keys = {"regularizer": l1(0.1)}
    together = mf.learnability(
        make_problem(betas, [[0.5, 0, 0]], prior={"sparsity": sparsity}, **keys)
    )
    for source, (beta, rho) in enumerate(zip(betas, sparsity, strict=True)):
        alone = mf.learnability(make_problem([beta], [[0.5]], prior={"sparsity": [rho]}, **keys))
        for name in "critical_tau", "critical_strength", "threshold_overlap", "stable_overlap":
            assert together[name][source] == pytest.approx(alone[name].item(), rel=1e-9)


@pytest.mark.filterwarnings(
    "ignore:Other sources take over", "ignore::meanfield_pde.RunawayWarning"
)
def test_a_strong_penalty_holds_a_source_by_an_atom_that_another_shares(make_problem):
    rows = 0.08**-0.5 * np.array([0.8, 0.6]), 0.16**-0.5 * np.array([0.6, -0.8]), [0, 0]
    prior = {"atoms": np.array(rows), "weights": [0.08, 0.16, 0.76]}
    problem = make_problem([0, 1], [[0.78, 0.58]], 0.02, prior=prior, regularizer=l1(1.8))
    found = mf.learnability(problem).sel(source=1)

    def held(strength):
        states = mf.steady_states(problem.replace({"regularizer.strength": strength}), bins=4)
        return [first for first, other in states.Q[states.stable, 0].values if first > abs(other)]

    assert held(1.8) == [pytest.approx(found.stable_overlap.item())]
    assert held(0.99 * found.critical_strength.item())
    assert not held(1.01 * found.critical_strength.item())
