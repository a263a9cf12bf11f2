"""Small versions of the checks that the information limit is attained, and never passed."""

import numpy as np
import pytest

from validation import information_limit as check


def test_the_algorithm_attains_the_limit_and_no_other():
    errors = check.attained(check.REGRESSION, False, end=2, n=500, runs=24, seed=0)
    distances = check.standard_errors(check.REGRESSION, False, 2, errors)
    assert check.accepts_only_the_right_one(distances), distances


@pytest.mark.parametrize("index", [0, 1])
def test_no_random_penalty_passes_the_limit(index):
    found = check.margins(*check.random_problem(np.random.default_rng([0, index])))
    assert found.holds
    assert not found._replace(limits=1.05 * found.limits).holds
