"""Overlaps that fade far below any absolute tolerance, and grow again, in the ODE."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import meanfield_pde as mf
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from validation.reference.oja import log_overlap, spikes, step


@pytest.mark.parametrize(
    ("switch", "start", "times"),
    [(50, 0.5, [50, 559, 690, 2000]), (5000, -0.5, [600, 67_400, 67_500, 1e15])],
)
def test_ojas_rule_returns_when_its_closed_form_does(make_problem, switch, start, times):
    """In the second case the overlap falls to 1e-2172."""
    problem = make_problem(spikes(1.5), [[start]], step(switch, 2, 0.2), "x")
    exact = np.sign(start) * np.exp([log_overlap(problem, time) for time in times])
    np.testing.assert_allclose(mf.solve_overlap(problem, times).Q.values.ravel(), exact, rtol=1e-5)
    arrival = mf.competition(problem, level=0.8).arrival_time.item()
    assert log_overlap(problem, arrival) == pytest.approx(np.log(0.8), abs=1e-6)


def test_a_general_score_returns_at_the_rate_of_its_linear_part(make_problem):
    skewed = {"values": [2, -0.5], "probabilities": [0.2, 0.8], "variance": 2}
    problem = make_problem([skewed], [[1e-8]], step(60, 5, 0.2), "tanh")
    z, weights = np.polynomial.hermite_e.hermegauss(150)
    square = np.average(np.tanh(z) ** 2, weights=weights)
    fall, rise = (tau * (1 - square) - tau**2 * square / 2 for tau in (5, 0.2))
    exact = 1e-8 * np.exp([60 * fall, 60 * fall + 900 * rise])
    np.testing.assert_allclose(mf.solve_overlap(problem, [60, 960]).Q[:, 0, 0], exact, rtol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("orthogonalization", ["gram-schmidt", "lowdin"])
def test_a_second_estimate_takes_the_source_that_the_first_loses(make_problem, orthogonalization):
    """Against plain steps with no absolute tolerance, which never turn implicit."""
    tau, start = step(250, [0.2, 0.2], [4.5, 0.2]), [[0.5, 0.2], [0.1, 0.6]]
    problem = make_problem(spikes(3, 2), start, tau, "x", orthogonalization=orthogonalization)
    equation, Q = FokkerPlanck(problem), np.ravel(start)
    for span in (0, 250), (250, 400):
        Q = solve_ivp(
            lambda _, y, time=span[0]: equation.overlap_velocity(time, y.reshape(2, 2)).ravel(),
            span, Q, "DOP853", rtol=1e-10, atol=1e-300,
        ).y[:, -1]  # fmt: skip
    found = mf.solve_overlap(problem, [400]).Q.values.ravel()
    np.testing.assert_allclose(found, Q, rtol=1e-5, atol=1e-280)


@pytest.mark.long
def test_an_overlap_that_returns_from_a_series_rounding_is_in_doubt(make_problem):
    tau = step(400, [0.2, 0.2], [9, 0.2])
    problem = make_problem(spikes(3, 2), [[0.9, 1e-6], [-1e-6, 0.9]], tau, "tanh")
    with pytest.warns(mf.AccuracyWarning, match="estimate 2 with source 1 had faded"):
        mf.solve_overlap(problem, [1200])
