"""Q and R within a step.

A line between two noisy ends would have too little spread. So Q also gets the drift's curvature,
and the Brownian bridge of the batch's partial sums. R's noise needs all the coordinates, so R is
only the line.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.batch import Batch
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.step import SampleRange, Stepped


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


def overlaps_within(
    passed: Passed,
    dynamics: Dynamics,
    here: Field,
    middle: Field,
    batch: Batch,
    stepped: Stepped,
) -> Floats:
    run, _, share = passed
    noise = dynamics.response(batch.frame[run], _bridge(batch, run, share), middle.tau[run])
    return (
        passed.line(here.Q, stepped.after.Q) + 4 * share * (1 - share) * stepped.bend[run] + noise
    )


def _bridge(batch: Batch, run: Integers, share: Floats) -> Floats:
    """The excess up to this share of the step, less that share of all of it."""
    part = (batch.shares[run] < share[:, 0]).sum(1)
    low, high = (batch.shares[run, bound][:, None, None] for bound in (part - 1, part))
    weight = np.sqrt((share - low) / (high - low))  # so that the variance grows in proportion
    so_far = (1 - weight) * batch.excess[run, part - 1] + weight * batch.excess[run, part]
    return np.asarray(so_far - share * batch.excess[run, -1])
