"""Results whose arrays dask holds."""

import pytest
import xarray as xr

import meanfield_pde as mf
from tests.release.surface import BINS, ONE

pytest.importorskip("dask")


@pytest.mark.parametrize(
    ("call", "keywords"),
    [(mf.solve, {"tol": 1e-2}), (mf.simulate, {"n": 50, "runs": 2})],
    ids=["solve", "simulate"],
)
def test_they_are_saved_continued_and_joined_as_loaded_ones(tmp_path, call, keywords):
    first = call(ONE, [0, 1], bins=BINS, **keywords)
    mf.save(first.chunk(), tmp_path / "first.nc")
    later = call(ONE, [2], start=first, **keywords)
    with xr.open_dataset(tmp_path / "first.nc", chunks={}) as lazy:
        assert mf.load_problem(lazy) == ONE
        assert call(ONE, [2], start=lazy, **keywords).identical(later)
        assert mf.join([lazy, later.chunk()]).identical(mf.join([first, later]))
        assert lazy.Q.chunks
