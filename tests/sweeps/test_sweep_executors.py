"""The same numbers wherever the points run."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import meanfield_pde as mf

PROBLEM = mf.load_problem(Path(__file__).parents[1] / "data" / "reference" / "narrow-l1.toml")
GRID = {"regularizer.strength": [0.0, 0.1], "tau": [0.01, 0.02]}
WITH_A_LAMBDA = GRID | {"tau": [lambda t: 0.02 / (1 + t), 0.02]}
SETTINGS = {"times": [1.0, 2.0], "n": 100, "runs": 2}


@contextmanager
def dask_executor():
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.fixture(scope="module")
def serial():
    return mf.sweep(mf.simulate, PROBLEM, WITH_A_LAMBDA, workers=1, **SETTINGS)


def test_a_point_is_the_call_itself(serial):
    changes = {"regularizer.strength": 0.1, "tau": 0.02}
    point = serial.sel(changes | {"tau": "0.02"})
    direct = mf.simulate(PROBLEM.replace(changes), seed=int(point.seed), **SETTINGS)
    for name in "Q", "density", "x":
        np.testing.assert_array_equal(point[name], direct[name])


@pytest.mark.parametrize(
    "executor",
    [
        pytest.param(nullcontext, id="default"),
        pytest.param(lambda: ThreadPoolExecutor(3), id="threads"),
        pytest.param(
            lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")), id="processes"
        ),
        pytest.param(dask_executor, id="dask"),
    ],
)
def test_every_executor_gives_the_serial_result(serial, executor):
    def local_function(problem, **keywords):
        return mf.simulate(problem, **keywords)

    with executor() as pool:
        result = mf.sweep(
            local_function, PROBLEM, WITH_A_LAMBDA, pool, workers=2, seed=0, **SETTINGS
        )
    xr.testing.assert_equal(result, serial)


def test_a_crashed_process_costs_only_its_point():
    def fragile(problem):
        if problem.tau == 0.01:
            os._exit(1)
        return xr.Dataset({"threads": int(os.environ["OPENBLAS_NUM_THREADS"])})

    with pytest.warns(RuntimeWarning, match="1 of 3 points failed"):
        result = mf.sweep(fragile, PROBLEM, {"tau": [0.01, 0.02, 0.03]}, workers=2)
    np.testing.assert_array_equal(result.threads, [np.nan, 1, 1])


def test_processes_are_taken_over_only_where_they_run_no_code_of_the_user(monkeypatch):
    started = []

    def process(*_, **__):
        started.append(ThreadPoolExecutor(1))
        return started[-1]

    monkeypatch.setattr("loky.ProcessPoolExecutor", process)
    monkeypatch.setattr("meanfield_pde.sweeps.processes._idle", {})
    for _ in range(3):
        mf.sweep(mf.simulate, PROBLEM, GRID, workers=2, **SETTINGS)
    assert (ours := len(started)) <= 2
    plain = PROBLEM.replace(regularizer=None)
    mf.sweep(mf.solve_overlap, plain, {"score": ["tanh", np.tanh]}, workers=2, times=[1])
    assert len(started) > ours
