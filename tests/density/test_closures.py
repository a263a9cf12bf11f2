"""The closures against exact laws, the joint density and particles."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import ndtr

import meanfield_pde as mf
from meanfield_pde.density.closure import atom_step
from validation.reference.coefficients import Quadrature
from validation.reference.gaussian import gaussian_masses
from validation.reference.solution import STORED, Marginals, Solution


def pair_masses(result):
    widths = np.diff(result.pair_edge)
    return result.pair_density.values * np.outer(widths, widths)


def weighted_gap(ours, theirs, result):
    """At each time, for masses (time, pair, atom, bin, bin)."""
    return (abs(ours - theirs).sum((-2, -1)) @ result.weight.values).max(1)


def marginal_gap(result, other):
    return Marginals.of(result).gaps(Marginals.of(other), result.weight.values).max(1)


@pytest.mark.parametrize(("name", "tol"), [("competition-l1", 1e-3), ("lowdin-tanh-mcp", 1e-2)])
def test_two_estimates_by_pairs_have_the_joint_density(keys_of, name, tol):
    result = mf.solve(mf.Problem(**keys_of(name)), method="pairs", tol=tol)
    ours = Solution(result.Q.values, result.R.values, pair_masses(result)[:, 0])
    gap = Solution.stored(name).distance(ours, result.weight.values)
    assert (gap < np.minimum(result.density_error, tol)).all()


@pytest.mark.parametrize("method", ["pairs", "marginals"])
def test_one_estimate_needs_no_closure(keys_of, method):
    result = mf.solve(mf.Problem(**keys_of("strong-l1")), method=method, tol=1e-4)
    ours = Solution.of_first_estimate(result)
    assert (Solution.stored("strong-l1").distance(ours, result.weight.values) < result.error).all()
    assert not result.closure_error.any()
    assert "pair_density" not in result


def test_ten_estimates_stay_gaussian_without_a_penalty(keys_of):
    problem = mf.Problem(**keys_of("many/ten-l1", regularizer=None))
    result = mf.solve(problem, [0, 20], bins=24, tol=1e-3)
    Q, edges, u = mf.solve_overlap(problem, [0, 20]).Q.values, result.edge.values, result.u.values
    means, S = Q @ u.T, np.eye(10) - Q @ Q.mT
    spread = np.sqrt(np.einsum("tii->ti", S))[..., None, None]
    exact = Marginals(Q, 0 * S, np.diff(ndtr((edges - means[..., None]) / spread)))
    gaps = Marginals.of(result).gaps(exact, result.weight.values).max(1)
    assert (gaps < result.error + 1e-7).all()
    assert result.error.max() < 1e-3
    planes = [
        [gaussian_masses(m, S[1][np.ix_(pair, pair)], [edges] * 2, 8) for m in means[1, pair, :].T]
        for pair in combinations(range(10), 2)
    ]
    (gap,) = weighted_gap(pair_masses(result)[1:], np.array(planes), result)
    assert gap < result.density_error[1] < 1e-2
    assert result.pair_grids == 0


@pytest.fixture(scope="module")
def three():
    return mf.load_problem(STORED / "joint/three-l1.toml")


@pytest.fixture(scope="module")
def joint():
    with np.load(STORED / "joint/three-l1.npz") as file:
        return dict(file)


@pytest.fixture(scope="module")
def by_pairs(three):
    return mf.solve(three, method="pairs")


def gap_to(result, joint):
    mass = joint["mass"]
    marginals = np.stack([mass[:, 0].sum(-1), mass[:, 0].sum(-2), mass[:, 1].sum(-2)], axis=1)
    theirs = Marginals(joint["Q"], joint["R"], marginals)
    return Marginals.of(result).gaps(theirs, result.weight.values).max(1)


def test_pairs_are_within_their_error_of_the_joint_density(by_pairs, joint):
    result = by_pairs
    assert (gap_to(result, joint) < result.error / 2).all()
    assert (weighted_gap(pair_masses(result), joint["mass"], result) < result.density_error).all()


def test_marginals_warn_and_say_how_far_off_they_are(three, joint):
    with pytest.warns(mf.AccuracyWarning, match=r'reached an error of .* give method = "pairs"'):
        result = mf.solve(three, method="marginals")
    assert (gap_to(result, joint) < result.error).all()
    assert gap_to(result, joint).max() < 2e-3  # over 3e-3 with the others taken to be normal
    assert result.closure_error.max() > 1e-2  # so the warning is not that of the cells
    assert "density_error" not in result


def test_a_tolerance_beyond_the_closure_warns_without_refining_in_vain(three, joint):
    with pytest.warns(mf.AccuracyWarning, match="not tol = 1e-06, because the closure"):
        result = mf.solve(three, [20], method="pairs", tol=1e-6)
    assert result.closure_error > result.error / 2
    assert result.state_resolution < 5


def test_the_interaction_brings_the_pairs_closer(three, by_pairs, joint, monkeypatch):
    def gap(result):
        return weighted_gap(pair_masses(result), joint["mass"], result)[-1]

    advance = atom_step._PairStep.advance_pair
    monkeypatch.setattr(atom_step._PairStep, "advance_pair", lambda *a: advance(*a[:-1], 0.0))
    assert gap(by_pairs) < 0.75 * gap(mf.solve(three, method="pairs"))


@pytest.mark.parametrize("name", ["four-l1", "ten-l1"])
def test_many_estimates_agree_with_particles(name):
    """At the first time. `validation.closures --only stored` goes on to the last."""
    problem = mf.load_problem(STORED / f"many/{name}.toml")
    result = mf.solve(problem, problem.to_dict()["output"]["times"][:1])
    with np.load(STORED / f"many/{name}.npz") as file:
        theirs = Marginals(file["Q"][:1], file["R"][:1], file["marginal"][:1])
        uncertainty = file["uncertainty"]
    gaps = Marginals.of(result).gaps(theirs, result.weight.values).max(0)
    assert (gaps[:2] < 3e-3).all()
    assert gaps[2] < uncertainty[2]
    pairs, atoms = result.sizes["pair"], result.sizes["atom"]
    assert (result.pair_grids < pairs * atoms / 10) == (name == "ten-l1")

    mass, marginal = pair_masses(result), Marginals.of(result).mass
    assert mass.min() >= 0
    assert (
        list(result.pair[:4])
        == [*(f"x{i}_x{j}" for i, j in combinations(result.estimate.values, 2))][:4]
    )
    for pair, (i, j) in enumerate(combinations(range(result.sizes["estimate"]), 2)):
        for along, axis in (i, -1), (j, -2):
            missing = abs(mass[:, pair].sum(axis) - marginal[:, along]).sum(-1)
            assert (missing < result.outside_mass + 1e-5).all()


@pytest.mark.long
@pytest.mark.parametrize(
    "changes",
    [
        {"initial.shape": "uniform"},
        {"initial.shape": "laplace", "regularizer": None},
        {"prior": {"kind": "gaussian", "sparsity": [0.2] * 4}},
    ],
    ids=["uniform start", "laplace start", "continuous prior"],
)
def test_under_gram_schmidt_the_first_two_ignore_the_third(keys_of, changes):
    """So their joint density is an exact reference. A rough start's is not: z has three entries."""
    four = mf.Problem(**keys_of("many/four-l1", output={"limits": [-6, 6], "bins": 24}))
    overlap = four.initial.overlap[:3].copy()
    if "initial.shape" in changes:  # a third row orthogonal to the others leaves their start alone
        overlap[2] -= np.linalg.lstsq(overlap[:2].T, overlap[2])[0] @ overlap[:2]
    three = four.replace({"initial.overlap": overlap, **changes})
    result = mf.solve(three, [0, 4], method="pairs")
    two = mf.solve(three.replace({"initial.overlap": overlap[:2]}), [0, 4], tol=3e-3)
    first = result.sel(estimate=[1, 2], partner=[1, 2])
    assert (marginal_gap(first, two) < result.error + two.error).all()
    gap = weighted_gap(pair_masses(result)[:, :1], Solution.of(two).mass[:, None], result)
    assert (gap < result.density_error + two.density_error).all()
    assert result.density_error.max() < 0.05


def test_a_rough_start_has_its_bends(make_problem):
    """R at t = 0 is E[x sgn(x)ᵀ] of the start, which linear regression would miss."""
    overlap = [[0.5, 0.35, 0.1], [0.4, 0.45, 0.15], [0.15, 0.25, 0.45]]
    problem = make_problem([1] * 3, overlap, regularizer={"kind": "l1", "strength": 1})
    problem = problem.replace({"initial.shape": "uniform", "prior.sparsity": [0.1] * 3})
    result = mf.solve(problem, [0], method="marginals", tol=0.5, bins=8)
    z = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (400_000, 3))
    x = (problem.prior.atoms @ problem.initial.overlap.T)[:, None] + z @ problem.initial.spread
    R = np.einsum("a,ani,anj->ij", problem.prior.weights, x, np.sign(x)) / len(z)
    assert abs(result.R[0] - R).max() < 4 / len(z) ** 0.5
    assert result.closure_error > 4 / len(z) ** 0.5  # the bends matter that much


def test_the_penalty_lambda_x_changes_nothing(keys_of):
    keys = keys_of("many/four-l1", regularizer={"function": lambda x: x, "strength": 0.5})
    result = mf.solve(mf.Problem(**keys), [20], method="marginals", bins=8)
    assert (
        abs(result.Q - mf.solve_overlap(mf.Problem(**keys).replace(regularizer=None), [20]).Q).max()
        < result.error
        < 1e-2
    )


@pytest.mark.long
def test_an_exact_closure_is_not_blamed_for_the_error_of_its_cells():
    """Without noise the law is a narrow Gaussian, where the cruder run differs by its cells."""
    rule = {"formula": ["c1 - v1", "c1 - v2 + 0.3*(c1 - v1)"]}
    start = {"overlap": [[0.3], [0.1]], "second_moment": np.eye(2)}
    problem = mf.Problem(tau=0.5, rule=rule, prior={"sparsity": [0.2]}, initial=start)
    result = mf.solve(problem, [20], bins=np.linspace(-5, 5, 41), method="pairs")
    assert abs(result.Q - mf.solve_overlap(problem, [20]).Q).max() < result.error < 1e-2
    assert result.closure_error == 0


def test_a_runaway_estimate_is_flagged_among_others(make_problem):
    penalty = {"kind": "l1", "strength": 1}
    problem = make_problem([0, 1, 1, 1], np.diag([0.1, 0.8, 0.8, 0.8]), regularizer=penalty)
    problem = problem.replace({"prior.sparsity": [0.3, 0.2, 0.2, 0.2]})
    with pytest.warns(mf.RunawayWarning, match="Estimate 1 "):
        result = mf.solve(problem, [300], bins=8)
    assert result.runaway.values.tolist() == [[True, False, False, False]]
    assert abs(result.Q[0, 0, 0] - 0.06312) < result.error  # of that estimate alone
    assert result.pair_grids == 0


SPARSE_PCA = {
    "tau": 0.16,
    "score": "x",
    "sources": [{"kind": "gaussian", "variance": variance} for variance in (1.6, 2.6)],
    "prior": {"sparsity": [0.34, 0.47]},
    "gradient": "tangent",
    "regularizer": {"kind": "l1", "strength": 0.2},
    "initial": {"overlap": [[-0.52, -0.26], [0.02, 0.37]]},
}


@pytest.mark.parametrize(
    ("changes", "most"),
    [({}, 3.5e-3), ({"regularizer.strength": 1e-4, "initial.shape": "laplace"}, 1e-2)],
    ids=["from a penalty", "from the start"],
)
def test_one_estimate_passes_its_skewness_and_tails_on_to_another(changes, most):
    """Bends that take the other estimate to be normal are off by over twice `most`."""
    problem = mf.Problem(**SPARSE_PCA).replace(changes)
    with warnings.catch_warnings(action="ignore"):
        joint, closed = (
            mf.solve(problem, [6, 12, 24], method=m, tol=0.05) for m in ("joint", "marginals")
        )
    assert (marginal_gap(closed, joint) < np.minimum(closed.error, most)).all()


def test_the_error_holds_where_the_cruder_closure_crosses_the_true_one():
    """At t = 9.8 the two differ by a third of the true error, and before and after by more."""
    changes = {
        "tau": 0.103,
        "gradient": "euclidean",
        "prior.sparsity": [0.0835, 0.129],
        "regularizer": {"kind": "huber", "strength": 0.23, "scale": 0.33},
        "initial": {"overlap": [[0.696, -0.411], [0.44, 0.746]], "shape": "laplace"},
    }
    problem = mf.Problem(**SPARSE_PCA).replace(changes)
    with warnings.catch_warnings(action="ignore"):
        joint = mf.solve(problem, [9.8], tol=0.01)
        closed, early = (mf.solve(problem, [t], method="marginals", tol=0.05) for t in (9.8, 9.3))
        continued = mf.solve(problem, [9.8], start=early, method="marginals", tol=0.05)
    for result in closed, continued:
        assert 5e-3 < marginal_gap(result, joint) < result.error


def test_the_error_covers_what_a_rough_start_ties_together(make_problem):
    """Without a penalty x = Q u + M z + a normal noise, where dM/dt = A M."""
    overlap = [[-0.1, -0.8, 0.46], [0.71, -0.25, -0.19], [-0.37, -0.32, -0.72]]
    skewed = [{"values": [3, -1 / 3], "probabilities": [0.1, 0.9]}] * 3
    problem = make_problem(skewed, overlap, 0.045, "x^2").replace({"initial.shape": "uniform"})
    with warnings.catch_warnings(action="ignore"):
        result = mf.solve(problem, [14], method="pairs", bins=60)
    coefficients = Quadrature(problem.to_dict())

    def rate(_, y):
        Q, M = y.reshape(2, 3, 3)
        A, B, _ = coefficients(Q)
        return np.ravel([A @ Q + B, A @ M])

    start = np.ravel([overlap, problem.initial.spread])
    Q, M = solve_ivp(rate, (0, 14), start, rtol=1e-8, atol=1e-10).y[:, -1].reshape(2, 3, 3)
    omega, variance = np.arange(1, 600) * np.pi / 20, 1 - (Q**2).sum(1) - (M**2).sum(1)
    waves = np.sinc(3**0.5 / np.pi * M[..., None] * omega).prod(1) / omega
    waves *= np.exp(-np.outer(variance, omega**2) / 2)
    x = result.edge.values - (Q @ result.u.values.T)[..., None]
    below = x / 40 + np.einsum("iw,iaxw->iax", waves, np.sin(x[..., None] * omega)) / 20
    exact = Marginals(Q[None], 0 * Q[None], np.diff(below)[None])
    assert 1e-3 < Marginals.of(result).gaps(exact, result.weight.values).max() < result.error


@pytest.fixture(scope="module")
def twenty(make_problem):
    overlap = 0.25 * np.cos(np.arange(20.0)[:, None])
    return make_problem([1], overlap, 0.1, regularizer={"kind": "l1", "strength": 0.2})


def test_twenty_estimates_fit_the_budget_that_their_grids_need(twenty):
    result = mf.solve(twenty, [0.5], method="marginals", bins=8, max_work=2e7)
    alone = mf.solve(twenty.replace({"initial.overlap": twenty.initial.overlap[:1]}), [0.5], bins=8)
    assert marginal_gap(result.sel(estimate=[1], partner=[1]), alone) < result.error < 1e-2


def test_the_order_of_more_estimates_than_a_tile_holds_does_not_matter(twenty):
    problem, keywords = (
        twenty.replace(orthogonalization="lowdin"),
        {"method": "marginals", "bins": 8},
    )
    turned = problem.replace({"initial.overlap": problem.initial.overlap[::-1]})
    ours, theirs = (mf.solve(each, [0.5], **keywords) for each in (problem, turned))
    np.testing.assert_allclose(ours.marginal, theirs.marginal[:, ::-1], atol=1e-10)
    np.testing.assert_allclose(ours.R, theirs.R[:, ::-1, ::-1], atol=1e-10)
