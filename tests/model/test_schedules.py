"""A schedule's values and breakpoints, from a table or from a function."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.model.problem import schedules_of
from validation.reference.schedules import value_at


@pytest.mark.parametrize("interpolation", ["linear", "geometric", "step"])
def test_a_table_holds_its_ends_and_interpolates_between(problem, interpolation):
    table = {"times": [5, 60, 200], "values": [0.04, [0.02, 0.03], 0.004]}
    table["interpolation"] = interpolation
    tau, times = problem.replace(tau=table).tau, [0, 5, 30, 60, 61, 200, 1e9]
    expected = [value_at(table, time, 2) for time in times]
    np.testing.assert_allclose(tau(times), expected, rtol=1e-14)
    np.testing.assert_allclose([tau.at(time) for time in times], expected, rtol=1e-14)
    assert set(tau.breakpoints) >= {60, 200}


@pytest.mark.parametrize(
    ("function", "jumps"),
    [
        (lambda t: 0.04 if t < 60.3 else 0.01, [60.3]),
        (lambda t: [0.04, 0.04 if t <= 60 else 0.01], [np.nextafter(60, 61)]),
        (lambda t: 0.04 / 2 ** (t // 70), [70, 140]),
        (lambda t: 0.04 / (1 + t**0.5), []),
    ],
)
def test_a_functions_jumps_are_found_to_the_last_digit(problem, function, jumps):
    tau = schedules_of(problem.replace(tau=function), 200).tau
    assert tau.jumps.tolist() == jumps
    times = np.random.default_rng(0).uniform(0, 200, 1000)
    np.testing.assert_allclose(tau.from_table(times), tau(times), rtol=1e-7)


def test_a_function_is_not_asked_beyond_the_last_time(problem):
    falling = problem.replace(regularizer=None, tau=lambda t: 0.02 * (1 - t / 100))
    assert mf.solve_overlap(falling, [99]).tau_path[-1, 0] == pytest.approx(2e-4)
    with pytest.raises(mf.InputError, match=r"tau = <lambda>: it gives 0 at t = 100; .* above 0"):
        mf.solve_overlap(falling, [120])


@pytest.mark.parametrize("call", [mf.solve, mf.simulate])
@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("tau", lambda t: np.sqrt(1e-4 - 1e-5 * t) + 0.01, "gives nan at t = 10"),
        ("tau", lambda t: 0.01 if t < 5 else None, "gives None at t = 5"),
        ("tau", lambda t: [0.01] * (2 if t < 5 else 3), "a list of 2"),
        ("tau", lambda t: 0.01 / (t - 8) ** 2, "fails at t = 8 with ZeroDivisionError"),
        ("regularizer.strength", lambda t: 1 - t / 10, "at least 0"),
    ],
)
def test_a_bad_function_is_refused_before_any_work(problem, call, key, function, message):
    with pytest.raises(mf.InputError, match=f"{key} = <lambda>: .*{message}"):
        call(problem.replace({key: function}), [20])


def test_a_random_function_is_refused(problem):
    rng = np.random.default_rng(0)
    with pytest.raises(mf.InputError, match="by chance"):
        mf.solve(problem.replace(tau=lambda t: 0.01 + rng.random()), [20])
