"""Small versions of the checks that the information limit is attained, and never passed."""

import numpy as np

from validation import information_limit as check


def test_the_algorithm_attains_the_limit_and_no_other():
    errors = check.attained(check.REGRESSION, False, end=2, n=500, runs=24, seed=0)
    distances = check.standard_errors(check.REGRESSION, False, 2, errors)
    assert check.accepts_only_the_right_one(distances), distances


def test_a_random_penalty_does_not_pass_the_limit():
    found = check.margins(*check.random_problem(np.random.default_rng([0, 1])))
    assert found.holds
    assert not found._replace(limits=1.05 * found.limits).holds
