"""The same numbers wherever the points run."""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from distributed import Client, Worker

import meanfield_pde as mf
from meanfield_pde.errors import Interrupted
from meanfield_pde.sweeps.point import PointResult

PROBLEM = mf.load_problem(Path(__file__).parents[1] / "data" / "reference" / "narrow-l1.toml")
GRID = {"regularizer.strength": [0.0, 0.1], "tau": [0.01, 0.02]}
WITH_A_LAMBDA = GRID | {"tau": [lambda t: 0.02 / (1 + t), 0.02]}
SETTINGS = {"times": [1.0, 2.0], "n": 100, "runs": 2}


SCHEDULER = """
import asyncio, sys
sys.modules["meanfield_pde"] = None  # so that importing it fails
from distributed import Scheduler

async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(serve())
"""


@contextmanager
def dask_executor():
    """A cluster whose scheduler lacks the package. Its worker is in this process."""
    with subprocess.Popen([sys.executable, "-c", SCHEDULER], stdout=subprocess.PIPE) as scheduler:
        try:
            address = scheduler.stdout.readline().decode().strip()
            with Client(address, set_as_default=False) as client:

                async def start_worker():
                    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
                    return await Worker(address, nthreads=2, **local)

                worker = client.sync(start_worker)
                try:
                    yield client.get_executor()
                finally:
                    client.sync(worker.close)
        finally:
            scheduler.kill()


@pytest.fixture(scope="module")
def serial():
    return mf.sweep(mf.simulate, PROBLEM, WITH_A_LAMBDA, workers=1, **SETTINGS)


def test_a_point_is_the_call_itself(serial):
    changes = {"regularizer.strength": 0.1, "tau": 0.02}
    point = serial.sel(changes | {"tau": "0.02"})
    direct = mf.simulate(PROBLEM.replace(changes), seed=int(point.seed), **SETTINGS)
    for name in "Q", "density", "x":
        np.testing.assert_array_equal(point[name], direct[name])


@contextmanager
def pickling_executor():
    """Threads that take their tasks by the plain pickle, as a `ProcessPoolExecutor` does."""
    with ThreadPoolExecutor(3) as threads:
        yield SimpleNamespace(submit=lambda task: threads.submit(pickle.loads(pickle.dumps(task))))


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, pickling_executor, dask_executor])
def test_every_executor_gives_the_serial_result(serial, executor):
    def local_function(problem, **keywords):
        return mf.simulate(problem, **keywords)

    with executor() as pool:
        result = mf.sweep(local_function, PROBLEM, WITH_A_LAMBDA, pool, seed=0, **SETTINGS)
    xr.testing.assert_equal(result, serial)


def test_a_worker_that_lacks_a_module_is_named_as_the_cause():
    def submit(_):
        (future := Future()).set_exception(ModuleNotFoundError("No module named 'meanfield_pde'"))
        return future

    with pytest.raises(mf.RunError, match=r"install meanfield-pde.*on every worker"):
        mf.sweep(mf.simulate, PROBLEM, GRID, SimpleNamespace(submit=submit), **SETTINGS)


def test_the_wait_takes_a_ctrl_c_that_wakes_no_lock_as_on_windows():
    finished, endless = Future(), Future()
    finished.set_result(PointResult())
    unused = [endless, finished]
    ctrl_c = threading.Timer(0.1, _thread.interrupt_main)  # sets Python's flag, with no signal
    rescue = threading.Timer(60, endless.set_result, [PointResult()])

    def submit(_):
        if len(unused) == 1:
            ctrl_c.start()
            rescue.start()
        return unused.pop()

    executor = SimpleNamespace(submit=submit)
    try:
        with pytest.raises(Interrupted, match="1 of 2"):
            mf.sweep(mf.simulate, PROBLEM, {"tau": [0.01, 0.02]}, executor, **SETTINGS)
    finally:
        rescue.cancel()
    assert endless.cancelled()


@pytest.mark.long
def test_processes_give_the_serial_result_and_a_crash_costs_only_its_point(serial):
    def fragile(problem, **keywords):
        if callable(problem.tau) and problem.regularizer is None:  # the first point
            os._exit(1)
        if hasattr(signal, "SIGHUP"):  # a lost terminal is for the parent to handle
            os.kill(os.getpid(), signal.SIGHUP)
        threads = int(os.environ["OPENBLAS_NUM_THREADS"])
        return mf.simulate(problem, **keywords).assign(threads=threads)

    with pytest.warns(RuntimeWarning, match="1 of 4 points failed"):
        result = mf.sweep(fragile, PROBLEM, WITH_A_LAMBDA, workers=2, seed=0, **SETTINGS)
    np.testing.assert_array_equal(result.threads, [[np.nan, 1], [1, 1]])
    for others in {"regularizer.strength": 1}, {"tau": 1}:
        xr.testing.assert_equal(result.drop_vars("threads").isel(others), serial.isel(others))


def test_processes_are_taken_over_only_where_they_run_no_code_of_the_user(monkeypatch):
    started = []

    def process(*_, **__):
        started.append(ThreadPoolExecutor(1))
        return started[-1]

    monkeypatch.setattr("loky.ProcessPoolExecutor", process)
    monkeypatch.setattr("meanfield_pde.sweeps.executors._idle", {})
    for _ in range(3):
        mf.sweep(mf.simulate, PROBLEM, GRID, workers=2, **SETTINGS)
    assert (ours := len(started)) <= 2
    plain = PROBLEM.replace(regularizer=None)
    mf.sweep(mf.solve_overlap, plain, {"score": ["tanh", np.tanh]}, workers=2, times=[1])
    assert len(started) > ours
