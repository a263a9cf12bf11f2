"""Where the points run."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Executor, Future
from queue import SimpleQueue
from typing import Any

from meanfield_pde._support.checks import refusal
from meanfield_pde.sweeps.grid import Point
from meanfield_pde.sweeps.point import Job, PointResult, evaluate

Tasks = Mapping[Point, tuple[dict[str, Any], int | None]]  # each point's changes and seed
Finished = Generator[tuple[Point, PointResult], None, None]


def checked_executor(executor: Any) -> Executor | None:
    if hasattr(executor, "get_executor"):  # a dask client
        executor = executor.get_executor(pure=False)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise refusal("executor", executor, "give a concurrent.futures.Executor or a dask client")
    return executor


def in_this_thread(job: Job, tasks: Tasks) -> Finished:
    for point, task in tasks.items():
        yield point, evaluate(job, *task)


def on_executor(
    job: Job, tasks: Tasks, executor: Executor, run: Callable[..., PointResult] = evaluate
) -> Finished:
    """The points' results as they finish. Closing the generator cancels the rest."""
    pending: dict[Future[PointResult], Point] = {}
    done: SimpleQueue[Future[PointResult]] = SimpleQueue()
    try:
        for point, task in tasks.items():
            future = executor.submit(run, job, *task)
            pending[future] = point
            future.add_done_callback(done.put)
            while not done.empty():  # an executor may block in `submit`
                yield pending.pop(future := done.get()), _outcome(future)
        while pending:
            yield pending.pop(future := done.get()), _outcome(future)
    finally:
        for future in pending:
            future.cancel()


def _outcome(future: Future[PointResult]) -> PointResult:
    error = future.exception()
    if type(error).__name__ == "KilledWorker":  # dask gave up on the point, and goes on
        return PointResult(failure=("KilledWorker", str(error)))
    return future.result()
