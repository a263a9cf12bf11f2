"""Files of format version 5, which every later release must open. Never write them again."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import meanfield_pde as mf

X = np.array([-2, -0.75, -0.4, 0.2, 0.6])


@pytest.fixture(scope="module")
def stored(packed_result):
    return partial(packed_result, Path(__file__).parents[1] / "data" / "format-5")


def test_formulas_keep_their_meaning_and_their_run_continues(stored):
    problem = mf.load_problem(old := stored("formulas"))
    np.testing.assert_allclose(problem.score(X), X - X**3)
    np.testing.assert_allclose(
        problem.regularizer.at_unit_strength(X), [0, -1 / 16, -0.5, 0.75, 0.25]
    )
    np.testing.assert_allclose(problem.tau([0, 50]).ravel(), [0.04, 0.02])
    assert problem.regularizer.strength([4.9, 5]).ravel().tolist() == [0, 0.5]
    continued, afresh = mf.solve(problem, [30], start=old, tol=0.01), mf.solve(problem, [30])
    assert abs(continued.Q - afresh.Q) <= continued.error + afresh.error


def test_an_optimum_keeps_its_table_and_its_best_value(stored):
    problem = mf.load_problem(best := stored("optimize"))
    np.testing.assert_allclose(problem.regularizer(X), [0, -0.1, -0.4, 0.4, 0.16])
    assert problem.to_dict()["parameters"]["a"] == best.best_value.sel(key="parameters.a")
    assert best.objective == pytest.approx(2 - 2 * mf.solve(problem, [20]).Q.item(), abs=2e-3)
    assert best.needed_n > 0


def test_a_limit_is_that_of_the_closed_form(stored):
    def rate(_, snr):
        q = snr / (1 + snr)  # Q² under a Gaussian prior
        return 1.44 * q**3 / (15 - 18 * q**2 + 48 / 7 * q**3)

    snr = solve_ivp(rate, (0, 20), [0.64 / 0.36], rtol=1e-10).y[0, -1]
    assert stored("information_limit").snr[-1] == pytest.approx(snr, rel=1e-5)
