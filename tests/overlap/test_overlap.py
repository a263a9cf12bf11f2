from itertools import islice

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import quad

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.overlap.trajectory import OverlapTrajectory

L1 = {"kind": "l1", "strength": 0.1}


@pytest.mark.parametrize(("noise", "expected"), [("exact", 0.368687), ("paper", 0.334509)])
def test_the_noises_covariance_matters(make_problem, noise, expected):
    problem = make_problem([1, 0.95], [[0.7, 0.3], [0.55, -0.1]], tau=0.05, noise=noise)
    Q = mf.solve_overlap(problem, [10]).Q.sel(time=10, estimate=2, source=1)
    assert Q.item() == pytest.approx(expected, abs=5e-7)


def test_figures_7_and_8(make_problem):
    Q = mf.solve_overlap(make_problem([1, 0], 0.6 * np.eye(2)), [200]).Q[0]
    np.testing.assert_allclose(Q, np.diag([0.995811, 0.920706]), atol=5e-7)


def test_the_path_inverts_the_time_integral(make_problem):
    def slowness(Q):
        q = Q * Q
        return 1 / (0.02 * Q * q * (1 - q) - 0.00005 * Q * (15 - 30 * q**2 + 16 * q**3))

    path = mf.solve_overlap(make_problem([1], [[0.3]]), [500]).Q_path.squeeze()[::50]
    times = [quad(slowness, 0.3, Q, epsabs=1e-11)[0] for Q in path.values]
    np.testing.assert_allclose(times, path.path_time, atol=1e-5)


def test_earlier_estimates_ignore_later_ones(make_problem):
    start = np.array([[0.5, 0.3, 0.1], [0.4, 0.2, 0.4], [0.1, 0.5, 0.3]])
    three, two = (mf.solve_overlap(make_problem([1, 0, 0.9], start[:k]), [300]).Q for k in (3, 2))
    np.testing.assert_allclose(three[:, :2], two, atol=1e-9)


@pytest.mark.long
def test_a_hundred_decoupled_components_move_as_each_does_alone(make_problem):
    betas = np.linspace(0.6, 1, 100)
    Q = mf.solve_overlap(make_problem(betas, 0.6 * np.eye(100)), [200]).Q[0]
    for source in (0, 99):
        alone = mf.solve_overlap(make_problem([betas[source]], [[0.6]]), [200]).Q.item()
        assert Q[source, source] == pytest.approx(alone, abs=1e-8)


def test_a_late_time_takes_few_steps(make_problem, monkeypatch):
    calls, velocity = [], FokkerPlanck.overlap_velocity
    monkeypatch.setattr(
        FokkerPlanck, "overlap_velocity", lambda *a: calls.append(1) or velocity(*a)
    )
    Q = mf.solve_overlap(make_problem([1], [[0.3]]), [1e12]).Q.item()
    assert pytest.approx(0.998707, abs=5e-7) == Q
    assert len(calls) < 5000


def test_time_zero_is_the_start(make_problem):
    assert mf.solve_overlap(make_problem([1], [[0.3]]), [0]).Q.item() == 0.3


def test_an_interrupt_keeps_the_times_reached(make_problem, monkeypatch):
    problem, velocity = make_problem([1], [[0.3]]), FokkerPlanck.overlap_velocity
    whole = mf.solve_overlap(problem, [10, 1000])

    def interrupt_late(equation, time, Q):
        if 0.8 < Q.item() < 1:
            raise KeyboardInterrupt
        return velocity(equation, time, Q)

    monkeypatch.setattr(FokkerPlanck, "overlap_velocity", interrupt_late)
    with pytest.raises(mf.RunError) as stop:
        mf.solve_overlap(problem, [10, 1000])
    kept = stop.value.partial.Q
    xr.testing.assert_equal(kept[:1], whole.Q[:1])
    monkeypatch.undo()
    assert 10 < kept.time[1] < 1000
    xr.testing.assert_allclose(kept, mf.solve_overlap(problem, kept.time).Q, atol=1e-9)


def test_a_penalty_is_refused(make_problem):
    with pytest.raises(mf.InputError, match=r"regularizer.*Use solve"):
        mf.solve_overlap(make_problem([1, 0], np.eye(2) / 2, regularizer=L1))


def test_an_overlap_that_has_decayed_does_not_stall_a_general_score(make_problem):
    equation = FokkerPlanck(make_problem([0, 0.6], [[0.1, 0.05]], tau=0.1, score="tanh"))
    taken = list(islice(OverlapTrajectory(equation).advance(1e6), 1000))
    assert len(taken) < 1000
    np.testing.assert_allclose(taken[-1].Q(np.array([1e6])), 0, atol=1e-12)
