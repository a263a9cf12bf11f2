"""The steps' error: the bias of the mean of Q or R, over one run's spread, at the worst entry.

A pilot run's shadow has steps twice as long. If the bias goes like dt^r, the mean gap between the
two is 2^r − 1 times the run's own bias. r is 2 for a smooth drift, and about 3/2 at a jump of φ.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.group import Pilots
from meanfield_pde.sgd.runs import Runs

_ORDER = 1.5
_ROUNDING = 1e-10


def checkpoints(first: int, last: int) -> Integers:
    """Evenly spaced, and geometrically: all may happen in a small part of a long run."""
    shares = np.append(np.arange(1, 33) / 32, 2 ** -np.arange(2, 24, 1 / 3))
    return np.unique(first + np.ceil(shares * (last - first)).astype(np.int64))


def step_errors(pilots: Runs[Pilots]) -> Floats:
    """At each step of their log.

    Two standard errors are taken off each gap. The largest of many is partly chance, and near a
    saddle a single shadow may go the other way.
    """
    gaps = np.concatenate([group.gaps.swapaxes(0, 1) for group in pilots.chains])
    spread = np.concatenate([pilots.Q, pilots.R], axis=-1).std(0, ddof=1)
    bias = abs(gaps.mean(0)) - 2 * gaps.std(0, ddof=1) / math.sqrt(len(gaps))
    errors = (bias / (spread + _ROUNDING)).max((1, 2), initial=0) / (2**_ORDER - 1)
    return np.where(np.isnan(errors), np.inf, errors)
