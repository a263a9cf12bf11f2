"""Overlaps of several problems, and the spread of the runs."""

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import legend

TAUS = [0.01, 0.04]


@pytest.fixture
def split():
    """Of 21 runs, 14 succeed and 7 fail, so that none is near the mean."""
    ends = np.r_[np.linspace(0, 0.06, 7), np.linspace(0.87, 1, 14)]
    Q = np.stack([np.full(21, 0.5), ends], axis=1)[..., None, None]
    coordinates = {"time": [0.0, 1.0], "estimate": [1], "source": [1]}
    return xr.Dataset({"Q": (("run", *coordinates), Q)}, coordinates)


def test_every_run_is_drawn(split):
    panel = plot.overlaps(split, spread="runs").axes[0]
    np.testing.assert_array_equal([line.get_ydata() for line in panel.lines], split.Q[..., 0, 0])
    assert not panel.collections


def test_quantiles_stay_with_the_runs(split):
    panel = plot.overlaps(split, spread="quantiles").axes[0]
    assert panel.lines[0].get_ydata()[-1] == pytest.approx(0.9)
    bands = [band.get_paths()[0].vertices[:, 1] for band in panel.collections]
    np.testing.assert_allclose([(min(b), max(b)) for b in bands], [(0.01, 0.99), (0.05, 0.95)])


def test_one_selected_run_has_no_band(results):
    panel = plot.overlaps(results.sgd.isel(run=1), entries=[(2, 2)]).axes[0]
    np.testing.assert_array_equal(panel.lines[0].get_ydata(), results.sgd.Q_path[1, :, 1, 1])
    assert not panel.collections


def test_a_sweep_has_a_panel_for_each_entry_and_a_curve_for_each_point(results):
    plain = results.two.replace(regularizer=None)
    sweep = mf.sweep(mf.solve_overlap, plain, {"tau": TAUS}, times=[50], workers=1)
    figure = plot.overlaps(sweep)
    ends = [[line.get_ydata()[-1] for line in panel.lines] for panel in figure.axes]
    alone = [mf.solve_overlap(plain.replace(tau=tau), [50]).Q.values.ravel() for tau in TAUS]
    np.testing.assert_allclose(np.transpose(ends), alone, atol=1e-6)
    assert len({panel.get_ylim() for panel in figure.axes}) == 1
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["0.01", "0.04"]


def test_theory_and_runs_of_one_name_share_a_colour(results):
    theory, sgd = {"two": results.pde, "one": results.pde1}, {"one": results.sgd1}
    panel = plot.overlaps(theory, sgd, entries=[(1, 1)]).axes[0]
    two, one, dots = panel.lines
    assert two.get_color() != one.get_color() == dots.get_color()
    np.testing.assert_array_equal(dots.get_ydata(), results.sgd1.Q_path[0, :, 0, 0])
    assert legend(panel) == ["two", "one", "theory", "SGD"]


def test_a_single_result_beside_several_is_named_by_its_role(results):
    panel = plot.overlaps({"two": results.pde}, results.sgd1, entries=[(1, 1)]).axes[0]
    assert legend(panel) == ["two", "SGD", "theory"]
    assert len({line.get_color() for line in panel.lines}) == 2
