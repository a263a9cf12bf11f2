"""The default executor: each thread drives a process of its own, so a crash costs only one point.

loky's processes do not import the main script, which therefore needs no `__main__` guard.
"""

import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import loky
from tqdm import tqdm

from meanfield_pde.errors import InputWarning
from meanfield_pde.sweeps.executors import LONGEST_WAIT_SECONDS, Finished, Task, Tasks, on_executor
from meanfield_pde.sweeps.point import Job, PointResult

_IDLE_SECONDS = 30
_ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}

# Starting a process takes as long as several solves, so the next sweep takes over the last one's.
_idle: dict[tuple[int, Path], list["_Process"]] = {}  # by the parent and its working folder


class _Process:
    """One process. Its `notices` are those that cannot wait for the end of a point."""

    def __init__(self) -> None:
        self.notices, self._sender = Pipe(duplex=False)
        self.executor = loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=_follow,
            initargs=(os.getpid(), self._sender),
            # loky's faulthandler refuses a worker that has no stderr, as under pythonw.
            env=_ONE_THREAD | ({} if sys.__stderr__ else {"PYTHONFAULTHANDLER": ""}),
        )


def on_processes(job: Job, tasks: Tasks, workers: int, *, reuse: bool) -> Finished:
    """Without `reuse` they are new: an old process would not see edits to a user's module."""
    spare = _idle.setdefault((os.getpid(), Path.cwd()), []) if reuse else []
    processes: dict[int, _Process] = {}
    lock, stopped = threading.Lock(), threading.Event()

    def submit(thread: int, task: Task) -> Any:
        with suppress(IndexError, BrokenExecutor):  # there is no spare one, or it has died
            processes[thread] = processes.get(thread) or spare.pop()
            return processes[thread].executor.submit(task)
        processes[thread] = _Process()
        return processes[thread].executor.submit(task)

    def in_own_process(task: Task) -> PointResult:
        with lock:
            if stopped.is_set():
                return PointResult()
            future: Future[PointResult] = submit(threading.get_ident(), task)
        notices, running = processes[threading.get_ident()].notices, True
        while running:
            running = bool(wait([future], LONGEST_WAIT_SECONDS).not_done)
            while notices.poll():
                notice = f"At one point of the sweep: {notices.recv()}"
                warnings.warn(notice, InputWarning, stacklevel=1)
        try:
            return future.result()
        except BrokenExecutor as error:
            return PointResult(failure=(type(error).__name__, " ".join(str(error).split())))

    with ThreadPoolExecutor(workers, initializer=_block_hangups) as threads:
        try:
            yield from on_executor(job, tasks, lambda task: threads.submit(in_own_process, task))
        except BaseException:
            with lock:
                stopped.set()
            for process in processes.values():
                process.executor.shutdown(wait=False, kill_workers=True)
            raise
    spare.extend(processes.values())
    if not reuse:
        for process in spare:
            process.executor.shutdown(wait=False)


def _block_hangups() -> None:
    """Leave a lost terminal to the parent: what this thread starts inherits the mask."""
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})


def _follow(parent: int, notices: Any) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
    show = warnings.showwarning

    def pass_on(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if category is InputWarning:
            notices.send(str(message))
        else:
            show(message, category, *where, **more)

    warnings.showwarning = pass_on  # it gets only what the point does not collect

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
