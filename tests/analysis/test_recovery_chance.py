"""The chance of recovery and the arrival times, on paths whose answers are known."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq, linear_sum_assignment

import meanfield_pde as mf
from meanfield_pde.storage.layout import make_result

PROBLEM = mf.Problem(
    tau=0.04,
    score="-x^3",
    sources=[{"beta": 1.0}] * 2,
    prior={"sparsity": [0.5, 0.3]},
    initial={"overlap": [[0.65, 0.65], [0.65, -0.65]]},
)
ENTRY = ("estimate", "source")
CHANCES = ["probability", "probability_low", "probability_high"]


def runs_with(Q, times, kind="simulate"):
    """Q (run, time, estimate, source) is also the path."""
    variables = {"Q": (("run", "time", *ENTRY), Q), "Q_path": (("run", "path_time", *ENTRY), Q)}
    return make_result(kind, PROBLEM, {}, variables, {"time": times, "path_time": times})


def ramps(arrivals, times, kind="simulate"):
    """One estimate that passes 0.9 at those times, along a straight line."""
    Q = 0.9 + 0.002 * (times - np.array(arrivals, float)[:, None])
    return runs_with(Q[..., None, None], times, kind)


def test_any_estimate_of_either_sign_holds_a_source():
    ends = [[[0.95, 0], [0, -0.95]], [[0, 0.2], [-0.9, 0]], [[0.89, 0], [0, 0.1]], [[0.99, 0]] * 2]
    measures = mf.recovery(runs_with(np.array(ends)[:, None], [0.0]))
    assert measures.probability.dims == ("time", "source")
    assert measures.probability.values.tolist() == [[0.75, 0.25]]
    assert (
        mf.recovery(runs_with(np.array(ends)[:, None], [0.0]), overlap=0.1).probability.min()
        == 0.75
    )


@pytest.mark.parametrize("held", [0, 1, 13, 40])
def test_the_interval_is_the_exact_binomial_one(held):
    measures = mf.recovery(runs_with(1.0 * (np.arange(40) < held).reshape(-1, 1, 1, 1), [0.0]))
    exact = stats.binomtest(held, 40).proportion_ci(0.95)
    np.testing.assert_allclose(
        measures[CHANCES].to_dataarray().squeeze(), [held / 40, *exact], 1e-9
    )


def test_runs_that_never_arrive_count_as_late():
    measures = mf.recovery(ramps([*range(5, 65, 5), *[400] * 8], np.linspace(0, 100, 41)))
    assert measures.arrival_time.dims == ("source", "quantile")
    assert measures["quantile"].values.tolist() == [0.05, 0.25, 0.5, 0.75, 0.95]
    np.testing.assert_allclose(measures.arrival_time[0], [5, 25, 50, np.inf, np.inf])
    assert measures.time_to_overlap.count() == 12


def test_arrivals_before_a_continued_run_are_unknown_but_counted():
    measures = mf.recovery(ramps([10, 20, 70, 80], np.linspace(50, 100, 11)))
    np.testing.assert_allclose(measures.arrival_time[0], [np.nan, np.nan, np.nan, 70, 80])


def test_a_source_that_is_lost_again_has_arrived():
    times = np.linspace(0, 100, 101)
    Q = (0.95 - 0.005 * abs(times - 30)).reshape(1, -1, 1, 1)
    measures = mf.recovery(runs_with(Q, times))
    assert measures.probability.sel(time=[30, 100]).values.ravel().tolist() == [1, 0]
    np.testing.assert_allclose(measures.arrival_time, 20)


def test_noisy_runs_are_measured_as_if_one_by_one():
    sgd = mf.simulate(PROBLEM, [20, 100], n=100, runs=60, method="reduced")
    measures, times = mf.recovery(sgd), sgd.path_time.values
    assert 0 < measures.time_to_overlap.count() < 120
    for run, sizes in enumerate(abs(sgd.Q_path.values)):
        for i, j in zip(*linear_sum_assignment(sizes[-1], maximize=True), strict=True):
            assert measures.matched_source[run, -1, i] == j + 1
            expected = np.nan
            if after := (sizes[:, i, j] >= 0.9).argmax():
                excess = PchipInterpolator(times, sizes[:, i, j] - 0.9)
                expected = brentq(excess, times[after - 1], times[after])
            np.testing.assert_allclose(measures.time_to_overlap[run, i], expected, 1e-11)


def test_a_failed_point_and_a_source_that_a_point_lacks_have_no_chance():
    def call(problem, n):
        if n == 3:
            raise ValueError("no runs")
        Q = np.zeros((4 * n, 1, 1, n))  # the points differ in their runs too
        Q[:2, ..., 0] = 1
        return runs_with(Q, [0.0])

    with pytest.warns(RuntimeWarning, match="1 of 3 points failed"):
        measures = mf.recovery(mf.sweep(call, PROBLEM, {"n": [1, 2, 3]}, workers=1)).squeeze()
    np.testing.assert_array_equal(measures.probability, [[0.5, np.nan], [0.25, 0], [np.nan] * 2])
    for name in "probability_low", "probability_high":
        xr.testing.assert_equal(measures[name].isnull(), measures.probability.isnull())
    medians = measures.arrival_time.sel(quantile=0.5)
    np.testing.assert_array_equal(medians, [[0, np.nan], [np.inf] * 2, [np.nan] * 2])


def test_a_coarse_path_warns_and_one_run_s_noise_does_not():
    times = np.linspace(0, 100, 11)
    smooth = ramps([45] * 40, times).Q.values
    jumpy = np.where(smooth < 0.9, 0.5, smooth)
    mf.recovery(runs_with(np.concatenate([smooth[1:], jumpy[:1]]), times))
    with pytest.warns(mf.AccuracyWarning, match="arrival_time are rough.*Compute the result again"):
        mf.recovery(runs_with(np.concatenate([smooth[4:], jumpy[:4]]), times))
    with pytest.warns(mf.AccuracyWarning, match="Give from_estimates more times"):
        mf.recovery(runs_with(jumpy, times, "from_estimates"))
    late = mf.recovery(runs_with(jumpy, np.append(0, 1000 + times[1:])))  # steep, but known to 1%
    assert ((late.arrival_time > 1040) & (late.arrival_time <= 1050)).all()


def test_the_chances_survive_saving(tmp_path):
    measures = mf.recovery(ramps([10, 400], np.linspace(0, 100, 11), "ensemble"), overlap=0.8)
    mf.save(measures, tmp_path / "chances.nc")
    xr.testing.assert_identical(mf.load(tmp_path / "chances.nc"), measures)
    assert (measures.attrs["runs_from"], measures.attrs["overlap"]) == ("ensemble", 0.8)
