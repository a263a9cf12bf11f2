"""Inputs on which two coarse runs agree, and are both wrong."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde._support.features import narrow_features
from validation.reference.gaussian import overlaps
from validation.reference.meshes import Narrow, breaks_for
from validation.reference.solution import true_error
from validation.reference.spectral import galerkin


def keys_for(tau, regularizer, start):
    return {
        "tau": tau,
        "score": "-x^3",
        "sources": [{"beta": 0}],
        "prior": {"sparsity": [0.3]},
        "regularizer": regularizer,
        "initial": {"overlap": [[start]]},
    }


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "scale", "start", "tol", "by_galerkin"),
    [("mcp", 0.5, 0.572388, 1e-3, 0.96047), ("log", 0.01, 0.5745, 1e-2, 0)],
)
def test_a_start_by_a_threshold_ends_in_the_right_basin(kind, scale, start, tol, by_galerkin):
    problem = mf.Problem(**keys_for(0.04, {"kind": kind, "strength": 0.3, "scale": scale}, start))
    assert mf.solve(problem, [2000], tol=tol).Q.item() == pytest.approx(by_galerkin, abs=tol)


@pytest.mark.long
def test_a_state_that_exists_only_by_the_grids_error_is_not_reported():
    """Just above τ_c the two coarsest runs rest at Q = 0.838, and agree to 2e-3."""
    problem = mf.Problem(**keys_for(0.04, {"kind": "l1", "strength": 0.1}, 0.9))
    beyond = problem.replace(tau=mf.learnability(problem).critical_tau.item() * (1 + 2e-6))
    with pytest.warns(mf.AccuracyWarning, match="max_work"):
        result = mf.solve(beyond, [1e5], tol=1e-2, max_work=8e7)
    assert result.error > abs(result.Q)


def test_a_run_that_is_cut_short_by_a_threshold_warns():
    problem = mf.Problem(**keys_for(0.04, {"kind": "mcp", "strength": 0.3, "scale": 0.5}, 0.572388))
    with pytest.warns(mf.AccuracyWarning, match="max_work"):
        cut_short = mf.solve(problem, [2000], max_work=1e7)
    assert 0.1 < cut_short.error < np.inf
    with pytest.warns(mf.AccuracyWarning, match="start's own error"):
        assert mf.solve(problem, [2100], start=cut_short).error > 0.1


@pytest.mark.parametrize(
    ("tau", "regularizer", "start", "times"),
    [
        (0.01, {"kind": "log", "strength": 0.1, "scale": 0.02}, 0.6, [10, 200]),
        (0.04, {"function": Narrow(0.001), "strength": 0.1}, 0.8, [50]),
        (0.04, {"function": Narrow(0.001, 0.313, step=True), "strength": 0.1}, 0.8, [5]),
    ],
)
def test_a_narrow_feature_of_phi_is_resolved(tau, regularizer, start, times):
    keys = keys_for(tau, regularizer, start)
    result = mf.solve(mf.Problem(**keys), times)
    reference = galerkin(keys, times, result.edge.values, breaks_for(keys), 6, rtol=1e-6)
    assert (true_error(result, reference) <= result.error).all()


def test_a_steady_state_feels_a_narrow_feature_too():
    phi = {"function": Narrow(0.001, 0.313, step=True), "strength": 0.05}
    problem = mf.Problem(**keys_for(0.04, phi, 0.8))
    late, steady = mf.solve(problem, [1000], tol=1e-4), mf.steady_states(problem)
    assert abs(steady.Q - late.Q.item()).min() < 1e-4
    assert abs(mf.steady_states(problem.replace(regularizer=None)).Q - late.Q.item()).min() > 1e-3


def test_features_are_found_where_they_are_and_nowhere_else():
    for width, centre in (1e-7, 0), (1e-4, 1.2345), (1e-2, -30):
        places, lengths = narrow_features(Narrow(width, centre), ())
        assert abs(places[lengths.argmin()] - centre) < 3 * width
        assert (abs(places - centre) < 8 * width + 2 * lengths).all()
        assert lengths.min() < 2 * width
    for phi, kinks in (np.sign, [0]), (np.tanh, []), (lambda x: np.clip(x, -0.01, 2), [-0.01, 2]):
        assert narrow_features(phi, kinks).lengths.min(initial=1) > 0.3


@pytest.mark.parametrize("call", [mf.solve, mf.solve_overlap])
def test_lines_through_a_long_path_follow_the_ode(call):
    keys, early = keys_for(0.01, None, 0.6), np.linspace(0, 600, 301)
    problem = mf.Problem(**keys)
    result = call(problem, [1e5])
    read = np.interp(early, result.path_time, result.Q_path.squeeze())
    np.testing.assert_allclose(read, overlaps(keys, early).ravel(), atol=2e-4)
    assert np.isin(np.linspace(0, 1e5, 501), result.path_time).all()
    arrival = mf.competition(problem).arrival_time.item()
    assert mf.recovery(result).time_to_overlap.item() == pytest.approx(arrival, rel=1e-4)


def test_the_points_of_a_sweep_share_one_path_time():
    problem = mf.Problem(**keys_for(0.01, None, 0.6))
    study = mf.sweep(mf.solve_overlap, problem, {"tau": [0.002, 0.02]}, times=[1e5], workers=1)
    assert study.path_time.dims == ("path_time",)
    arrivals = [mf.competition(problem.replace(tau=tau)).arrival_time for tau in (0.002, 0.02)]
    np.testing.assert_allclose(mf.recovery(study).time_to_overlap, arrivals, rtol=1e-3)


def test_arrivals_are_found_on_paths_of_different_spans():
    problem = mf.Problem(**keys_for(0.01, None, 0.6))
    study = mf.sweep(mf.solve_overlap, problem, {"output.times": [300, 1e5]}, workers=1)
    arrival = mf.competition(problem).arrival_time.item()
    np.testing.assert_allclose(mf.recovery(study[["Q", "Q_path"]]).time_to_overlap, arrival, 1e-4)


def test_an_arrival_is_not_read_from_a_sparse_path_in_silence():
    result = mf.solve_overlap(mf.Problem(**keys_for(0.01, None, 0.6)), [1e5])
    with pytest.warns(mf.AccuracyWarning, match="time_to_overlap"):
        mf.recovery(result.sel(path_time=np.linspace(0, 1e5, 501)))


def test_a_simulations_arrival_does_not_depend_on_its_last_time():
    problem = mf.Problem(**keys_for(0.04, None, 0.7))
    short, long = (
        mf.recovery(mf.simulate(problem, [last], n=4000, runs=1, method="reduced")).time_to_overlap
        for last in (100, 5000)
    )
    np.testing.assert_allclose(long, short, rtol=0.03)
