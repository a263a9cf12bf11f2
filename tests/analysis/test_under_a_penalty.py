"""`competition`, `staircase` and `phase_portrait` by the density, against what they do not use."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.text import Text
from scipy.linalg import block_diag

import meanfield_pde as mf
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.analysis.long_run import basin_edges, density_ending, ending_options
from meanfield_pde.analysis.long_run.bisection import Bracket, confirmed
from meanfield_pde.analysis.long_run.blocks import independent_blocks
from meanfield_pde.analysis.long_run.start_velocity import StartVelocity

ONES = np.ones((2, 2))


@pytest.fixture(scope="module")
def l1(make_problem):
    def make(sources, overlap, tau, strength, **keys):
        penalty = {"kind": "l1", "strength": strength}
        return make_problem(sources, overlap, tau, regularizer=penalty, **keys)

    return make


def test_a_faint_penalty_gives_the_odes_results(l1):
    problem = l1([0.2, 1], [[0.4, 0.5], [0.2, 0.3]], 0.01, 1e-7)
    ours, ode = (mf.competition(p, tol=0.01) for p in (problem, problem.replace(regularizer=None)))
    assert ode.final_source.values.tolist() == [2, 0]
    for name in "final_source", "runaway", "recovered":
        xr.testing.assert_equal(ours[name], ode[name])
    np.testing.assert_allclose(ours.arrival_time, ode.arrival_time, rtol=ours.error.item())
    for name in "final_overlap", "peak_overlap":
        np.testing.assert_allclose(ours[name], ode[name], atol=ours.error.item())


def test_the_arrival_after_a_long_plateau_is_that_of_a_fine_solve(l1):
    problem = l1([0], [[0.386]], 0.02, 0.1)
    result = mf.competition(problem)
    arrival = result.arrival_time.item()
    fine = mf.solve(problem, [arrival / 2, 1.1 * arrival], tol=1e-4)
    assert fine.Q[0] < 0.45
    assert arrival == pytest.approx(mf.recovery(fine).time_to_overlap.item(), result.error.item())
    assert result.error <= 3e-3


@pytest.mark.parametrize(("factor", "runaway"), [(0.97, False), (1.03, True)])
def test_a_lost_estimate_runs_away_beyond_the_closed_form(l1, factor, runaway):
    result = mf.competition(l1([0], [[0.1]], 0.01, factor * 0.01 * 15 / 2**0.5))
    assert (result.final_source.item(), result.runaway.item()) == (0, runaway)
    np.testing.assert_array_equal(result.final_overlap, np.nan if runaway else 0)


def test_a_runaway_does_not_hide_an_estimate_that_arrives_much_later(l1):
    problem = l1([1, 0], np.diag([0.02, 0.42]), 0.02, 0.4, prior={"sparsity": [0.5, 0.1]})
    result = mf.competition(problem, method="joint", tol=0.02)
    assert result.runaway.values.tolist() == [True, False]
    assert result.final_source.values.tolist() == [0, 2]
    alone = mf.solve(problem.replace({"initial.overlap": [[0, 0.42]]}), [3000])
    assert result.arrival_time[1] == pytest.approx(mf.recovery(alone).time_to_overlap.item(), 0.02)
    with pytest.warns(mf.RunawayWarning, match="Estimate 1"):
        states = mf.steady_states(problem, bins=4)
    assert states.sizes["branch"] == 0
    assert states.estimate_runaway.values.tolist() == [True, False]
    assert states.final_source.values.tolist() == [0, 2]


def test_an_estimate_that_seems_to_run_away_while_it_is_pushed_comes_back(l1):
    problem = l1([0.2, 1], 0.3 * ONES, 0.003, 0.05, prior={"sparsity": [0.1, 0.1]})
    with pytest.warns(mf.RunawayWarning, match="Estimate 2"):
        mf.solve(problem, [1400], bins=1, tol=0.1)
    assert mf.competition(problem, tol=0.03).final_source.values.tolist() == [2, 1]


def test_the_largest_tau_from_a_good_start_is_the_gibbs_fold(l1):
    problem = l1([0], [[0.9]], 0.01, 0.5, prior={"sparsity": [0.1]})
    result, fold = mf.staircase(problem, [0.08, 0.1]), mf.learnability(problem).critical_tau
    xr.testing.assert_equal(result.critical_tau, fold)
    assert result.recovered.values.tolist() == result.decoupled.values.tolist() == [1, 0]
    assert abs(result.tau_max - fold) <= result.tau_max_error <= 3e-3 * fold


@pytest.mark.parametrize("bias", [-0.3, -0.004, 0, 0.02, 0.3])
@pytest.mark.parametrize("guess", [None, 0.1, 0.5])
def test_a_bracket_covers_the_error_of_its_trials(bias, guess):
    found, error = confirmed(
        lambda x, refinement: x < 0.4 + bias / 6**refinement, Bracket(0, 1), 1e-3, 8, guess
    )
    assert abs(found.good - 0.4) <= error <= 1e-3


def test_a_start_on_a_threshold_is_not_given_an_outcome_in_silence(l1, monkeypatch):
    monkeypatch.setattr(ending_options, "_SPARE_REFINEMENTS", 0)
    # The threshold without a penalty, from the closed form.
    with pytest.warns(mf.AccuracyWarning, match="At tau = 0.01"):
        result = mf.competition(l1([0], [[0.258095]], 0.01, 1e-9), tol=0.02)
    assert result.error > 0.02


def test_an_interrupt_keeps_the_rates_that_are_done(l1, monkeypatch):
    problem, refined = l1([1], [[0.6]], 0.01, 0.1), density_ending.DensityEnding.refined

    def interrupt_the_smallest(runs, report):
        if runs._problem.tau < 0.02:
            raise KeyboardInterrupt
        return refined(runs, report)

    monkeypatch.setattr(density_ending.DensityEnding, "refined", interrupt_the_smallest)
    with pytest.raises(mf.RunError) as stop:
        mf.staircase(problem, [0.01, 0.03, 0.3], tol=0.03)
    assert stop.value.partial.recovered.to_series().to_dict() == {0.03: 1, 0.3: 0}
    assert stop.value.partial.tau_max.isnull()


def test_an_interrupt_keeps_the_blocks_that_are_done(l1, monkeypatch):
    refined = density_ending.DensityEnding.refined

    def interrupt_the_second(runs, report):
        if runs._problem.initial.overlap.item() == 0.7:
            raise KeyboardInterrupt
        return refined(runs, report)

    monkeypatch.setattr(density_ending.DensityEnding, "refined", interrupt_the_second)
    with pytest.raises(mf.RunError) as stop:
        mf.competition(l1([1, 1], [[0, 0.6], [0.7, 0]], 0.03, 0.1), tol=0.03)
    assert stop.value.partial.final_source.to_series().to_dict() == {1: 2}


def test_blocks_by_the_closure_end_as_each_does_alone(l1):
    start = block_diag([[0.6, 0.3], [0.3, 0.6]], 0.45 * ONES)[[0, 2, 1, 3]]
    problem = l1([1, 0.9, 0.95, 0.3], start, 0.02, 0.3, prior={"sparsity": [0.1, 0.2, 0.1, 0.3]})
    assert [block.problem.k for block in independent_blocks(problem)] == [2, 2]
    # A method that is named takes the problem whole.
    whole, alone = (mf.competition(problem, method=name, tol=0.03) for name in ("pairs", "auto"))
    assert (whole.recovered, whole.runaway.sum()) == (3, 1)
    for name in "final_source", "runaway":
        xr.testing.assert_equal(whole[name], alone[name])
    for name in "arrival_time", "final_overlap", "peak_overlap":
        xr.testing.assert_allclose(whole[name], alone[name], rtol=3e-3, atol=1e-3)
    assert (whole.arrival_time != alone.arrival_time).all()


@pytest.mark.parametrize(
    "keys",
    [
        {"score": "x^2"},
        {"sources.0": {"kind": "exponential"}},
        {"regularizer": {"function": lambda x: np.minimum(x, 0), "kinks": [0], "strength": 1}},
        {"prior": {"atoms": [[1, 1], [1, -1]], "weights": [0.5, 0.5]}},
        {"initial.overlap": [[0.6, 1e-9], [0, 0.6]]},
    ],
)
def test_estimates_that_can_meet_are_not_parted(l1, keys):
    problem = l1([1, 0], 0.6 * np.eye(2), 0.02, 0.3)
    assert [len(independent_blocks(p)) for p in (problem, problem.replace(keys))] == [2, 1]


@pytest.mark.parametrize(
    "keys",
    [
        {"initial.shape": "uniform"},
        {"initial.shape": "laplace", "orthogonalization": "lowdin"},
        {"prior": {"kind": "laplace", "sparsity": [0.3, 0.5]}},
    ],
)
def test_the_field_is_the_first_move_of_a_sample_of_the_start(l1, keys):
    """What the penalty adds to it, by the algorithm's own step on a large sample."""
    Q, count = np.array([[0.6, 0.2], [0.5, -0.4]]), 400_000
    problem, rng = l1([1, 0], Q, 0.01, 0.5).replace(keys), np.random.default_rng(0)
    plain = FokkerPlanck(problem).overlap_velocity(0, Q)
    if problem.prior.law:
        which = rng.choice(3, count, p=[0.3, 0.5, 0.2])
        u = np.array([which == 0, which == 1]) * rng.laplace(0, 0.5**0.5, count)
        u /= np.sqrt([[0.3], [0.5]])
    else:
        u = rng.choice(problem.prior.atoms, count, p=problem.prior.weights).T
    x = Q @ u + problem.initial.spread @ SHAPES[problem.initial.shape].sample(rng, (2, count))
    # Each sample's share of −τλ (sgn(x) uᵀ − T(x sgn(x)ᵀ) Q).
    E = np.einsum("is,js->sij", x, np.sign(x))
    both = E + E.transpose(0, 2, 1)
    folded = both / 2 if problem.orthogonalization == "lowdin" else np.tril(both) - E * np.eye(2)
    shares = -0.005 * (np.einsum("is,js->sij", np.sign(x), u) - folded @ Q)
    field = StartVelocity(problem)
    ours = np.array([field(0, Q, i) for i in (0, 1)]) - plain
    error = shares.std(axis=0) / count**0.5
    assert (abs(ours - shares.mean(axis=0)) < 4 * error).all()
    assert (abs(ours) > 8 * error).any()


@pytest.mark.long
def test_the_basins_edges_part_the_starts_that_solve_follows(l1, monkeypatch):
    monkeypatch.setattr(basin_edges, "EDGE_POINTS", 2)
    problem = l1([0.2, 1], [[0.3, 0.6]], 0.02, 0.3, prior={"sparsity": [0.2, 0.2]})
    result = mf.phase_portrait(problem, [0, 50], points=3, tol=0.02)

    def late(start):
        return mf.solve(problem.replace({"initial.overlap": [start]}), [1500], tol=0.02).Q[0, 0]

    outer = result.boundary.sel(quadrant=2).values[-1] * 0.98
    assert late(outer - [0.02, 0])[0] < -0.9
    assert late(outer + np.array([0.02, 0]))[1] > 0.9
    inner = result.sel(quadrant=1, basin=2).isel(point=0)
    assert late(inner.basin_edge.values + np.array([0, 0.02]))[1] > 0.9
    assert inner.runaway_beyond
    assert inner.boundary.isnull().all()
    with pytest.warns(mf.RunawayWarning):
        late(inner.basin_edge.values - [0, 0.02])
    labels = [text.get_text() for text in mf.plot.phase_portrait(result).findobj(Text)]
    plt.close("all")
    assert {"starts that run away", "starts that end on 1", "basin boundary"} <= set(labels)


@pytest.mark.parametrize("call", ["competition", "staircase", "phase_portrait", "steady_states"])
@pytest.mark.parametrize("keywords", [{"method": "pair"}, {"tol": 0}, {"tol": 1}])
def test_bad_keywords_are_named(l1, call, keywords):
    with pytest.raises(mf.InputError, match=next(iter(keywords))):
        getattr(mf, call)(l1([1, 0], 0.3 * ONES, 0.01, 0.1), **keywords)
