"""`history` and `waterfall`, on a spike and a slab whose densities are known."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import mesh

EDGES = 2e-3 * np.sinh(np.linspace(-9.4, 9.4, 401))
X = (EDGES[1:] + EDGES[:-1]) / 2
SLAB = stats.norm(0, 2.2)


def spike(time):
    return stats.laplace(0, 0.02 + 0.5 * np.exp(-time / 40))


def exact(time, x=X):
    return 0.8 * spike(time).pdf(x) + 0.2 * SLAB.pdf(x)


def sparse(times):
    laws = np.array([[[spike(time).pdf(X), SLAB.pdf(X)]] for time in times])
    return xr.Dataset(
        {
            "fine_marginal": (("time", "estimate", "atom", "fine_x"), laws),
            "weight": ("atom", [0.8, 0.2]),
            "u": (("atom", "source"), [[0.0], [2.2]]),
        },
        {"time": times, "estimate": [1], "source": [1], "fine_x": X, "fine_edge": EDGES},
    )


@pytest.fixture(scope="module")
def result():
    return sparse(np.linspace(0, 400, 41))


def test_the_slab_has_a_colour_beside_the_spike(result):
    panel = plot.history(result).axes[0]
    (image,) = panel.collections
    np.testing.assert_allclose(mesh(panel)[:, -1], exact(400))
    assert image.norm(exact(400, 1.0)) > 0.25  # on a scale up to the peak it has 0.04
    assert image.colorbar.extend == "max"
    assert panel.get_ylim()[1] > 2 * SLAB.std()


def test_a_broad_density_keeps_its_whole_scale(result):
    (image,) = plot.history(result.isel(atom=[1])).axes[0].collections
    assert image.norm.vmax == pytest.approx(0.2 * SLAB.pdf(0))
    assert image.colorbar.extend == "neither"


def test_logarithmic_colours_span_five_decades(result):
    (image,) = plot.history(result, log=True).axes[0].collections
    np.testing.assert_allclose(
        image.norm(exact(400).max() * np.logspace(-5, 0, 3)), [0, 0.5, 1], atol=1e-9
    )


def test_a_logarithmic_time_axis_leaves_out_0_and_parts_uneven_times_halfway():
    panel = plot.history(sparse([0.0, 100, 1, 4]), log_time=True).axes[0]
    assert panel.get_xscale() == "log"
    np.testing.assert_allclose(panel.get_xlim(), [1, 100])
    np.testing.assert_allclose(panel.collections[0].get_coordinates()[0, :, 0], [1, 2, 20, 100])
    np.testing.assert_allclose(mesh(panel).T, [exact(time) for time in (1, 4, 100)])


def test_the_shares_of_a_history_are_those_of_the_marginals(results):
    """The estimates swap their sources between the two times."""
    for result in results.pde, results.sgd:
        Q = result.Q.where(result.time == 0, result.Q.values[..., ::-1])
        result = result.assign(Q=Q)
        maps = plot.history(result, estimate=2, by_support=True).axes[:2]
        for column, panel in enumerate(plot.marginals(result, estimates=2, by_support=True).axes):
            curves = [line.get_ydata() for line in panel.lines]
            curves += [patch.get_data().values for patch in panel.patches]
            np.testing.assert_allclose([mesh(each)[:, column] for each in maps], curves, atol=1e-99)


@pytest.mark.parametrize("log", [False, True])
def test_a_share_without_rows_says_so(result, log):
    dense = result.assign(u=result.u + 1)
    rest = plot.history(dense, by_support=True, log=log).axes[1]
    assert [text.get_text() for text in rest.texts] == ["no density"]


def labels(panel):
    return [label.get_text() for label in panel.get_yticklabels()]


@pytest.mark.parametrize("log", [False, True])
def test_each_curve_of_a_waterfall_reads_true_on_the_scale_beside_the_last(result, log):
    (panel,) = plot.waterfall(result, log=log).axes
    assert labels(panel) == [str(time) for time in range(0, 401, 40)]
    (side,) = panel.child_axes
    ticks = [float(text.strip("$}").removeprefix("10^{")) for text in labels(side)]
    slope, offset = np.polyfit(side.get_yticks() - 10, ticks, 1)
    for row, line in enumerate(panel.lines):
        read, density = offset + slope * (line.get_ydata() - row), exact(40 * row)
        shown = density > exact(400).max() / 1e5
        np.testing.assert_allclose((10**read if log else read)[shown], density[shown], rtol=1e-6)
        assert line.get_ydata().max() < panel.get_ylim()[1]


@pytest.mark.parametrize(
    ("times", "chosen", "expected"),
    [
        (np.geomspace(1, 100, 5), None, "1 3.16 10 31.6 100"),
        ([0, 0.125, 12345], [12345, 0.125], "0.125 12345"),
        (1000 + np.arange(3) / 3, None, "1000 1000.3 1000.7"),
        (np.arange(14.0), None, "0 2 4 6 8 10 12 13"),
    ],
)
def test_the_times_of_a_waterfall_are_in_order_and_told_apart(times, chosen, expected):
    assert labels(plot.waterfall(sparse(times), times=chosen).axes[0]) == expected.split()


def test_the_runs_of_a_waterfall_are_on_the_scale_of_the_theory(results):
    (panel,) = plot.waterfall(results.sgd1, results.pde1).axes
    steps, line = panel.patches[-1].get_data(), panel.lines[-1]
    area = np.trapezoid(line.get_ydata() - 2, line.get_xdata())
    assert (steps.values - 2) @ np.diff(steps.edges) == pytest.approx(area, rel=1e-2)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda r: plot.history(r.pde, log_time=True), "several times above 0"),
        (lambda r: plot.waterfall(r.pde, times=2), "several times"),
        (lambda r: plot.waterfall(r.pde, times=[0, 1]), "choose among"),
        (lambda r: plot.waterfall(r.pde, estimate=3), "estimate = 3"),
        (lambda r: plot.waterfall(r.along_tau.isel(tau=0)), "no times"),
    ],
)
def test_bad_arguments_are_refused(results, draw, words):
    with pytest.raises(mf.InputError, match=words):
        draw(results)
