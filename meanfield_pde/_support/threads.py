"""How many workers to start, and a thread pool for many short rounds on the same items."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from itertools import islice, permutations
from threading import Event
from typing import Any, NamedTuple

from meanfield_pde._support.checks import whole_number

Part = Callable[[int], None]
Relay = Callable[[Part, Part, int], None]  # does both parts, in order, for each of so many items


_MOST_ORDERS = 24


def worker_count(workers: int | None) -> int:
    """Return `workers` if it is given, else the number of cores that this process may use."""
    if workers is not None:
        return whole_number("workers", workers, 1)
    import loky  # only here, since it is slow to import

    return int(loky.cpu_count())


class _Task(NamedTuple):
    item: int
    begins: bool  # whether it includes the item's first part
    ends: bool  # whether it includes the item's second part


@lru_cache(maxsize=1)
def _most_even_shares(
    sizes: tuple[int, ...], first_share: float, workers: int
) -> list[list[_Task]]:
    def load(share: list[_Task]) -> float:
        return sum(sizes[i] * (a * first_share + b * (1 - first_share)) for i, a, b in share)

    orders = islice(permutations(range(len(sizes))), _MOST_ORDERS)
    plans = (_wrapped_around(order, sizes, first_share, workers) for order in orders)
    return min(plans, key=lambda shares: max(map(load, shares)))


def _wrapped_around(
    order: Sequence[int], sizes: Sequence[int], first_share: float, workers: int
) -> list[list[_Task]]:
    """Share the items among the threads by McNaughton's (1959) rule: fill each thread in turn.

    An item that overflows a thread ends there, after its first part has begun the next thread.
    """
    target, load = sum(sizes) / workers, 0.0
    shares: list[list[_Task]] = [[]]
    for item in order:
        size, room = sizes[item], target * len(shares) - load
        taken = min((size, size * (1 - first_share), 0), key=lambda part: abs(room - part))
        if len(shares) == workers or taken == size:
            shares[-1].append(_Task(item, True, True))
        else:
            shares[-1] += [_Task(item, False, True)] * bool(taken)
            shares.append([_Task(item, True, not taken)])
        load += size
    return shares


def in_turn(first: Part, second: Part, count: int) -> None:
    for item in range(count):
        first(item)
        second(item)


class ThreadPool(ExitStack):
    """Threads that each keep their items, and so one core's cache. The caller is one of them."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self.workers = workers
        self._others = [self.enter_context(ThreadPoolExecutor(1)) for _ in range(workers - 1)]

    def map_for(self, sizes: Sequence[int]) -> Callable[[Callable[[Any], Any], Sequence[Any]], Any]:
        """Return a `map` over items of these sizes, which gives each thread about the same load."""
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

            self._on_threads(work, shares)
            return results

        return shared_map

    def relay_for(self, sizes: Sequence[int], first_share: float) -> Relay:
        """Return a runner of work in two parts, so that two threads share three items evenly."""
        shares = _most_even_shares(tuple(sizes), first_share, self.workers)

        def relay(first: Part, second: Part, _: int) -> None:
            handed = {item: Event() for share in shares for item, begins, _ in share if not begins}

            def work(share: list[_Task]) -> None:
                for item, begins, ends in share:
                    try:
                        first(item) if begins else handed[item].wait()
                    finally:
                        if not ends:
                            handed[item].set()
                    if ends:
                        second(item)

            self._on_threads(work, shares)

        return relay

    def _on_threads(self, work: Callable[[Any], None], shares: Sequence[Any]) -> None:
        pairs = zip(self._others, shares[:-1], strict=False)
        jobs = [thread.submit(work, share) for thread, share in pairs]
        work(shares[-1])
        for job in jobs:
            job.result()
