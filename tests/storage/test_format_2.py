"""Files of format version 2, which every later release must open. Never write them again."""

import runpy
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import meanfield_pde as mf

FOLDER = Path(__file__).parents[1] / "data" / "format-2"
WRITER = runpy.run_path(str(FOLDER / "write_missing.py"))

# name -> its kind, a plot that takes it, and the variables that are particular to it
FILES = {
    "schedules": ("solve", "schedule", "tau_path", "strength_path"),
    "continuous-prior": ("solve", "marginals", "fine_marginal", "support", "state_nodes"),
    "pairs": ("solve", "joint", "pair_density", "state_pairs"),
    "marginals": ("solve", "marginals", "closure_error", "state_margin"),
    "joined": ("solve", "history", "state_resolution"),
    "optimize": ("optimize", "schedule", "objective", "knot_time"),
    "fluctuations": ("fluctuations", "overlaps", "Q_covariance", "is_linear"),
    "ensemble": ("ensemble", "probability", "step_error"),
    "from_estimates": ("from_estimates", "marginals", "u_offset"),
    "random-start": ("simulate", "overlaps", "state_estimates"),
    "given-start": ("simulate", "overlaps", "state_estimates"),
    "samples": ("simulate", "overlaps", "state_estimates"),
    "chance-of-recovery": ("recovery", "probability", "probability", "arrival_time"),
    "sweep-over-n": ("sweep", "curves", "n", "seed"),
    "competition-under-l1": ("competition", "competition", "runaway", "error"),
}


def names_of(*kinds):
    return [name for name, (kind, *_) in FILES.items() if kind in kinds]


@pytest.fixture(scope="module")
def stored(packed_result):
    return partial(packed_result, FOLDER)


def test_every_file_is_tested():
    assert {file.name.partition(".")[0] for file in FOLDER.glob("*.xz")} == FILES.keys()


@pytest.mark.parametrize("name", FILES)
def test_it_opens_and_is_drawn(stored, name):
    result, (kind, plot, *variables) = stored(name), FILES[name]
    assert (result.kind, result.format_version) == (kind, 2)
    assert set(variables) <= set(result.variables)
    assert mf.load_problem(result).k == result.sizes["estimate"]
    plt.switch_backend("agg")
    figure = getattr(mf.plot, plot)(result)
    assert figure.axes[0].has_data()
    plt.close(figure)


@pytest.mark.parametrize(
    ("name", "problem"),
    [("schedules", "RULES"), ("continuous-prior", "SLAB"), ("marginals", "TWO")],
)
def test_its_problem_comes_back(stored, name, problem):
    assert mf.load_problem(stored(name)) == WRITER[problem]


@pytest.mark.parametrize("name", names_of("solve", "optimize", "fluctuations", "from_estimates"))
def test_recovery_gives_the_error_of_the_start(stored, name):
    overlaps = stored(name).drop_dims(["x", "fine_x"], errors="ignore")  # the bins are too coarse
    np.testing.assert_allclose(mf.recovery(overlaps).mse.sel(time=0), 2 - 2 * 0.6, atol=1e-3)


@pytest.mark.parametrize("name", names_of("solve"))
def test_a_solve_goes_on_from_its_state(stored, name):
    old = stored(name)
    new = mf.solve(mf.load_problem(old), [old.time.item(-1) + 0.01], start=old, tol=0.03)
    before, after = (mf.join([old, new]).isel(time=i) for i in (-2, -1))
    assert abs(after.Q - before.Q).max() < 1e-3 < abs(before.Q - old.Q[0]).max()
    assert (old.weight * abs(after.marginal - before.marginal)).sum() < 0.01


@pytest.mark.parametrize("name", names_of("simulate", "ensemble"))
def test_runs_go_on_from_their_estimates(stored, name):
    old, samples = stored(name), {"data": WRITER["SAMPLES"]} if name == "samples" else {}
    call, step = getattr(mf, old.kind), 1 / old.sizes["row"]
    new = call(mf.load_problem(old), [2 + step], start=old, **samples)
    assert mf.join([old, new]).time.values.tolist() == [0, 2, 2 + step]
    moved = (new.state_estimates - old.state_estimates).std()
    assert 0 < moved < 0.2 * old.state_estimates.std()


def test_a_stage_of_version_1_joins_a_new_one(pytestconfig):
    old = mf.load(pytestconfig.rootpath / "tests/data/release-0.1/simulate.nc")
    joined = mf.join([old, mf.simulate(mf.load_problem(old), [1.1], start=old)])
    assert (old.format_version, joined.format_version) == (1, 6)
    xr.testing.assert_identical(joined.Q.isel(time=[0]), old.Q)
