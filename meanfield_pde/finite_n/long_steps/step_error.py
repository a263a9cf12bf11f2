"""The steps' error: the bias of the mean of Q, over one run's spread, at the worst entry.

A pilot run's shadow has steps twice as long. If the bias goes like dt^r, the mean gap between the
two is 2^r − 1 times the run's own bias. The scheme's r is 3, or 2 with a penalty. Half an order is
taken off, for long steps and for the jumps of φ.

R = E[x φ(x)ᵀ] feels the shape of a peak at such a jump, which Q hardly does. So a tenth of its bias
counts too.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.pilots import Pilots
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.runs import Runs

_SHARE_OF_R = 0.1
_ROUNDING = 1e-10


def order(problem: Problem) -> int:
    return 2 if problem.regularizer else 3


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
    spread = np.concatenate([pilots.Q, pilots.R / _SHARE_OF_R], axis=-1).std(0, ddof=1)
    gap = abs(gaps.mean(0)) - 2 * gaps.std(0, ddof=1) / math.sqrt(len(gaps))
    bias = gap / (2 ** (order(pilots.chains[0].problem) - 0.5) - 1)
    return np.asarray((bias / (spread + _ROUNDING)).max((1, 2), initial=0))
