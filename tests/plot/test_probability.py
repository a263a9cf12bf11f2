"""The chance of recovery, on runs whose outcomes are set by hand."""

import numpy as np
import pytest
from scipy import stats

import meanfield_pde as mf
from meanfield_pde import plot
from meanfield_pde.storage.layout import make_result
from tests.plot.figures import AWKWARD, legend, texts

PROBLEM = mf.Problem(
    tau=0.01,
    score="-x^3",
    sources=[{"beta": 1.0}] * 2,
    prior={"sparsity": [0.3] * 2},
    initial={"overlap": [[0.5, 0.5]]},
)
TIMES, PATH = [0.0, 10.0], np.linspace(0, 10, 11)


def outcomes(problem, n, made_by):
    """Of 20 runs, n τ end with Q = −0.92 on source 1, and the rest with 0.96 on source 2."""
    if n == 300:
        raise ValueError("no runs")
    first = np.arange(20) < round(n * problem.tau)
    ends = np.where(first[:, None], [-0.92, 0], [0, 0.96])
    Q = ends[:, None, None] * (1 - 0.05 * (10 - PATH[:, None, None]))
    entry = ("estimate", "source")
    variables = {
        "Q": (("run", "time", *entry), Q[:, ::10]),
        "Q_path": (("run", "path_time", *entry), Q),
    }
    return make_result(made_by, problem, {"n": n}, variables, {"time": TIMES, "path_time": PATH})


def swept(made_by, **grid):
    return mf.sweep(outcomes, PROBLEM, grid, made_by=made_by, workers=1)


@pytest.fixture(scope="module")
def theory():
    return swept("ensemble", tau=[0.01, 0.02], n=[400, 100, 200])


def test_sgd_s_points_lie_beside_the_curve_in_its_colour(theory):
    sgd = swept("simulate", n=[250, 500], tau=[0.02])
    (panel,) = plot.probability(mf.recovery(sgd), theory, sources=1).axes
    slow, fast, dots = panel.lines
    assert panel.get_xscale() == "log"
    assert panel.get_ylabel() == r"probability of $|Q| \geq 0.9$ at $t$ = 10"
    assert slow.get_xydata().tolist() == [[100, 0.05], [200, 0.1], [400, 0.2]]
    assert dots.get_xydata().tolist() == [[250, 0.25], [500, 0.5]]
    assert tuple(dots.get_color()) == tuple(fast.get_color()) != tuple(slow.get_color())
    band = panel.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(
        np.unique(band[band[:, 0] == 400, 1]), stats.binomtest(4, 20).proportion_ci()
    )
    np.testing.assert_allclose(
        panel.collections[-1].get_segments()[0][:, 1], stats.binomtest(5, 20).proportion_ci()
    )
    assert legend(panel) == [
        *("0.01", "0.02", "ensemble (theory), 20 runs", "95% interval"),
        *("SGD, 20 runs", "95% interval of a dot"),
    ]


def test_another_key_or_time_can_lie_along_the_axis(theory):
    (panel,) = plot.probability(theory.sel(n=400), overlap=0.95).axes
    assert [line.get_ydata().tolist() for line in panel.lines] == [[0, 0], [0.8, 0.6]]
    assert panel.get_legend().get_title().get_text() == "source"
    (panel,) = plot.probability(theory, along="tau", sources=[2], time=0).axes
    assert legend(panel)[:3] == ["100", "200", "400"]
    assert not any(line.get_ydata().any() for line in panel.lines)
    (panel,) = plot.probability(theory.sel(tau=0.01), along="time", sources=2).axes
    assert panel.lines[0].get_ydata().tolist() == [0] * 9 + [0.95] * 2


def test_one_result_stands_at_its_own_n(theory):
    own = outcomes(PROBLEM, 700, "from_estimates")
    figure = plot.probability(theory.sel(tau=0.01), own, sources=1, label=AWKWARD)
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[700, 0.35]]
    assert {"your runs, 20", AWKWARD} <= {*texts(figure)}


def test_at_one_time_the_sources_lie_along_the_axis_with_the_two_side_by_side():
    theory, sgd = outcomes(PROBLEM, 500, "ensemble"), outcomes(PROBLEM, 400, "simulate")
    (panel,) = plot.probability(theory, sgd, time=10).axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["1", "2"]
    squares, dots = (line.get_xydata().tolist() for line in panel.lines)
    assert (squares, dots) == ([[-0.125, 0.25], [0.875, 0.75]], [[0.125, 0.2], [1.125, 0.8]])


def test_a_failed_point_is_a_gap_and_its_lone_neighbour_still_shows():
    with pytest.warns(RuntimeWarning, match="failed"):
        gapped = swept("ensemble", n=[100, 200, 300, 400])
    (line,) = plot.probability(gapped, sources=1).axes[0].lines
    np.testing.assert_array_equal(line.get_ydata(), [0.05, 0.1, np.nan, 0.2])
    assert line.get_markevery() == [False, False, False, True]


def test_a_mean_time_says_that_it_leaves_runs_out(theory):
    (panel,) = plot.curves(mf.recovery(theory, overlap=0.95), "time_to_overlap").axes
    assert panel.get_ylabel().endswith("in the runs that do")
    assert "runs" not in plot.curves(mf.recovery(theory), "time_to_overlap").axes[0].get_ylabel()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda t: plot.probability(), "nothing to plot"),
        (lambda t: plot.probability(mf.solve_overlap(PROBLEM, [1])), "has no probability"),
        (lambda t: plot.probability(t, t), "at most one result of ensemble"),
        (lambda t: plot.probability(t, along="N"), "along"),
        (lambda t: plot.probability(t, sources=3), r"some of \[1, 2\]"),
        (lambda t: plot.probability(t, time=3), "choose among"),
        (lambda t: plot.probability(t, along="time", time=10), "leave it out"),
        (lambda t: plot.probability(t, overlap=2), "exceeds 1"),
        (lambda t: plot.probability(mf.recovery(t), overlap=0.5), "different overlaps"),
        (lambda t: plot.probability(t, swept("simulate", n=[100])), "swept over tau"),
    ],
)
def test_refusals(theory, draw, message):
    with pytest.raises(mf.InputError, match=message):
        draw(theory)
