"""A step's length: the relative `step_size` over the fastest rate, and up to the next breakpoint.

The choice reads only the past. A step that was chosen or rejected by its own noise would bias it.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.sgd.experiment import MAX_STEPS
from meanfield_pde.sgd.stepwise import first_steps

_FIRST_SHARE = 1 / 16  # of the usual length, since φ's slope is not known yet
_MEMORY = 0.9  # of that slope, which few coordinates near a kink show only now and then
_SMALL_OVERLAP = 1e-6


class StepLengths:
    """The lengths of the steps in a group of runs. Each call concerns only those in `runs`."""

    def __init__(
        self, dynamics: Dynamics, step_size: float, longest: float, runs: int, k: int
    ) -> None:
        """No step has over `longest` samples."""
        self._dynamics, self._step_size, self._longest = dynamics, step_size, longest
        corners, n = dynamics.schedules.breakpoints, dynamics.n
        self._breaks = np.append(first_steps(corners[corners < MAX_STEPS / n], n), 2 * MAX_STEPS)
        self._strongest = dynamics.schedules.strength.values.max()
        self._wanted, self._slopes = np.zeros(runs), np.ones((runs, k))

    def learn(self, runs: Integers, slopes: Floats) -> None:
        """Record φ's slope as the coordinates met it. At a jump it grows as the peak narrows."""
        self._slopes[runs] = np.maximum(_MEMORY * self._slopes[runs], slopes)

    def samples(self, runs: Integers, first: Integers, last: int, *fields: Field) -> Integers:
        """Return the length of a step from `first` that suits all `fields`, and ends by `last`."""
        rate = np.max([_fastest_rate(field, self._slopes[runs]) for field in fields], axis=0)
        with np.errstate(divide="ignore", over="ignore"):  # nothing moves while τ = 0
            wanted, before = self._step_size * self._dynamics.n / rate, self._wanted[runs]
        wanted = np.fmin(wanted, np.where(before, 2 * before, _FIRST_SHARE * wanted))
        self._wanted[runs] = wanted = np.fmax(np.fmin(wanted, self._longest), 1)
        left = np.minimum(self._breaks[self._breaks.searchsorted(first, "right")], last) - first
        while True:
            samples = -(-left // np.ceil(left / wanted).astype(np.int64))  # even steps to the end
            if not self._dynamics.schedules.varies:
                return np.asarray(samples)
            if not (too_long := self._changes(first, first + samples - 1)).any():
                return np.asarray(samples)
            wanted = np.where(too_long, np.maximum(0.7 * (samples - 1), 1), wanted)

    def _changes(self, first: Integers, last: Integers) -> Floats:
        """Return whether τ or λ changes by more than the step size."""
        tau, strength = self._dynamics.tau.at, self._dynamics.strength.at
        in_tau = abs(tau(last) - tau(first)) > self._step_size * tau(first)
        in_strength = abs(strength(last) - strength(first)) > self._step_size * self._strongest
        return np.asarray((in_tau | in_strength).any(1))


def _fastest_rate(field: Field, slopes: Floats) -> Floats:
    """Return the fastest rate of the relaxation, the noise, the penalty and an overlap's growth."""
    growth = (abs(field.B) / (abs(field.Q) + _SMALL_OVERLAP)).max(2)
    rates = abs(field.A).sum(2), 2 * field.D.diagonal(0, 1, 2), field.c * slopes, growth
    return np.asarray(np.concatenate(rates, axis=1).max(1))
