"""The predicted spread of Q, and many runs."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import LineCollection

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import legend


@pytest.fixture(scope="module")
def plain(results):
    return results.two.replace(regularizer=None)


@pytest.fixture(scope="module")
def predicted(plain):
    return mf.fluctuations(plain, [0, 20], n=200)


def ends(band, time):
    corners = np.concatenate([path.vertices for path in band.get_paths()])
    return np.unique(corners[corners[:, 0] == time, 1])


@pytest.mark.parametrize(("spread", "width"), [("std", 2), ("runs", 2), ("quantiles", 1.644854)])
def test_the_band_is_the_predicted_spread_of_its_entry(predicted, spread, width):
    (panel,) = plot.overlaps(predicted, entries=[(2, 1)], spread=spread).axes
    end = predicted.sel(time=20, estimate=2, source=1)
    expected = end.Q.item() + width * end.Q_std.item() * np.array([-1, 1])
    np.testing.assert_allclose(ends(panel.collections[0], 20), expected, atol=1e-7)
    assert legend(panel)[-1].startswith("predicted")
    assert legend(panel)[-1].endswith("at $n$ = 200")


@pytest.mark.parametrize("n", [200, 50])
def test_the_runs_spread_is_bars_over_the_band_and_another_n_is_named(plain, predicted, n):
    sgd = mf.simulate(plain, [20], n=n, runs=5, method="reduced")
    (panel,) = plot.overlaps(sgd, predicted, entries=[(2, 2)]).axes
    Q = sgd.Q.values[:, -1, 1, 1]
    bar = panel.collections[-1].get_segments()[-1]
    np.testing.assert_allclose(bar[:, 1], Q.mean() + 2 * Q.std(ddof=1) * np.array([-1, 1]))
    assert f"SGD{'' if n == 200 else ' at $n$ = 50'}, mean of 5 runs" in legend(panel)


def test_the_band_is_hatched_where_the_linear_theory_fails(predicted):
    failing = predicted.assign(is_linear_path=predicted.path_time <= 10)
    (panel,) = plot.overlaps(failing.sel(estimate=1, source=1)).axes
    spans = {band.get_hatch(): band.get_paths()[0].vertices[:, 0] for band in panel.collections}
    last = predicted.path_time.sel(path_time=10, method="pad").item()
    assert [(x.min(), x.max()) for x in (spans[None], spans["////"])] == [(0, last), (last, 20)]
    assert legend(panel)[-1].startswith("not to be trusted")


def test_a_sweep_over_n_has_a_band_for_each(plain):
    swept = mf.sweep(mf.fluctuations, plain, {"n": [200, 800]}, times=[20], workers=1)
    (panel,) = plot.overlaps(swept, entries=[(2, 2)]).axes
    wide, narrow = (np.ptp(ends(band, 20)) for band in panel.collections)
    assert wide / narrow == pytest.approx(2)
    assert legend(panel) == ["200", "800", "theory", r"predicted $\pm 2$ s.d."]


def test_a_thousand_runs_are_one_artist():
    Q = np.linspace(-0.5, 0.9, 1000)[:, None, None, None] * [[[0]], [[1]]]
    labels = {"time": [0, 1], "estimate": [1], "source": [1]}
    runs = xr.Dataset({"Q": (("run", *labels), Q)}, labels)
    (panel,) = plot.overlaps(runs, spread="runs").axes
    (lines,) = panel.collections
    assert isinstance(lines, LineCollection)
    np.testing.assert_array_equal(np.array(lines.get_segments())[..., 1], Q.squeeze())
    assert panel.get_ylim()[0] < -0.5 < 0.9 < panel.get_ylim()[1]
