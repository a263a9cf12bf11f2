"""The lines of `plot.schedule` are the schedules that were asked for."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import AWKWARD, legend, texts

RELEASE = Path(__file__).parents[1] / "data" / "release-0.1"
STEPS = {"times": [0, 1], "values": [[0.04, 0.02], 0.03], "interpolation": "step"}
COOLING = {"times": [0, 1, 2], "values": [0.04, 0.04, 0.001], "interpolation": "geometric"}


def heights(line, times):
    return np.interp(times, *line.get_data())


@pytest.fixture(scope="module")
def plain(results):
    return results.two.replace(regularizer=None)


@pytest.fixture(scope="module")
def best(results):
    """With all that `optimize` adds to a result of `solve`, for a search over τ alone."""
    pde = mf.solve(results.two.replace(tau=COOLING), [0, 2], tol=1e-2)
    settings = json.loads(pde.settings) | {"over": {"tau": [1e-3, 0.1]}, "objective": "mse"}
    return (
        pde.assign(objective=0.003049, constant_objective=0.00825)
        .assign(constant_tau=("estimate", [0.02] * 2), knot_time=("knot", [0.0, 1, 2]))
        .assign_attrs(kind="optimize", settings=json.dumps(settings))
    )


def test_estimates_get_lines_of_their_own_only_where_they_differ(results):
    ramp = {"tau": STEPS, "regularizer.strength": {"times": [0, 2], "values": [0, 0.4]}}
    pde = mf.solve(results.two.replace(ramp), [2], tol=1e-2)
    figure = plot.schedule(pde)
    (first, second), (shared,) = (panel.lines for panel in figure.axes)
    np.testing.assert_allclose(heights(first, [0, 1 - 1e-6, 1, 2]), [0.04, 0.04, 0.03, 0.03])
    np.testing.assert_allclose(heights(second, [0, 1 - 1e-6, 1]), [0.02, 0.02, 0.03])
    np.testing.assert_allclose(heights(shared, [0, 0.5, 2]), [0, 0.1, 0.4])
    assert {"estimate 1", "estimate 2", "all estimates"} <= {*texts(figure)}
    for one in plot.schedule(pde, estimates=2), plot.schedule(pde.sel(estimate=2, time=2)):
        (line,) = one.axes[0].lines
        assert heights(line, 0) == 0.02


def test_there_is_one_panel_without_a_penalty_and_a_wide_range_is_in_logs(results, plain):
    cooled = mf.solve_overlap(plain.replace(tau=COOLING), [2])
    (panel,) = plot.schedule(cooled).axes
    assert (panel.get_yscale(), len(panel.lines)) == ("log", 1)
    assert heights(panel.lines[0], 1.5) == pytest.approx(np.sqrt(0.04 * 0.001), rel=1e-4)
    assert plot.schedule(cooled, log=False).axes[0].get_yscale() == "linear"
    assert plot.schedule(results.ode).axes[0].get_yscale() == "linear"


def test_calls_share_two_panels_though_one_has_no_penalty(results):
    _, axes = plt.subplots(1, 2)
    plot.schedule(results.pde, label=AWKWARD, ax=axes)
    plot.schedule(results.ode, label="none", ax=axes)
    assert legend(axes[0]) == [AWKWARD, "none"]
    assert [heights(line, 1) for line in axes[1].lines] == [0.1, 0]


def test_joined_stages_jump_where_they_meet(results):
    changed = results.two.replace({"tau": 0.03, "regularizer.strength": 0.3})
    later = mf.solve(changed, [4], start=results.pde, tol=1e-2)
    rate, strength = (a.lines[0] for a in plot.schedule(mf.join([results.pde, later])).axes)
    np.testing.assert_allclose(heights(rate, [0, 2, 2 + 1e-6, 4]), [0.01, 0.01, 0.03, 0.03])
    np.testing.assert_allclose(heights(strength, [0, 2, 2 + 1e-6, 4]), [0.1, 0.1, 0.3, 0.3])


def test_each_point_of_a_sweep_has_a_line_and_long_labels_leave_the_panel_wide(plain):
    sweep = mf.sweep(mf.solve_overlap, plain, {"tau": [0.02, COOLING]}, times=[2], workers=1)
    figure = plot.schedule(sweep)
    assert [heights(line, 2) for line in figure.axes[0].lines] == [0.02, 0.001]
    assert {*sweep.tau.values} <= {*texts(figure)}
    assert figure.axes[0].get_position().width > 0.7
    assert heights(plot.schedule(sweep.isel(tau=1)).axes[0].lines[0], 2) == 0.001


def test_a_result_of_the_first_release_has_its_constants_drawn():
    old = mf.load(RELEASE / "third-stage.nc")
    keys = json.loads(old.problem)
    rate, strength = (panel.lines[0].get_ydata() for panel in plot.schedule(old).axes)
    assert ({*rate}, {*strength}) == ({keys["tau"]}, {keys["regularizer"]["strength"]})


def test_an_optimum_has_its_knots_and_best_constants_for_the_keys_that_were_searched(best):
    figure = plot.schedule(best)
    (_, constant, knots), (_,) = (panel.lines for panel in figure.axes)
    assert (constant.get_linestyle(), {*constant.get_ydata()}) == ("--", {0.02})
    np.testing.assert_allclose(knots.get_data(), [COOLING["times"], COOLING["values"]])
    shown = texts(figure)
    assert "best schedule: mean squared error 0.00305" in shown
    assert "best constants: mean squared error 0.00825" in shown


def test_an_optimum_serves_as_a_solution_but_is_not_continued(results, best):
    for draw in plot.joint, plot.marginals, plot.overlaps, plot.overlap_matrix:
        assert draw(best, results.sgd).axes[0].has_data()
    assert plot.roc(mf.recovery(best)).axes[0].has_data()
    solved = best.assign_attrs(kind="solve")
    assert mf.compare(best, results.sgd).equals(mf.compare(solved, results.sgd))
    for refused in lambda: mf.solve(results.two, [3], start=best), lambda: mf.join([best]):
        with pytest.raises(mf.InputError, match=r"mf\.solve\(mf\.load_problem\(best\)"):
            refused()


def test_a_warm_up_from_zero_keeps_a_linear_axis(results):
    rates = {"times": [0, 1, 2, 3], "values": [0, 0.05, 0.001, 0]}
    warmed = mf.solve_overlap(results.two.replace(regularizer=None, tau=rates), [3])
    assert plot.schedule(warmed).axes[0].get_yscale() == "linear"
    assert plot.schedule(warmed, log=True).axes[0].get_yscale() == "log"
