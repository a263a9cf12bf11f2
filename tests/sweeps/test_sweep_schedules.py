"""Sweeps over τ and λ in all their forms."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.sweeps.grid import SweepGrid

STEP = {"times": [0, 1, 3], "values": [0.04, 0.02, 0.01], "interpolation": "step"}


@pytest.fixture(scope="module")
def plain(problem):
    return problem.replace(regularizer=None)


def overlaps(problem, grid, **keywords):
    return mf.sweep(mf.solve_overlap, problem, grid, times=[4], **{"workers": 1} | keywords)


def test_each_form_has_a_label_of_its_own_and_the_result_of_its_own_call(plain, tmp_path):
    long = [{"times": range(9), "values": [0.02] * 4 + [x] * 4 + [0.01]} for x in (0.03, 0.04)]
    forms = [0.01, [0.05, 0.02], plain.replace(tau=STEP).tau, *long, lambda t: 0.05 / (1 + t)]
    sweep = overlaps(plain, {"tau": forms})
    assert sweep.tau.values.tolist() == [
        "0.01",
        "[0.05, 0.02]",
        "[0.04, 0.02, 0.01] at t = [0, 1, 3] (step)",
        "[0.02, 0.02, ..., 0.01] at t = [0, 1, ..., 8] 3",
        "[0.02, 0.02, ..., 0.01] at t = [0, 1, ..., 8] 4",
        "<function <lambda>>",
    ]
    for i, form in enumerate(forms):
        np.testing.assert_array_equal(sweep.Q[i], mf.solve_overlap(plain.replace(tau=form), [4]).Q)
    assert (sweep.tau_path[0] == 0.01).all()
    mf.save(sweep, tmp_path / "sweep.nc")
    assert mf.load(tmp_path / "sweep.nc").identical(sweep)
    with pytest.raises(mf.InputError, match="only once"):
        overlaps(plain, {"tau": [STEP, dict(STEP)]})


def test_a_seed_goes_by_the_whole_table_and_not_by_its_label():
    near = STEP | {"values": [0.04, 0.02, 0.01 + 1e-12]}
    both, alone = SweepGrid({"tau": [STEP, near]}), SweepGrid({"tau": [near]})
    assert both.seed((0,), 0) != both.seed((1,), 0) == alone.seed((0,), 0)


@pytest.mark.parametrize(
    ("key", "values", "tau"),
    [
        ("tau.1", [0.02, 0.03], 0.01),
        ("tau.values.2", [0.005, 0.03], STEP),
        ("sources.0.variance", [1, 1.2], STEP),
        ("gradient", ["euclidean", "tangent"], [0.05, 0.02]),
    ],
)
def test_a_part_of_the_rule_is_swept(plain, key, values, tau):
    base = plain.replace({"tau": tau, "initial.overlap": [[0.6, 0.3], [0.3, 0.5]]})
    sweep = overlaps(base, {key: values})
    own = mf.solve_overlap(base.replace({key: values[1]}), [4])
    np.testing.assert_array_equal(sweep.Q.sel({key: values[1]}), own.Q)
    assert abs(sweep.Q.diff(key)).max() > 1e-4


def test_jumps_at_different_times_stay_jumps_on_the_shared_axis(make_problem):
    switch = {"times": [0, 1], "values": [0, 0.5], "interpolation": "step"}
    problem = make_problem([1], [[0.6]], regularizer={"kind": "l1", "strength": switch})
    key = "regularizer.strength.times.1"
    keywords = {"times": [2], "keep": ["R_path", "strength_path"], "workers": 1}
    sweep = mf.sweep(mf.solve, problem, {key: [0.7001, 1.3003]}, **keywords)
    is_on = sweep.path_time >= sweep[key]
    assert (sweep.strength_path == 0.5 * is_on).all()
    assert (abs(sweep.R_path.where(~is_on, 0)) < 1e-6).all()
    assert (sweep.R_path.where(is_on, 1) > 0.35).all()  # λ E|x|


def test_an_edited_function_does_not_pass_for_the_kept_one(plain, tmp_path):
    def swept(rate):
        in_the_grid = overlaps(plain, {"tau": [rate]}, folder=tmp_path)
        fixed = overlaps(plain.replace(tau=rate), {"gradient": ["tangent"]}, folder=tmp_path)
        return {sweep.tau_path.values.flat[-1] for sweep in (in_the_grid, fixed)}

    assert swept(lambda t: 0.05 / (1 + t)) == swept(lambda t: 0.05 / (1 + t)) == {0.01}
    assert len(list(tmp_path.iterdir())) == 2
    assert swept(lambda t: 0.05 / (6 + t)) == {0.005}


def test_the_points_of_optimize_share_their_bins_whatever_rates_they_find(make_problem):
    problem = make_problem([0], [[0.6]], tau=0.04, regularizer={"kind": "l1", "strength": 0.1})
    grid = {"initial.overlap": [[[0.3]], [[0.9]]]}
    search = {"over": {"tau": (0.001, 0.1)}, "knots": 2, "times": [1], "tol": 0.05}
    sweep = mf.sweep(mf.optimize, problem, grid, workers=1, **search)
    assert sweep.tau_path[0].max() < 0.01 < sweep.tau_path[1].max()  # their defaults would differ
    assert sweep.edge.dims == ("edge",)
    far, near = mf.recovery(sweep).auc.values.ravel()
    assert 0.5 < far < near
