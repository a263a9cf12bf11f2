"""Motion along a nearly flat direction, which is far slower than the equation's terms."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erf

import meanfield_pde as mf
from validation.reference.oja import spikes


def arrival_to_first_order(tau, strength, sparsity, start):
    """Under a weak L1 and equal variances of 2, x given u stays nearly normal."""

    def velocity(_, Q):
        spread, means = np.sqrt(1 - Q @ Q), np.append(Q / sparsity**0.5, 0)
        signs = erf(means / spread / 2**0.5)
        sizes = spread * (2 / np.pi) ** 0.5 * np.exp(-((means / spread) ** 2) / 2) + means * signs
        R = strength * sizes @ [sparsity, sparsity, 1 - 2 * sparsity]
        growth = 1 - Q @ Q - tau / 2 * (1 + Q @ Q) + R
        return tau * (growth * Q - strength * sparsity**0.5 * signs[:2])

    run = solve_ivp(velocity, (0, 1e6), start, "LSODA", rtol=1e-9, events=lambda _, Q: Q[0] - 0.9)
    return run.t_events[0][0]


@pytest.mark.long
def test_a_weak_penalty_picks_one_of_two_equal_sources(make_problem):
    keys = {"prior": {"sparsity": [0.2, 0.2]}, "regularizer": {"kind": "l1", "strength": 1e-3}}
    end = mf.competition(make_problem(spikes(2, 2), [[0.7, 0.4]], 0.1, "x", **keys), tol=0.03)
    assert end.final_source == 1
    expected = arrival_to_first_order(0.1, 1e-3, 0.2, [0.7, 0.4])
    assert end.arrival_time.item() == pytest.approx(expected, rel=3e-3)


def test_nearly_equal_variances_decide_in_the_end(make_problem):
    """The ratio of the overlaps grows at exactly τ times the variances' gap."""
    end = mf.competition(make_problem(spikes(2, 2 + 1e-5), [[0.5, 0.4]], 0.1, "x"))
    ratio = 0.9 / (0.95 / 1.05 - 0.9**2) ** 0.5
    assert end.final_source == 2
    assert end.arrival_time.item() == pytest.approx(np.log(ratio / 0.8) / 1e-6, rel=1e-4)


def test_a_tiny_overlap_that_grows_slowly_is_no_saddle(make_problem):
    problem = make_problem(spikes(2, 2.01), [[0.5, 1e-40]], 0.1, "x")
    assert mf.competition(problem).final_source == 2


def test_the_largest_rate_from_a_tiny_start_is_the_critical_one(make_problem):
    stairs = mf.staircase(make_problem(spikes(2), [[1e-6]], 0.1, "x"), [1.9, 2.1])
    assert abs(stairs.tau_max - 2) <= stairs.tau_max_error < 3e-4


def test_a_continuum_is_held_with_an_error_that_allows_for_a_drift(make_problem):
    problem = make_problem(spikes(2, 2), [[0.5, 0.4]], 0.3, "x")
    result = mf.solve(problem, [1e5], bins=4)
    assert abs(result.Q - mf.solve_overlap(problem, [1e5]).Q).max() < result.error
    with pytest.warns(mf.AccuracyWarning, match="continuum"):
        assert mf.solve(problem, [1e15], bins=4).error > 1
