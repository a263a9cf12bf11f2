"""The time, the scale, the optimum and the infinite values of a sweep's plots."""

import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import PathCollection

import meanfield_pde as mf
from meanfield_pde import plot
from tests.plot.figures import legend, mesh

STRENGTH = "regularizer.strength"


@pytest.fixture
def bowl():
    """An error that is least at τ = 0.02 and λ = t."""
    grid = {"tau": [0.03, 0.01, 0.02], STRENGTH: [0.0, 1.0, 2.0, 3.0]}
    attrs = {"kind": "sweep", "settings": json.dumps({"grid": grid})}
    sweep = xr.Dataset(coords=grid | {"time": [1.0, 2.0]}, attrs=attrs)
    return sweep.assign(mse=1e-3 + abs(sweep.tau - 0.02) + (sweep[STRENGTH] - sweep.time) ** 2)


def marks(panel):
    found = [each for each in panel.collections if isinstance(each, PathCollection)]
    return [tuple(place) for each in found for place in each.get_offsets().tolist()]


@pytest.mark.parametrize(("time", "best"), [(None, 2), (1, 1)])
def test_the_optimum_at_the_chosen_time_is_starred(bowl, time, best):
    panel = plot.curves(bowl, time=time, log=True).axes[0]
    np.testing.assert_allclose(marks(panel), [(best, 0.011), (best, 0.001), (best, 0.011)])
    assert panel.get_yscale() == "log"
    panel = plot.phase_diagram(bowl, time=time, log=True).axes[0]
    assert marks(panel) == [(0.02, best)]
    assert mesh(panel)[best, 1] == pytest.approx(1e-3)
    assert panel.collections[0].norm(np.sqrt(1e-3 * 4.011)) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("values", "starred"),
    [
        ([4, 3, 2, 1], []),
        ([1, 2, 3, 4], []),
        ([3, 2, 3, 1], []),
        ([3, 2, 1, np.nan], []),
        ([3, 1, np.nan, 2], []),
        ([np.nan, 2, 1, 3], [2]),
        ([np.inf, 1, 2, 3], [1]),
    ],
)
@pytest.mark.parametrize(("sign", "optimum"), [(1, "min"), (-1, "max")])
def test_an_optimum_needs_a_worse_value_on_either_side(bowl, values, starred, sign, optimum):
    line = bowl.isel(tau=0, time=0).assign(v=(STRENGTH, sign * np.array(values, float)))
    panel = plot.curves(line.isel({STRENGTH: [2, 0, 3, 1]}), "v", optimum=optimum).axes[0]
    assert [x for x, y in marks(panel) if y == sign and values[int(x)] == 1] == starred


def test_a_map_has_no_star_on_its_edge_or_beside_a_failed_point(bowl):
    status = xr.where((bowl.tau == 0.03) & (bowl[STRENGTH] == 2), "failed", "ok")
    for sweep in bowl.isel(tau=[1, 2]), bowl.sel({STRENGTH: [0, 1, 2]}), bowl.assign(status=status):
        assert not marks(plot.phase_diagram(sweep).axes[0])
    assert marks(plot.phase_diagram(bowl.sel(tau=[0.02])).axes[0]) == [(0.02, 2)]


def test_a_key_of_names_has_no_ends(bowl):
    named = bowl.assign_coords({STRENGTH: [*"abcd"]}).isel({STRENGTH: [0, 1, 2]})
    assert marks(plot.phase_diagram(named).axes[0]) == [(0.02, 2)]
    assert marks(plot.curves(named.sel(tau=0.02)).axes[0]) == [(2, 1e-3)]


def test_a_measure_of_recovery_is_computed_on_the_best_branch(results):
    (line,) = plot.curves(results.along_tau, "mse").axes[0].lines
    Q = abs(results.along_tau.Q).where(results.along_tau.stable).max("branch").sortby("tau")
    np.testing.assert_allclose(line.get_ydata(), 2 - 2 * Q.values.ravel(), atol=1e-6)


def test_a_measure_of_information_is_computed(results):
    """Under a Gaussian prior and no penalty, I = −log(1 − Q²)/2."""
    problem = results.one.replace(prior={"kind": "gaussian"}, regularizer=None)
    grid = {"initial.overlap.0.0": [0.6, 0.3]}
    sweep = mf.sweep(mf.solve, problem, grid, times=[0], tol=1e-2, workers=1)
    (panel,) = plot.curves(sweep, "mutual_information").axes
    Q, information = panel.lines[0].get_data()
    np.testing.assert_allclose(information, -np.log(1 - Q**2) / 2, rtol=1e-2)
    assert panel.get_ylabel().startswith("mutual information")


def test_a_value_of_the_users_own_is_starred_only_on_request(bowl):
    gain = -bowl.mse.rename("gain")
    assert not marks(plot.phase_diagram(bowl, gain).axes[0])
    assert marks(plot.phase_diagram(bowl, gain, optimum="max").axes[0]) == [(0.02, 2)]
    assert not marks(plot.phase_diagram(bowl, optimum="none").axes[0])
    assert not marks(plot.phase_diagram(bowl, bowl.mse.clip(min=0.5)).axes[0])  # a tie


def test_curves_marks_what_its_scale_cannot_hold(bowl):
    line = bowl.isel(tau=0, time=0)
    line["critical_tau"] = STRENGTH, [0.0, 0.1, 0.2, np.inf]
    panel = plot.curves(line, "critical_tau", log=True).axes[0]
    assert marks(panel) == [(3, 1), (0, 0)]  # at the top and the bottom, and no star at 0.2
    assert legend(panel) == [r"$+\infty$", r"$\leq 0$"]
    assert panel.get_xlim()[0] < 0 < 3 < panel.get_xlim()[1]
    assert 0.01 < panel.get_ylim()[0] < 0.1


def test_the_phase_diagram_marks_infinite_cells(bowl):
    bowl["mse"].loc[{"tau": 0.01, STRENGTH: 3}] = np.inf
    bowl["mse"].loc[{"tau": 0.03, STRENGTH: 0}] = -np.inf
    bowl["mse"].loc[{"tau": 0.02, STRENGTH: 0}] = np.nan
    figure = plot.phase_diagram(bowl)
    above, below = figure.axes[0].patches
    np.testing.assert_allclose([above.get_center(), below.get_center()], [(0.01, 3), (0.03, 0)])
    assert above.get_facecolor() != below.get_facecolor()
    entries = [text.get_text() for text in figure.legends[0].get_texts()]
    assert entries == [r"$+\infty$", r"$-\infty$", "no value"]


def test_a_point_of_a_sweep_of_learnability_is_drawn_with_its_problem(results):
    rates = {"tau": [0.02, {"times": [0, 1], "values": [0.1, 0.03]}]}
    with pytest.warns(mf.InputWarning, match="last values"):
        swept = mf.sweep(mf.learnability, results.two.replace(regularizer=None), rates, workers=1)
    point = swept.isel(tau=1)
    assert plot.learnability(point).axes[0].lines[0].get_ydata()[0] == 0.03
    np.testing.assert_array_equal(
        *(
            plot.learnable_region(r).axes[0].lines[0].get_xydata()
            for r in (point, results.learnability)
        )
    )


def test_the_labels_of_a_short_logarithmic_axis_stay_apart(results):
    figure = plot.curves(results.along_tau.assign_coords(tau=[0.2, 0.02, 0.06]))
    figure.draw_without_rendering()
    boxes = [
        t.get_window_extent() for t in figure.axes[0].get_xticklabels(which="both") if t.get_text()
    ]
    assert figure.axes[0].get_xscale() == "log"
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
