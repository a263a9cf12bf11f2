"""The steps to escape from a random start, on fewer runs and sizes than the study's."""

import numpy as np
import pytest

import meanfield_pde as mf
from validation.escape import CASES, best_rate, ensemble, limit, median_escape


@pytest.mark.long
def test_the_steps_grow_with_the_degree_of_the_score():
    case, found = CASES["±1 under −x³"], []
    for n in 500, 2000:
        tau, steps = limit(case, n)
        found.append(median_escape(ensemble, case, n, tau, 100, 1.3 * steps / n))
    small, large = found
    slope, error = np.log(large.steps / small.steps), np.hypot(small.error, large.error)
    assert abs(slope - case.degree * np.log(4)) < 3 * error < np.log(4) / 2
    assert abs(np.log(large.steps / steps)) < 3 * large.error


@pytest.mark.long
def test_the_search_finds_the_best_rate_from_a_poor_guess():
    case = CASES["skewed under x²"]
    best, steps = limit(case, 50)
    assert 1 / 2 < best_rate(mf.simulate, case, 50, best / 6, 40, steps / 50) / best < 2
