"""Sweeps of the closures, and sweeps whose points differ in their method."""

import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.storage import axes

KEY = "initial.overlap"


def over_estimates(four, counts, **keywords):
    grid = {KEY: [four.problem.initial.overlap[:k] for k in counts]}
    return mf.sweep(mf.solve, four.problem, grid, times=[0], workers=1, **keywords)


def test_the_method_and_its_default_tol_reach_each_point_and_are_kept(four, tmp_path):
    def sweep(**keywords):
        keep, grid = ["pair_density", "Q"], {"tau": [0.04]}
        return mf.sweep(mf.solve, four.problem, grid, None, tmp_path, keep=keep, **keywords)

    first = sweep()
    assert first.attrs["method"] == "pairs"
    assert first.pair_density.isel(tau=0, drop=True).equals(four.pairs.pair_density)
    assert {"pair_edge", "weight"} <= set(first.variables)
    (file,) = tmp_path.iterdir()
    written = file.stat().st_mtime_ns
    assert sweep().identical(first)
    assert file.stat().st_mtime_ns == written
    with pytest.raises(mf.InputError, match="keep = 'pair_density'"):
        sweep(method="marginals", tol=0.05)


def test_each_point_has_the_variables_of_its_own_method(four):
    study = over_estimates(four, [2, 4], keep=["density", "pair_density", "marginal"])
    assert study["method"].values.tolist() == ["joint", "pairs"]
    for name, held in ("density", [True, False]), ("pair_density", [False, True]):
        assert [bool(point.notnull().any()) for point in study[name]] == held
    np.testing.assert_allclose(study.pair_density[1], four.pairs.pair_density[:1], atol=1e-3)


def test_a_name_that_no_method_gives_is_reported(four):
    with pytest.warns(mf.InputWarning, match="pair_density, which the method of no point"):
        over_estimates(four, [1, 2], keep=["Q", "pair_density"])


def test_pairs_share_their_names_and_the_coarsest_bins(four, monkeypatch):
    three = mf.solve(
        four.problem.replace({KEY: four.problem.initial.overlap[:3]}), [0], method="pairs"
    )
    monkeypatch.setattr(axes, "_MOST_PAIR_NUMBERS", 20_000)  # room for three pairs, and not for six
    study = over_estimates(four, [3, 4], method="pairs")
    assert study.pair.values.tolist() == four.pairs.pair.values.tolist()
    np.testing.assert_array_equal(study.pair_edge, four.pairs.edge[::2])
    summed = three.pair_density.coarsen(pair_x1=2, pair_x2=2).mean()
    np.testing.assert_allclose(study.pair_density[0].sel(pair=three.pair), summed, atol=1e-15)
    assert study.pair_density[0].drop_sel(pair=three.pair.values).isnull().all()


def test_shared_bins_are_few_enough_for_the_joint_density_of_three(four):
    grid = {KEY: [four.problem.initial.overlap[:k] for k in (3, 4)]}
    problem = four.problem.replace(output=None)
    study = mf.sweep(
        mf.simulate, problem, grid, times=[0], n=50, runs=1, keep="marginal", workers=1
    )
    assert study.sizes["x"] == 48


def test_learnability_over_one_estimates_rate_keeps_the_point_where_the_rates_agree(problem):
    plain = problem.replace(regularizer=None)
    swept = mf.sweep(mf.learnability, plain, {"tau.1": [0.01, 0.1]}, workers=1)
    held = swept.learnable.sel(source=2).transpose("tau.1", "estimate")
    assert held.values.tolist() == [[True, True], [True, False]]  # its critical rate is 0.059
