"""The protocol of a way to take a long step, and the pieces that both ways share."""

from typing import NamedTuple, Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.span import Span
from meanfield_pde.sgd.generator import RandomKeys


class SampleRange(NamedTuple):
    """Each run's step: its first sample, how many it has, and their time (run, 1, 1)."""

    first: Integers
    samples: Integers
    dt: Floats

    @classmethod
    def of(cls, first: Integers, samples: Integers, n: int) -> "SampleRange":
        return cls(first, samples, (samples / n)[:, None, None])

    @property
    def middle(self) -> Integers:
        return self.first + (self.samples - 1) // 2


class Passed(NamedTuple):
    """The entries of a log that a step passed: each one's run, its index and its share of it."""

    run: Integers
    entry: Integers
    share: Floats  # (entry, 1, 1)

    @classmethod
    def of(cls, logged_steps: Integers, interval: SampleRange) -> "Passed":
        first, samples, _ = interval
        low, high = logged_steps.searchsorted((first, first + samples), "right")
        run = np.arange(len(first)).repeat(high - low)
        entry = np.arange(len(run)) + (high - (high - low).cumsum())[run]
        return cls(run, entry, ((logged_steps[entry] - first[run]) / samples[run])[:, None, None])

    def line(self, before: Floats, after: Floats) -> Floats:
        return (1 - self.share) * before[self.run] + self.share * after[self.run]


class Moved(NamedTuple):
    after: Field
    slopes: Floats  # (run, k): the slope of φ, as the coordinates met it
    Q: Floats  # at the entries of the log that the step passed


class Scheme(Protocol):
    """A way to step the runs of one group, and the pilots' shadows, which take one step for two."""

    def move(
        self, span: Span, here: Field, interval: SampleRange, keys: RandomKeys, passed: Passed
    ) -> Moved:
        """Step a span whose G is drawn and whose field is `here`, with the samples of `keys`."""

    def move_shadow(self, here: Field, interval: SampleRange) -> Field:
        """Step the shadows with the noise of the last two moves, and return their new field."""


def drift(field: Field, X: Floats, phi: Floats) -> Floats:
    """Return the weights of b, from those of X and φ(X)."""
    b = field.A @ X - field.c[..., None] * phi
    b[..., : field.B.shape[2]] += field.B
    return np.asarray(b)
