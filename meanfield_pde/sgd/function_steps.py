"""The user's function for τ or λ, called at the time s/n of each step s.

The theory's samples of it play no part, so SGD feels a pulse that they miss.
"""

import threading
from functools import lru_cache, partial

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.schedule_functions import ScheduleFunction

_BLOCK = 2**14  # steps that are evaluated together, whichever of them a kernel's call takes
_NUMBERS_KEPT = 2**23  # for the runs that come to the same steps later


class FunctionSteps:
    """The function over `divisor`, up to the time `end`. All runs share its values."""

    def __init__(self, function: ScheduleFunction, end: float, n: int, divisor: int = 1) -> None:
        self._k = function.k
        blocks = max(_NUMBERS_KEPT // (_BLOCK * self._k), 2)
        self._block = lru_cache(blocks)(partial(_block, function, end, n, divisor))
        self._lock = threading.Lock()  # a user's function need not be safe on threads

    def during(self, first: int, steps: int) -> Floats:
        """Return the values (k, steps) from step `first` on."""
        out = np.empty((self._k, steps))
        for start in range(-(first % _BLOCK), steps, _BLOCK):
            with self._lock:
                block = self._block(first + start)
            out[:, max(start, 0) : start + _BLOCK] = block[:, max(-start, 0) : steps - start]
        return out


def _block(function: ScheduleFunction, end: float, n: int, divisor: int, first: int) -> Floats:
    times = np.arange(first, first + _BLOCK) / n
    return function(times[times <= end]).T / divisor
