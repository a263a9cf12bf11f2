"""The runs together: stepped side by side on threads, and recorded at the output times."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import Generic, TypeVar

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.sgd.chain import Steppable
from meanfield_pde.sgd.forecast import Forecast
from meanfield_pde.sgd.rule import Log

_MAX_RUNS_THAT_KEEP_DRAWS = 64  # a batch of draws takes up to a megabyte
_SECONDS_BETWEEN_REPORTS = 0.1


Each = TypeVar("Each", bound=Steppable)


class Runs(Generic[Each]):
    """`Q` and `R` have the shape (run, step, k, ·), and fill as the runs pass the `steps`."""

    def __init__(
        self,
        chains: Sequence[Each],
        steps: Integers,
        stops: Sequence[int],
        workers: int,
        runs: int = 0,
    ) -> None:
        """`stops` are the steps to which they will be advanced. A chain may hold several `runs`."""
        runs = runs or len(chains)
        self.chains, self.steps = chains, steps
        k, p = chains[0].problem.k, chains[0].problem.p
        self.Q: Floats = np.zeros((runs, len(steps), k, p))
        self.R: Floats = np.zeros((runs, len(steps), k, k))
        # Single steps hold the GIL, and a user's function need not be safe on threads.
        self._workers = min(workers, len(chains)) if chains[0].compiled else 1
        self._logged = -1
        self._forecast = Forecast(chains, stops, self._workers, runs)

    def advance(self, last: int, report: Callable[[float], object]) -> None:
        """Take every run to step `last`. `report` gets the mean step now and then."""
        waiting, halt = list(range(len(self.chains)))[::-1], Event()
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                jobs = [pool.submit(self._work, waiting, last, halt) for _ in range(self._workers)]
                while wait(jobs, _SECONDS_BETWEEN_REPORTS).not_done:
                    report(sum(chain.step for chain in self.chains) / len(self.chains))
            finally:
                halt.set()
        for job in jobs:
            job.result()
        self._logged = last
        report(last)

    def estimates(self) -> Floats:
        return np.array([c.estimates() for c in self.chains if hasattr(c, "estimates")])

    def _log(self, chain: int) -> Log:
        return Log(self.steps, self.Q[chain], self.R[chain])

    def _work(self, waiting: list[int], last: int, halt: Event) -> None:
        while not halt.is_set():
            try:
                run = waiting.pop()
            except IndexError:
                return
            chain, log = self.chains[run], self._log(run)
            try:
                strides = chain.advance(last, log.part(self._logged, last))
                for _ in self._forecast.timing(strides, chain, last):
                    if halt.is_set():
                        return
            except BaseException:
                halt.set()
                raise
            if len(self.chains) > _MAX_RUNS_THAT_KEEP_DRAWS:
                chain.drop_draws()
