"""The closures' results in files, and as stages."""

import h5py
import numpy as np
import pytest

import meanfield_pde as mf
from meanfield_pde.storage import axes
from meanfield_pde.storage.pair_axes import coarsest_edges, on_coarser_bins


def test_a_file_gives_back_the_pairs_by_their_names(four, tmp_path):
    mf.save(four.pairs, tmp_path / "pairs.nc")
    loaded = mf.load(tmp_path / "pairs.nc")
    assert loaded.identical(four.pairs)
    with h5py.File(tmp_path / "pairs.nc") as file:
        assert file["pair_density"].id.get_storage_size() < 0.8 * loaded.pair_density.nbytes
    np.testing.assert_array_equal(loaded.pair_density.sel(pair="x2_x4"), loaded.pair_density[:, 4])


def test_the_runs_histograms_are_compressed(four, tmp_path):
    mf.save(four.sgd, tmp_path / "sgd.nc")
    assert mf.load(tmp_path / "sgd.nc").identical(four.sgd)
    with h5py.File(tmp_path / "sgd.nc") as file:
        assert file["counts"].id.get_storage_size() < 0.5 * four.sgd.counts.nbytes


def test_coarser_bins_hold_the_same_points():
    points = np.random.default_rng(0).uniform(0, 7, (2, 500))
    edges = np.array([0, 1, 1.5, 3, 5, 7])
    coarser = edges[[0, 2, 4, 5]]
    fine, coarse = (np.histogram2d(*points, [e, e], density=True)[0] for e in (edges, coarser))
    np.testing.assert_allclose(on_coarser_bins(fine, edges, coarser), coarse)
    assert coarsest_edges([edges, coarser]) is coarser
    assert coarsest_edges([edges, edges[:-1]]) is None


def test_stages_are_joined_on_the_coarser_bins_of_their_pairs(four, monkeypatch):
    monkeypatch.setattr(axes, "_MOST_PAIR_NUMBERS", 10_000)
    second = mf.solve(four.problem, [7], start=four.pairs)
    assert second.sizes["pair_x1"] == 15
    whole = mf.join([four.pairs, second])
    summed = four.pairs.pair_density.coarsen(pair_x1=2, pair_x2=2).mean()
    np.testing.assert_allclose(whole.pair_density[:2], summed, atol=1e-15)
    assert whole.pair_density[2:].equals(second.pair_density)
    np.testing.assert_array_equal(whole.pair_edge, second.pair_edge)
    assert whole.closure_error.time.values.tolist() == [0, 6, 7]
    with pytest.raises(mf.InputError, match="parts of pair_density"):
        mf.join([four.pairs.isel(pair=[0]), second])


def test_stages_by_both_closures_are_joined_without_the_pairs(four):
    second = mf.solve(four.problem, [7], method="marginals", tol=0.05, start=four.pairs)
    whole = mf.join([four.pairs, second])
    assert set(whole.variables) == set(second.variables)
    assert whole.marginal[:2].equals(four.pairs.marginal)
    assert whole.pair_grids == four.pairs.pair_grids
