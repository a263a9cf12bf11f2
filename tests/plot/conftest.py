import warnings
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import meanfield_pde as mf

REFERENCE = Path(__file__).parents[1] / "data" / "reference"


@pytest.fixture(autouse=True)
def _no_windows_and_no_global_change():
    plt.switch_backend("agg")
    before = dict(plt.rcParams)
    yield
    plt.close("all")
    assert dict(plt.rcParams) == before


@pytest.fixture(scope="session")
def results():
    """One small result of each kind. The estimates of `two` differ, so a swapped axis shows."""
    two = mf.load_problem(REFERENCE / "sparse-l1.toml").replace(
        {"output.bins": 40, "initial.overlap": [[0.8, 0.0], [0.0, 0.3]]}
    )
    one = mf.load_problem(REFERENCE / "narrow-l1.toml").replace(tau=0.04)
    plain, times = two.replace(regularizer=None), [0.0, 2.0]
    grid = {"regularizer.strength": [0.0, 0.6], "tau": [0.2, 0.04, 0.1]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.RunawayWarning)
        steady = mf.sweep(mf.steady_states, one, grid, workers=1)
    return SimpleNamespace(
        one=one,
        two=two,
        pde=mf.solve(two, times, tol=1e-2),
        sgd=mf.simulate(two, times, n=200, runs=3),
        pde1=mf.solve(one, np.linspace(0, 20, 3), tol=1e-2),
        sgd1=mf.simulate(one, np.linspace(0, 20, 3), n=100, runs=1),
        limit=mf.information_limit(one, [0, 1]),
        ode=mf.solve_overlap(plain, times),
        learnability=mf.learnability(plain),
        staircase=mf.staircase(plain, [0.03, 0.1, 0.2]),
        portrait=mf.phase_portrait(plain, times, points=7),
        steady=steady,
        along_tau=steady.isel({"regularizer.strength": 0}),
    )
