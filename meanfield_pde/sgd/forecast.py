"""Telling early that a simulation will take very long, from the speed of its first steps."""

import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from time import perf_counter

from meanfield_pde._support.callers import users_frame
from meanfield_pde.errors import InputWarning
from meanfield_pde.sgd.chain import Chain, Steppable

_VERY_LONG_SECONDS = 1800
_SECONDS_TO_MEASURE = 2
_UNITS = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}


class Forecast:
    """Warn of a very long run. A worker thread does so, as a sweep holds back its caller's."""

    def __init__(
        self, chains: Sequence[Steppable], stops: Sequence[int], workers: int, runs: int
    ) -> None:
        """Prepare to time the chains, whose output times are at the steps `stops`."""
        self._chains, self._workers, self._runs = chains, workers, runs
        self._steps = stops[-1] - chains[0].step
        self._usual_leg = self._steps / len(stops)
        _, caller = users_frame()
        self._users_line = caller.f_code.co_filename, caller.f_lineno
        self._lock = threading.Lock()
        self._compiled_at = math.inf
        self._strides: list[tuple[float, int]] = []  # the seconds and the steps of each
        self._measured = 0.0
        self._made = False

    def timing(self, strides: Iterator[int], chain: Steppable, last: int) -> Iterator[int]:
        """Pass on the strides of `chain.advance` to step `last`, and time them."""
        began = perf_counter()
        for steps in strides:
            if not self._made:
                ended = perf_counter()
                # A stride that an early output time cuts short is mostly overhead.
                typical = chain.step < last or 2 * steps >= self._usual_leg
                with self._lock:
                    if typical and began >= self._compiled_at and not self._made:
                        self._add(ended - began, steps)
                    self._compiled_at = min(self._compiled_at, ended)
                began = ended
            yield steps

    def _add(self, seconds: float, steps: int) -> None:
        self._strides.append((seconds, steps))
        self._measured += seconds / self._workers
        if self._measured < _SECONDS_TO_MEASURE or len(self._strides) < 2:
            return
        self._made = True
        self._strides.remove(max(self._strides))  # the process may have been held up
        seconds, steps = map(sum, zip(*self._strides, strict=True))
        total = seconds / steps * self._steps * math.ceil(len(self._chains) / self._workers)
        if total > _VERY_LONG_SECONDS:
            # Unlike `warn`, this says it again when the same call is made again.
            warnings.warn_explicit(self._notice(total), InputWarning, *self._users_line)

    def _notice(self, seconds: float) -> str:
        chain = self._chains[0]
        remedy = "Lower n, runs or the last time"
        if not isinstance(chain, Chain):
            remedy += ", or raise tol"
        elif not chain.compiled:
            remedy += ", or use a score and a penalty that numba can compile: yours run in Python"
        elif chain.could_be_reduced and chain.problem.regularizer is None:
            remedy += ", or use the method 'reduced' if Q is enough"
        return (
            f"This simulation will take about {_duration(seconds)}: {self._runs:,} run(s) "
            f"of {self._steps:,} steps with n = {chain.n:,}. {remedy}. Ctrl-C stops it."
        )


def _duration(seconds: float) -> str:
    unit = next((name for name, length in _UNITS.items() if seconds >= 2 * length), "minutes")
    return f"{float(f'{seconds / _UNITS[unit]:.2g}'):,.10g} {unit}"
