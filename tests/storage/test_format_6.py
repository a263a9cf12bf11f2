"""Files of format version 6, which every later release must open. Never write them again."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import meanfield_pde as mf
from validation.reference.one_row import RowSolution
from validation.reference.regression import exact_moments
from validation.reference.solution import STORED


@pytest.fixture(scope="module")
def stored(packed_result):
    return partial(packed_result, Path(__file__).parents[1] / "data" / "format-6")


def test_a_cumulative_result_keeps_its_zeros_and_goes_on_with_its_threshold(stored):
    old = stored("cumulative")
    at_2, at_10, _ = RowSolution.stored(STORED / "cumulative" / "logistic-l1.toml").zero_mass
    later = mf.solve(mf.load_problem(old), [10], start=old, tol=0.01)
    assert abs(later.zero_mass.values[0] - at_10) @ old.weight.values <= later.error.item()
    zeros = mf.expect(old, "x == 0").sel(time=2)
    assert abs(zeros.value - at_2 @ old.weight.values) <= zeros.error


def test_cumulative_runs_go_on_with_their_sums(stored):
    old = stored("cumulative-runs")
    later = mf.simulate(mf.load_problem(old), [2, 3], start=old, seed=2)
    np.testing.assert_array_equal(later.zero_counts[:, 0], old.zero_counts[:, -1])
    assert later.state_threshold == pytest.approx(0.15)


def test_the_new_rules_keep_their_meaning(stored):
    old = stored("committee")
    np.testing.assert_allclose(mf.solve_overlap(mf.load_problem(old), [0, 2]).Q, old.Q, atol=1e-7)
    later = mf.solve(mf.load_problem(old := stored("formula")), [3], start=old, tol=0.01)
    moments = later.Q.item(), later.second_moment.item()
    assert moments == pytest.approx(exact_moments(0.5, 0.5, 3), abs=later.error.item())
