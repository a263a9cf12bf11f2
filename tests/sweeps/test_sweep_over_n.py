"""n as a key of the grid, which goes to the call."""

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf

PROBLEM = mf.Problem(
    tau=0.02,
    score="-x^3",
    sources=[{"beta": 1.0}],
    prior={"sparsity": [0.5]},
    initial={"overlap": [[0.6]]},
)


def rate_over_n(problem, n, scale=1):
    return xr.Dataset({"ratio": scale * problem.tau / n, "is_whole": isinstance(n, int)})


def test_each_point_is_the_simulation_at_its_n_and_seed():
    keywords = {"times": [2], "runs": 2, "bins": 10, "workers": 1}
    swept = mf.sweep(mf.simulate, PROBLEM, {"n": [20, 50], "tau": [0.01, 0.03]}, **keywords)
    assert swept.rows.sum("atom").values.tolist() == [[20, 20], [50, 50]]
    assert len(np.unique(swept.seed)) == 4
    point = swept.sel(n=50, tau=0.03)
    alone = mf.simulate(PROBLEM.replace(tau=0.03), n=50, seed=point.seed.item(), **keywords)
    np.testing.assert_array_equal(point.Q, alone.Q)
    other = mf.sweep(mf.simulate, PROBLEM, {"tau": [0.03], "n": [50.0]}, **keywords)
    assert other.seed.item() == point.seed


def test_a_kept_point_is_that_of_its_own_n(tmp_path):
    mf.sweep(rate_over_n, PROBLEM, {"n": [100, 200]}, folder=tmp_path, workers=1)
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    grid = {"n": np.geomspace(400, 50, 4)}
    swept = mf.sweep(rate_over_n, PROBLEM, grid, folder=tmp_path, workers=1)
    np.testing.assert_array_equal(swept.ratio, 0.02 / np.array([400, 200, 100, 50]))
    assert swept.is_whole.all()
    assert (len(kept), len([*tmp_path.iterdir()])) == (2, 4)
    assert all(file.stat().st_mtime_ns == time for file, time in kept.items())


@pytest.mark.parametrize(
    ("call", "values", "keywords", "message"),
    [
        (mf.solve, [100], {}, "solve takes none"),
        (rate_over_n, [100], {"n": 100}, "leave one of them out"),
        (rate_over_n, [100, 316.2], {}, "np.round"),
        (rate_over_n, [100, 100.0], {}, "only once"),
        *(
            (rate_over_n, [bad], {}, "whole number")
            for bad in (0, np.nan, np.inf, "9", None, 1e300)
        ),
    ],
)
def test_refusals(call, values, keywords, message):
    with pytest.raises(mf.InputError, match=message):
        mf.sweep(call, PROBLEM, {"n": values}, workers=1, **keywords)


def test_a_flag_along_the_path_stays_one_where_the_points_axes_differ():
    def call(_, n):
        times = [0, 2, 4] if n == 1 else [0, 1, 2, 3, 4]
        flag = ("path_time", np.array(times) <= 2)
        return xr.Dataset({"is_linear_path": flag}, {"path_time": times})

    flags = mf.sweep(call, PROBLEM, {"n": [1, 2]}, workers=1).is_linear_path
    assert flags.dtype == bool
    assert flags.values.tolist() == [[True, True, True, False, False]] * 2
