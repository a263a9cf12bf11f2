"""Threads for many short rounds of work on the same items."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any


class Team(ExitStack):
    """An item stays with one thread, and so in one core's cache. The caller is one of them."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self.workers = workers
        self._others = [self.enter_context(ThreadPoolExecutor(1)) for _ in range(workers - 1)]

    def map_for(self, sizes: Sequence[int]) -> Callable[[Callable[[Any], Any], Sequence[Any]], Any]:
        """A `map` over items of these sizes, which gives each thread about the same load."""
        shares: list[list[int]] = [[] for _ in range(min(self.workers, len(sizes)))]
        loads = [0] * len(shares)
        for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
            lightest = loads.index(min(loads))
            shares[lightest].append(index)
            loads[lightest] += sizes[index]

        def shared_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            results: list[Any] = [None] * len(items)

            def work(share: list[int]) -> None:
                for index in share:
                    results[index] = function(items[index])

            pairs = zip(self._others, shares[:-1], strict=False)
            jobs = [thread.submit(work, share) for thread, share in pairs]
            work(shares[-1])
            for job in jobs:
                job.result()
            return results

        return shared_map
