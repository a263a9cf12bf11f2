"""The work and the memory that a solve may use."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from meanfield_pde._support.limits import free_memory
from meanfield_pde.density.stops import OverBudget

DEFAULT_WORK = 1e10

_MEMORY_CAP = 4e9


class Budget:
    """Work is counted in cell updates, so the limit falls at the same place on every machine."""

    def __init__(self, max_work: float) -> None:
        self.max_work, self.work = max_work, 0.0
        self.memory = min(free_memory() / 2, _MEMORY_CAP)  # in bytes

    def require_memory(self, n_bytes: float) -> None:
        if n_bytes >= self.memory:
            raise OverBudget(f"the grids would pass the memory limit of {self.memory / 1e9:.2g} GB")

    def require_work(self, work: float) -> None:
        if self.work + work > self.max_work:
            raise OverBudget(f"the work would pass max_work = {self.max_work:g} cell updates")

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        most, self.max_work = self.max_work, math.inf
        try:
            yield
        finally:
            self.max_work = most

    def charge(self, work: float) -> None:
        self.require_work(work)
        self.work += work
