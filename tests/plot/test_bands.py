"""The predicted spread of Q, and many runs."""

from itertools import pairwise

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


def test_a_band_that_is_not_trusted_does_not_set_the_limits(predicted):
    one, early = predicted.sel(estimate=1, source=1), predicted.path_time <= 0
    wide = one.assign(is_linear_path=early, Q_std_path=one.Q_std_path.where(early, 0.5))
    low, high = plot.overlaps(wide).axes[0].get_ylim()
    assert one.Q_path.min() - 0.1 < low <= one.Q_path.min()
    assert one.Q_path.max() <= high < one.Q_path.max() + 0.1


def drawn_x(line):
    return line.get_xdata()[np.isfinite(line.get_ydata())].tolist()


def test_the_line_is_dotted_there_and_a_second_call_keeps_that_in_the_legend(predicted):
    failing = predicted.assign(is_linear_path=predicted.path_time <= 10)
    (panel,) = plot.overlaps(failing, entries=[(1, 1)]).axes
    solid, dotted = panel.lines
    times = predicted.path_time.values
    assert drawn_x(solid) == times[times <= 10].tolist()
    assert drawn_x(dotted) == [drawn_x(solid)[-1], *times[times > 10]]
    assert (solid.is_dashed(), dotted.is_dashed()) == (False, True)
    plot.overlaps(failing, entries=[(2, 2)], ax=panel)
    mark = panel.get_legend().legend_handles[-1]
    assert mark.get_hatch()
    assert mark.get_linewidth() == dotted.get_linewidth()  # its dotted edge


@pytest.fixture(scope="module")
def failing_sweep(plain):
    """The linear theory is made to fail at n = 100 and t = 2, and nowhere else."""
    grid = {"n": [400, 100, 25600], "tau": [0.01, 0.02]}
    swept = mf.sweep(mf.fluctuations, plain, grid, times=[1, 2], workers=1)
    return swept.assign(is_linear=swept.is_linear & ((swept.n > 100) | (swept.time < 2)))


def test_curves_marks_a_spread_at_the_times_when_it_is_not_linear(failing_sweep):
    one = failing_sweep.sel(estimate=1, source=1, tau=0.01)
    for value in "Q_std", one.Q_std.sel(time=2), one.Q_std.max("time"):
        (panel,) = plot.curves(one, value).axes
        solid, dotted = panel.lines
        assert (drawn_x(solid), drawn_x(dotted)) == ([400, 25600], [100, 400])
        assert dotted.get_markevery() == [True, False, False]
        assert dotted.get_ydata()[0] == one.Q_std.sel(n=100, time=2)
        assert legend(panel)[-1].startswith("not to be trusted")
    for value, time in ("Q_std", 1), (one.Q_std.sel(time=1), None), ("Q", None):
        (line,) = plot.curves(one, value, time=time).axes[0].lines
        assert drawn_x(line) == [100, 400, 25600]


def test_the_phase_diagram_hatches_such_a_spread(failing_sweep):
    cells = plot.phase_diagram(failing_sweep, "Q_std").axes[0].patches
    assert [cell.get_y() < 100 < cell.get_y() + cell.get_height() for cell in cells] == [True] * 2
    assert not plot.phase_diagram(failing_sweep, "Q_std", time=1).axes[0].patches


def test_the_labels_of_n_do_not_touch(failing_sweep):
    figure = plot.curves(failing_sweep.sel(estimate=1, source=1), "Q_std")
    figure.draw_without_rendering()
    labels = [x for x in figure.axes[0].get_xticklabels() if 100 <= x.get_position()[0] <= 25600]
    assert len(labels) > 3
    assert not any(
        a.get_window_extent().overlaps(b.get_window_extent()) for a, b in pairwise(labels)
    )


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
