"""Estimates with little or no noise of their own, and free ones that are alike or at 0."""

import numpy as np
import pytest
from scipy.special import ndtr

import meanfield_pde as mf
from meanfield_pde.density.grid.joint import JointMethod
from meanfield_pde.density.ladder import RESOLUTIONS
from meanfield_pde.density.stops import OnALine
from validation.coupled_problems import case
from validation.deflation import EDGES, PAIR, RATE, TWO_RULES, committee, from_zero
from validation.reference.gaussian import exact_gaussian
from validation.reference.particles import particles
from validation.reference.solution import Marginals, true_error

ALIKE = [TWO_RULES[0], "c1 + 0.5*noise - v2"]


def gaps(ours, theirs):
    return Marginals.of(ours).gaps(Marginals.of(theirs), ours.weight.values).max(axis=1)


@pytest.mark.parametrize(
    ("tau", "keys"), [([0, RATE], {}), ([RATE, 0], {"orthogonalization": "lowdin"})]
)
def test_without_a_penalty_a_frozen_estimate_has_the_exact_gaussian(tau, keys):
    problem, times = PAIR.replace(keys, tau=tau, regularizer=None), np.array([30.0])
    result = mf.solve(problem, times, bins=EDGES)
    exact = exact_gaussian(problem.to_dict(), times, EDGES, nodes=8)
    assert true_error(result, exact) <= result.error.item() <= 1e-3


def test_a_tiny_rate_that_the_orthogonalization_moves_meets_particles():
    problem, times = PAIR.replace(tau=[RATE, 1e-5]), np.array([30.0])
    truth = particles(problem, times, EDGES, count=100_000, steps=40)
    for tau, is_right in (1e-5, True), (0, True), (1e-3, False):
        result = mf.solve(PAIR.replace(tau=[RATE, tau]), times, bins=EDGES, max_work=3e7)
        apart = Marginals.of(result).gaps(truth.solution, result.weight.values)
        assert (apart <= result.error.item() + 2 * truth.uncertainty).all() == is_right


def test_a_frozen_estimate_does_not_keep_the_others_from_a_steady_state():
    late = mf.solve(PAIR.replace(tau=[0, RATE]), [3e3, 1e8], bins=EDGES, tol=1e-2, max_work=3e7)
    assert abs(late.Q[1] - late.Q[0]).max() <= late.error.sum()
    np.testing.assert_allclose(late.Q[1, 0], PAIR.initial.overlap[0], atol=late.error[1].item())


@pytest.mark.parametrize("method", ["joint", "pairs"])
def test_a_frozen_estimate_stays_at_0_and_leaves_the_other_alone(method):
    options = {"bins": EDGES, "method": method, "tol": 1e-2}
    first = mf.solve(problem := from_zero(TWO_RULES, [0.5, 0]), [0.5], **options)
    result = mf.solve(problem, [1], start=first, **options)
    alone = mf.solve(from_zero(TWO_RULES[:1]), [1], bins=EDGES, tol=1e-2)
    assert gaps(result.isel(estimate=[0], partner=[0]), alone) <= result.error + alone.error
    joint = result["density" if method == "joint" else "pair_density"].values
    assert not np.delete(joint, 20, axis=-1).any()
    np.testing.assert_allclose(result.marginal[0, 1, :, 20], 4)
    assert not result.second_moment[0, 1].any()


@pytest.mark.long
def test_two_estimates_on_a_line_are_refused_a_grid_and_solved_without():
    start = {"overlap": [[0.2], [0.2]], "second_moment": [[0.3, 0.2999], [0.2999, 0.3]]}
    with pytest.raises(mf.RunError, match=r'estimates 1 and 2 move as one.*"pairs"'):
        mf.solve(from_zero(ALIKE, initial=start), [0.01])
    with pytest.warns(mf.AccuracyWarning, match="pairs' densities"):
        result = mf.solve(from_zero(ALIKE), [0.3], bins=EDGES, method="pairs")
    alone = mf.solve(from_zero(ALIKE[:1]), [0.3], bins=EDGES, tol=1e-2)
    assert gaps(result.isel(estimate=[1], partner=[0]), alone) <= result.error + alone.error


def test_a_start_on_a_line_widens_to_the_exact_gaussian():
    start = {"overlap": [[0.2], [0.1]], "second_moment": [[0.29, -0.23], [-0.23, 0.26]]}
    problem = from_zero(TWO_RULES, initial=start, regularizer=None)
    result, exact = mf.solve(problem, [1], bins=EDGES), mf.solve_overlap(problem, [1])
    Q, S = exact.Q.values[0], exact.second_moment.values[0]
    means, spreads = Q @ problem.prior.atoms.T, np.sqrt((S - Q @ Q.T).diagonal())
    masses = np.diff(ndtr((EDGES - means[..., None]) / spreads[:, None, None]))
    apart = abs(Marginals.of(result).mass[0] - masses).sum(axis=-1) @ problem.prior.weights
    assert apart.max() <= result.error.item() <= 1e-3


@pytest.mark.long
def test_four_hidden_units_meet_sgd():
    runs = mf.simulate(problem := committee(4), [4], n=2000, runs=8, bins=EDGES)
    assert mf.compare(mf.solve(problem, [4], bins=EDGES), runs).agrees.all()
    weaker = mf.solve(
        problem.replace({"regularizer.strength": 0.01}),
        [4],
        bins=EDGES,
        method="marginals",
        tol=0.1,
    )
    weaker.attrs["problem"] = runs.attrs["problem"]
    assert not mf.compare(weaker, runs).agrees.all()


def test_a_start_at_0_that_the_rule_never_leaves_is_refused():
    with pytest.raises(mf.InputError, match="Estimate 2 starts at 0"):
        mf.solve(from_zero(["c1 - v1", "(c1^2 - v2^2) * v2"]), [1])


def test_optimize_holds_a_rate_at_0():
    problem, over = PAIR.replace(regularizer=None), {"tau": [(0, 0), (0.001, 0.2)]}
    best = mf.optimize(problem, 30, over=over, knots=2)
    assert not best.tau_path[:, 0].any()
    assert best.tau_path[:, 1].all()
    assert mf.plot.schedule(best, log=True).axes[0].get_ylim()[0] < 0


def test_a_line_that_only_the_coarsest_run_sees_does_not_stop_a_solve(monkeypatch):
    follow = JointMethod._follow

    def erring(self, state, *arguments, **keywords):
        if self.resolution == RESOLUTIONS[0] and state.time:
            raise OnALine("estimates 1 and 2 move as one")
        return follow(self, state, *arguments, **keywords)

    problem = from_zero(ALIKE[:1])
    expected = mf.solve(problem, [1], bins=EDGES, tol=1e-2)
    monkeypatch.setattr(JointMethod, "_follow", erring)
    found = mf.solve(problem, [1], bins=EDGES, tol=1e-2)
    assert gaps(found, expected) <= found.error + expected.error


def test_strong_noise_keeps_a_closures_cells_fine():
    """Rare large sources make the cross drift fast against 1/τ, but the diffusion too."""
    problem = case("features", 1232, 38).problem
    joint, pairs = (mf.solve(problem, [1], method=each, tol=1e-2) for each in ("joint", "pairs"))
    assert gaps(pairs, joint) < 1e-3
