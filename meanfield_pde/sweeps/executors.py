"""Where the points run."""

import pickle
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle

from meanfield_pde._support.checks import refusal
from meanfield_pde._support.interrupts import poll
from meanfield_pde.sweeps.grid import Point
from meanfield_pde.sweeps.point import Job, PointResult, evaluate

Tasks = Mapping[Point, tuple[dict[str, Any], int | None]]  # each point's changes and seed
Finished = Generator[tuple[Point, PointResult], None, None]

# Windows delivers no Ctrl-C during a wait, so none is longer.
LONGEST_WAIT_SECONDS = 0.2


class Task:
    """One point's work, as a function of no arguments.

    It is pickled as bytes that do the work when they are unpickled. So a scheduler passes it on
    without importing anything, and lambdas and a script's functions reach any executor's workers.
    """

    __name__ = "sweep"  # for dask's dashboard

    def __init__(self, job: Job, changes: dict[str, Any], seed: int | None) -> None:
        self._arguments = job, changes, seed

    def __call__(self) -> PointResult:
        return evaluate(*self._arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (pickle.loads, cloudpickle.dumps(_Evaluation(self._arguments)))


class _Evaluation(tuple[Any, ...]):
    def __reduce__(self) -> tuple[Any, ...]:
        return evaluate, tuple(self)


def checked_executor(executor: Any) -> Executor | None:
    if hasattr(executor, "get_executor"):  # a dask client
        executor = executor.get_executor(pure=False)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise refusal("executor", executor, "give a concurrent.futures.Executor or a dask client")
    return executor


def in_this_thread(job: Job, tasks: Tasks) -> Finished:
    for point, task in tasks.items():
        yield point, evaluate(job, *task)


def on_executor(job: Job, tasks: Tasks, submit: Callable[[Task], Future[PointResult]]) -> Finished:
    """The points' results as they finish. Closing the generator cancels the rest."""
    pending: dict[Future[PointResult], Point] = {}
    done: SimpleQueue[Future[PointResult]] = SimpleQueue()
    try:
        for point, task in tasks.items():
            future = submit(Task(job, *task))
            pending[future] = point
            future.add_done_callback(done.put)
            while not done.empty():  # an executor may block in `submit`
                yield pending.pop(future := done.get_nowait()), _outcome(future)
        while pending:
            poll()
            with suppress(Empty):
                future = done.get(timeout=LONGEST_WAIT_SECONDS)
                yield pending.pop(future), _outcome(future)
    finally:
        for future in pending:
            future.cancel()


def _outcome(future: Future[PointResult]) -> PointResult:
    error = future.exception()
    if type(error).__name__ == "KilledWorker":  # dask gave up on the point, and goes on
        return PointResult(failure=("KilledWorker", str(error)))
    if isinstance(error, ImportError):  # one that the call raises is only its point's failure
        raise BrokenExecutor(
            f"A worker cannot load the call ({error}): install meanfield-pde, and any module of "
            "yours that the call uses, on every worker."
        ) from error
    return future.result()
