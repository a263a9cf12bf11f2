"""Tables of τ with noise at every knot, as in a log of a real run."""

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

import meanfield_pde as mf
from validation.reference.oja import spikes


@pytest.mark.parametrize("pulse", [0, 0.04])
def test_small_noise_needs_no_step_for_each_knot_and_hides_no_pulse(make_problem, pulse):
    """Against Oja's linear equation for 1/Q², by quadrature."""
    times = np.linspace(0, 100, 10_001)
    values = 0.03 * (1 + 1e-3 * np.random.default_rng(0).normal(size=len(times)))
    values[50::1000] *= 1 + pulse
    problem = make_problem(spikes(1.5), [[0.3]], {"times": times, "values": values}, "x")
    decay = cumulative_trapezoid(values * (1 - values), times, initial=0)
    gained = np.trapezoid(values * (1 + values / 2) * np.exp(decay), times)
    result = mf.solve(problem, [100], bins=4)
    assert abs(result.Q - (np.exp(-decay[-1]) * (0.3**-2 + gained)) ** -0.5) < result.error
    assert result.steps < 500
    assert np.isin(times[50::1000], problem.tau.breakpoints_above_noise).all() == bool(pulse)
