import numpy as np
import pytest
from scipy.special import ndtr

import meanfield_pde as mf
from meanfield_pde.storage.axes import output_edges, output_times


def test_times_are_exactly_those_asked_for(problem):
    problem = problem.replace({"output.times": [0, 0.1]})
    assert output_times(problem, None).tolist() == [0, 0.1]
    assert output_times(problem, 7).tolist() == [7]
    assert output_times(problem, range(0, 30, 10)).tolist() == [0, 10, 20]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (None, "times is missing"),
        ([], "list of numbers"),
        ("10", "list of numbers"),
        ([[1, 2]], "list of numbers"),
        ([2, 1], "1 follows 2; give them in increasing order"),
        ([1, 1], "each once"),
        (-1, "negative"),
        ([0, np.inf], "finite"),
        (range(10**30), "at most 1,000,000"),
    ],
)
def test_bad_times(problem, times, message):
    with pytest.raises(mf.InputError, match=message):
        output_times(problem, times)


@pytest.mark.parametrize(
    "bins", [0, 2.5, True, "auto", 10**9, [1], [1, 0], [0, np.nan], [0, 1e-300]]
)
def test_bad_bins(problem, bins):
    with pytest.raises(mf.InputError, match="bins"):
        output_edges(problem, bins)


def test_the_call_goes_before_the_output_table(problem):
    problem = problem.replace(output={"limits": [-1, 3], "bins": 4})
    assert output_edges(problem, None).tolist() == [-1, 0, 1, 2, 3]
    assert output_edges(problem, 2).tolist() == [-1, 1, 3]
    assert output_edges(problem, [0, 1, 5]).tolist() == [0, 1, 5]


@pytest.mark.parametrize(("k", "most"), [(1, 1000), (2, 200), (3, 48), (5, 200)])
@pytest.mark.parametrize("rho", [0.2, 0.01])
@pytest.mark.parametrize("tau", [0.1, 0.001])
def test_default_bins_hold_the_gaussian_at_any_overlap(problem, k, most, rho, tau):
    problem = problem.replace(
        tau=tau,
        sources=[{"beta": 1}] * k,
        prior={"sparsity": [rho] * k},
        initial={"overlap": np.eye(k) / 2},
    )
    edges, q = output_edges(problem, None), np.linspace(0, 0.9999, 200)
    assert 0 in edges
    assert len(edges) - 1 == most or (len(edges) <= most and edges[1] - edges[0] < 0.6 * tau**0.5)
    assert ndtr((q / rho**0.5 - min(-edges[0], edges[-1])) / np.sqrt(1 - q**2)).max() < 1e-5
