"""What a sweep returns and refuses, with cheap calls whose answers are known."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf
from meanfield_pde.errors import Interrupted
from meanfield_pde.storage.axes import output_edges

PROBLEM = mf.Problem(
    tau=0.01,
    score="-x^3",
    sources=[{"beta": 1.0}],
    prior={"sparsity": [0.5]},
    regularizer={"kind": "l1", "strength": 0.1},
    initial={"overlap": [[0.6]]},
)
TAUS = {"tau": [0.01, 0.02, 0.03]}


def product(problem, factor=1.0):
    strength = problem.regularizer.strength if problem.regularizer else 0.0
    return xr.Dataset({"product": factor * problem.tau * strength})


def test_each_key_is_a_dimension_in_the_order_given():
    grid = {"regularizer.strength": np.array([0.2, 0.0]), "tau": (0.01, 0.02, 0.03)}
    result = mf.sweep(product, PROBLEM, grid, workers=1, factor=3)
    assert result["product"].dims == ("regularizer.strength", "tau")
    np.testing.assert_allclose(result["product"], 3 * np.outer([0.2, 0], grid["tau"]))
    assert list(result["regularizer.strength"]) == [0.2, 0]
    assert (result.status == "ok").all()


def test_points_of_different_sizes_are_padded_and_survive_saving(tmp_path):
    def ragged(problem):
        n = round(100 * problem.tau)
        return xr.Dataset(
            {
                "count": ("branch", np.arange(n)),
                "stable": ("branch", np.ones(n, bool)),
                "marginal": ("x", np.ones(n + 1)),
                "tau": problem.tau,
                "state_cells": ("state_cell", np.ones(n)),
            },
            {"branch": np.arange(n), "x": np.linspace(0, 1, n + 1), "time": [0.0, 5.0]},
            {"label": "same", "cells": n},
        )

    result = mf.sweep(ragged, PROBLEM, TAUS, workers=1)
    np.testing.assert_array_equal(result["count"][1], [0, 1, np.nan])
    np.testing.assert_array_equal(result.stable[1], [True, True, False])
    np.testing.assert_array_equal(result.x.sel(tau=0.02), [0, 0.5, 1, np.nan])
    np.testing.assert_array_equal(result.point_tau, result.tau)
    assert result.branch.dims == ("branch",)
    assert result.time.dims == ("time",)
    assert (result.attrs["label"], list(result.cells)) == ("same", [1, 2, 3])
    assert "state_cells" not in result
    mf.save(result, tmp_path / "ours.nc")
    result.to_netcdf(tmp_path / "plain.nc")
    xr.testing.assert_identical(mf.load(tmp_path / "ours.nc"), result)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "plain.nc"), result)


@pytest.mark.parametrize(
    ("key", "values", "labels"),
    [
        ("prior.sparsity", [[0.2], [1]], [0.2, 1.0]),
        ("initial.overlap", np.array([[[0.3]], [[0.4]]]), [0.3, 0.4]),
        ("score", ["-x^3", "tanh"], ["-x^3", "tanh"]),
        ("regularizer", [None, {"strength": 1.0, "kind": "l1"}], ["none", "kind=l1, strength=1"]),
        (
            "score",
            [lambda v: v**3, lambda v: -(v**3)],
            ["<function <lambda>> 0", "<function <lambda>> 1"],
        ),
    ],
)
def test_any_value_gets_a_label(key, values, labels, tmp_path):
    result = mf.sweep(product, PROBLEM, {key: values}, workers=1)
    mf.save(result, tmp_path / "sweep.nc")
    assert mf.load(tmp_path / "sweep.nc")[key].values.tolist() == labels


def test_a_failure_or_warning_stays_with_its_point_on_threads():
    together = threading.Barrier(3, timeout=30)

    def moody(problem):
        together.wait()
        if problem.tau == 0.02:
            warnings.warn("too coarse", mf.AccuracyWarning, stacklevel=1)
        together.wait()
        if problem.tau == 0.03:
            raise ZeroDivisionError("no luck")
        return product(problem)

    with warnings.catch_warnings(record=True) as told, ThreadPoolExecutor(3) as threads:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        result = mf.sweep(moody, PROBLEM, TAUS, threads)
        assert warnings.filters == filters
    assert list(result.status) == ["ok", "warned", "failed"]
    assert list(result.message) == ["", "AccuracyWarning: too coarse", "ZeroDivisionError: no luck"]
    np.testing.assert_allclose(result["product"], [0.001, 0.002, np.nan])
    assert [w.category for w in told] == [mf.AccuracyWarning, RuntimeWarning]
    assert "1 of 3 points failed" in str(told[1].message)
    assert "tau = 0.03" in str(told[1].message)


def test_an_impossible_combination_fails_alone():
    grid = {"prior.weights": [[0.25, 0.75], [0.5, 0.5]], "prior.atoms": [[[2], [0]], [[1], [-1]]]}
    problem = PROBLEM.replace({"prior": {"atoms": [[2], [0]], "weights": [0.25, 0.75]}})
    with pytest.warns(RuntimeWarning, match="1 of 4 points failed"):
        result = mf.sweep(product, problem, grid, workers=1)
    assert result.status.values.tolist() == [["ok", "ok"], ["failed", "ok"]]


def test_a_sweep_that_fails_everywhere_raises():
    with pytest.raises(mf.RunError, match=r"Every point.*ZeroDivisionError"):
        mf.sweep(lambda problem: 1 / 0, PROBLEM, TAUS, workers=1)


def test_a_seed_depends_on_the_point_and_the_base_seed_only():
    def draw(problem, seed=0):
        return xr.Dataset({"used": seed})

    grid = {"tau": [0.01, 0.02], "regularizer.strength": [0.0, 1.0]}
    other = {"regularizer.strength": [1, 0.5, 0], "tau": [0.02, 0.01]}
    first = mf.sweep(draw, PROBLEM, grid, workers=1)
    second = mf.sweep(draw, PROBLEM, other, workers=1).sel(grid).transpose(*grid)
    reseeded = mf.sweep(draw, PROBLEM, grid, workers=1, seed=1)
    np.testing.assert_array_equal(first.used, second.used)
    np.testing.assert_array_equal(first.used, first.seed)
    assert len(np.unique([first.used, reseeded.used])) == 8


def test_points_get_the_cores_that_the_sweep_leaves():
    def threads(problem, workers, progress):
        return xr.Dataset({"workers": workers, "progress": progress})

    with ThreadPoolExecutor(2) as pool:
        shared = mf.sweep(threads, PROBLEM, TAUS, pool)
    assert list(shared.workers) == [1, 1, 1]
    assert not shared.progress.any()
    assert mf.sweep(threads, PROBLEM, {"tau": [0.01]}, workers=4).workers.item() == 4


def test_ctrl_c_keeps_the_finished_points():
    def interrupted(problem):
        if problem.tau == 0.02:
            raise Interrupted("Ctrl-C")
        return product(problem)

    with pytest.raises(Interrupted, match="1 of 3") as stop:
        mf.sweep(interrupted, PROBLEM, TAUS, workers=1)
    assert list(stop.value.partial.status) == ["ok", "missing", "missing"]
    assert stop.value.partial["product"][0] == 0.001


def test_keep_drops_the_other_variables():
    def both(problem):
        return product(problem).assign(large=("x", np.ones(5)))

    result = mf.sweep(both, PROBLEM, TAUS, workers=1, keep=["product"])
    assert set(result) == {"product", "status", "message"}
    with pytest.raises(mf.InputError, match="did you mean 'product'"):
        mf.sweep(both, PROBLEM, TAUS, workers=1, keep=["prodcut"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"grid": {}}, "grid"),
        ({"grid": [0.01]}, "grid"),
        ({"grid": {"tau": 0.01}}, "list"),
        ({"grid": {"tau": []}}, "list"),
        ({"grid": {"score": "tanh"}}, "list"),
        ({"grid": {"tau": [0.01, 0.01]}}, "only once"),
        ({"grid": {"tau": [0.01, -1]}}, "tau = -1"),
        ({"grid": {"tau": [0.01, np.nan]}}, "tau = nan"),
        ({"grid": {"regularizer.strenght": [0.1]}}, "strength"),
        ({"grid": {"regularizer.strength": [0.1], "regularizer": [None]}}, "first"),
        ({"grid": dict.fromkeys(["tau", "regularizer.strength"], range(1, 10**6))}, "memory"),
        ({"problem": "sparse-l1.toml"}, "load_problem"),
        ({"call": "solve"}, "mf.solve"),
        ({"executor": ThreadPoolExecutor}, "executor"),
        ({"workers": 0}, "workers"),
        ({"keep": []}, "keep"),
        ({"seed": -1}, "seed"),
        ({"sede": 1}, "did you mean 'seed'"),
        ({"folder": __file__}, "folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, words):
    started = []
    good = {"call": lambda problem, seed=0: started.append(problem), "problem": PROBLEM}
    with pytest.raises(mf.InputError, match=words):
        mf.sweep(**good | {"grid": TAUS, "workers": 1} | arguments)
    assert not started


def test_default_bins_suit_every_point_so_the_sweep_can_be_measured():
    grid = {"tau": [0.01, 0.04], "prior.sparsity": [[0.02], [0.5]]}
    problem = PROBLEM.replace({"regularizer": None})
    result = mf.sweep(mf.steady_states, problem, grid, workers=1)
    narrow, far = problem, problem.replace({"prior.sparsity": [0.02], "tau": 0.04})
    assert result.edge[1] - result.edge[0] == pytest.approx(np.diff(output_edges(narrow, None))[0])
    assert result.edge[-1] == output_edges(far, None)[-1]
    direct = mf.recovery(mf.steady_states(far, bins=result.edge.values))
    swept = mf.recovery(result).sel({"tau": 0.04, "prior.sparsity": 0.02})
    np.testing.assert_allclose(swept.mass_near_zero, direct.mass_near_zero, rtol=1e-12)
