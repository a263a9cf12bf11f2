"""Where the points run."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import loky

from meanfield_pde.model.checks import refusal
from meanfield_pde.studies.sweeps.grid import Point
from meanfield_pde.studies.sweeps.point import Job, Outcome, evaluate

Tasks = Mapping[Point, tuple[dict[str, Any], int | None]]  # each point's changes and seed
Finished = Generator[tuple[Point, Outcome], None, None]

_ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}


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
    job: Job, tasks: Tasks, executor: Executor, run: Callable[..., Outcome] = evaluate
) -> Finished:
    """The outcomes as they finish. Closing the generator cancels the rest."""
    pending: dict[Future[Outcome], Point] = {}
    done: SimpleQueue[Future[Outcome]] = SimpleQueue()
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


def _outcome(future: Future[Outcome]) -> Outcome:
    error = future.exception()
    if type(error).__name__ == "KilledWorker":  # dask gave up on the point, and goes on
        return Outcome(failure=("KilledWorker", str(error)))
    return future.result()


def on_processes(job: Job, tasks: Tasks, workers: int) -> Finished:
    """The default: each thread drives a process of its own, so a crash costs only one point.

    loky's processes do not import the main script, which therefore needs no `__main__` guard.
    """
    processes: dict[int, Any] = {}
    lock, stopped = threading.Lock(), threading.Event()

    def in_own_process(*task: Any) -> Outcome:
        thread = threading.get_ident()
        with lock:
            if stopped.is_set():
                return Outcome()
            if thread not in processes:
                processes[thread] = loky.ProcessPoolExecutor(
                    1, initializer=_follow_parent, initargs=(os.getpid(),), env=_ONE_THREAD
                )
            future: Future[Outcome] = processes[thread].submit(evaluate, *task)
        try:
            return future.result()
        except BrokenExecutor as error:
            with lock:
                del processes[thread]
            return Outcome(failure=(type(error).__name__, " ".join(str(error).split())))

    with ThreadPoolExecutor(workers) as threads:
        finished = False
        try:
            yield from on_executor(job, tasks, threads, in_own_process)
            finished = True
        finally:
            with lock:
                stopped.set()
                running = list(processes.values())
            for process in running:
                process.shutdown(wait=not finished, kill_workers=not finished)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
