"""Marginals on the fine axis, in shares, and on a logarithmic scale."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import legend, mesh

CUSP, BUMP = stats.laplace(0, 0.02), stats.norm(2, 0.3)
PEAK = 0.7 * CUSP.pdf(0)


@pytest.fixture
def cusp():
    """A cusp that the bins flatten to a fifth of its height, and a bump beyond their end."""
    axes = {"": np.linspace(-2, 2, 21), "fine_": 2e-3 * np.sinh(np.linspace(-8, 8.4, 401))}
    result = xr.Dataset(
        {"weight": ("atom", [0.7, 0.3]), "u": (("atom", "source"), [[0.0], [1.8]])},
        {"time": [0.0, 1.0], "estimate": [1], "source": [1], "atom": [0, 1]},
    )
    for prefix, edges in axes.items():
        means = [np.diff(law.cdf(edges)) / np.diff(edges) for law in (CUSP, BUMP)]
        dims = ("time", "estimate", "atom", f"{prefix}x")
        result[f"{prefix}marginal"] = dims, np.tile(means, (2, 1, 1, 1))
        result.coords.update({f"{prefix}x": (edges[1:] + edges[:-1]) / 2, f"{prefix}edge": edges})
    return result


def mass(line):
    x, y = line.get_data()
    return np.trapezoid(y, x)


@pytest.mark.parametrize("draw", [plot.marginals, plot.joint, plot.overlay])
def test_a_cusp_is_drawn_at_its_height_and_in_view(cusp, draw):
    panel = draw(cusp).axes[0]
    assert max(panel.lines[0].get_ydata()) == pytest.approx(PEAK, rel=0.03)
    assert panel.get_ylim()[1] > PEAK
    assert panel.get_xlim()[1] > BUMP.ppf(0.99)


def test_history_resolves_the_cusp(cusp):
    assert mesh(plot.history(cusp).axes[0]).max() == pytest.approx(PEAK, rel=0.03)


def test_either_marginal_alone_is_enough(cusp):
    (binned,) = plot.overlay(cusp.drop_vars("fine_marginal")).axes[0].lines
    assert max(binned.get_ydata()) == pytest.approx(0.7 * 0.5 / 0.2, rel=1e-3)
    (fine,) = plot.overlay(cusp.drop_dims(["x", "edge"])).axes[0].lines
    assert max(fine.get_ydata()) == pytest.approx(PEAK, rel=0.03)


def test_fine_axes_that_xarray_has_merged_give_way_to_the_bins(cusp):
    other = cusp.assign_coords(fine_x=1.1 * cusp.fine_x, fine_edge=1.1 * cusp.fine_edge)
    merged = xr.concat([cusp, other], "case", data_vars="all", join="outer")
    (line,) = plot.overlay(merged.isel(case=0)).axes[0].lines
    np.testing.assert_array_equal(line.get_xdata(), cusp.x)


def test_a_crop_of_the_bins_crops_the_fine_axis(cusp):
    (line,) = plot.overlay(cusp.sel(x=slice(-1, 1))).axes[0].lines
    assert mass(line) == pytest.approx(0.7, abs=2e-3)
    assert max(line.get_ydata()) == pytest.approx(PEAK, rel=0.03)


def test_a_logarithmic_axis_shows_five_decades(cusp):
    panel = plot.marginals(cusp, times=1, log=True).axes[0]
    floor = panel.get_ylim()[0]
    assert (panel.get_yscale(), floor) == ("log", pytest.approx(PEAK / 1e5, rel=0.03))
    assert 0.3 * BUMP.pdf(panel.get_xlim()[1]) < floor < 0.3 * BUMP.pdf(panel.get_xlim()[1] - 0.3)


def test_a_shared_axis_holds_the_highest_peak(cusp):
    _, axes = plt.subplots(1, 2, sharey=True)
    plot.marginals(cusp, times=1, ax=axes[0])
    plot.marginals(cusp.drop_vars("fine_marginal"), times=1, ax=axes[1])
    assert axes[0].get_ylim()[1] > PEAK


def test_the_support_is_that_of_the_matched_source(results):
    """The sparsities are 0.5 and 0.3, and the sources are swapped."""
    swapped = results.pde.assign(Q=results.pde.Q.copy(data=results.pde.Q[..., ::-1]))
    for result, sparsities in (results.pde, (0.5, 0.3)), (swapped, (0.3, 0.5)):
        panels = plot.marginals(result, times=2, by_support=True).axes
        masses = [[mass(line) for line in panel.lines] for panel in panels]
        np.testing.assert_allclose(masses, [[rho, 1 - rho] for rho in sparsities], atol=5e-3)


def test_each_run_is_split_by_the_source_that_it_found(results):
    sgd = results.sgd.sel(time=2).copy(deep=True)
    sgd.Q[0] = sgd.Q[0].values[:, ::-1]
    support, rest = plot.marginals(sgd, by_support=True).axes[0].patches
    counts = sgd.counts.sel(estimate=1).values  # the atoms are source 1's, source 2's and zero
    expected = (counts[0, 1] + counts[1:, 0].sum(axis=0)) / (3 * 200 * np.diff(sgd.edge))
    np.testing.assert_allclose(support.get_data().values, expected, atol=1e-12)
    assert (support.get_data().values + rest.get_data().values) @ np.diff(sgd.edge) > 0.99


def test_the_recorded_support_overrides_the_size_of_u_and_a_mixed_class_warns(cusp):
    filled = cusp.assign(u=cusp.u + 0.05, support=(("atom", "source"), [[0.0], [1.0]]))
    support, _ = plot.marginals(filled, times=1, by_support=True).axes[0].lines
    assert mass(support) == pytest.approx(0.3, abs=2e-3)
    with pytest.warns(mf.AccuracyWarning, match="not exact"):
        figure = plot.marginals(filled.assign(support=filled.support / 2), by_support=True)
    assert mass(figure.axes[0].lines[0]) == pytest.approx(0.15, abs=2e-3)


def test_a_class_is_named_by_its_typical_row_and_may_be_empty(cusp):
    classes = cusp.assign(u_spread=cusp.u / 10).drop_vars("fine_marginal")
    classes.marginal[:, :, 1] = np.nan
    panel = plot.marginals(classes.assign_attrs(kind="simulate"), times=1, by_atom=True).axes[0]
    assert legend(panel) == ["$u = 0$", r"$u \approx 1.8$"]
    masses = [0.2 * patch.get_data().values.sum() for patch in panel.patches]
    assert masses == pytest.approx([0.7, 0])
