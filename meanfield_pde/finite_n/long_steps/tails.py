"""What the score's tails ask of a batch, and of n.

They are judged for a Gaussian v, as at Q = 0, and for each source alone, as at the end.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.model.sources import Source

_LEAST_BATCH, _MOST_BATCH = 512, 2**16
_LEAST_N = 20
_SAMPLES_TO_FORGET, _SAMPLES_ACROSS_A_PEAK = 500, 100


def batch_size(problem: Problem, coordinates: int) -> int:
    """The most samples that a step draws: enough for a few steps to meet the tail of f².

    That takes about as many as its kurtosis, which is 2900 for the cube of a Gaussian.
    """
    with np.errstate(all="ignore"):
        kurtosis = np.nan_to_num(_moments(problem, 8) / _moments(problem, 4) ** 2).max()
    return int(min(max(kurtosis / 3, coordinates / 8, _LEAST_BATCH), _MOST_BATCH))


def least_n(problem: Problem, schedules: Schedules) -> int:
    """From which one sample is a small step, and `validation.ensemble` finds SGD's law.

    An estimate forgets in n/(τ² C) samples, and crosses a peak of L1 in n C/λ².
    """
    C, (tau, strength) = _moments(problem, 2), (each.values.max() for each in schedules)
    peak = strength**2 / C[C > 0].min(initial=np.inf)
    least = max(_LEAST_N, _SAMPLES_TO_FORGET * tau**2 * C.max(), _SAMPLES_ACROSS_A_PEAK * peak)
    return math.ceil(min(least, 1e18) - 1e-6)


def _moments(problem: Problem, order: int) -> Floats:
    """E f(v)^order for each law of v, to a few digits."""
    moments = []
    for source in {Source(spread=1.0, shape="gaussian"), *problem.sources}:
        shape = SHAPES[source.shape]
        z = shape.reach * np.linspace(-1, 1, 401) if source.spread else np.zeros(1)
        weights = np.outer(source.probabilities, shape.density(z)).ravel()
        with np.errstate(all="ignore"):
            f = problem.score(np.add.outer(source.values, source.spread * z).ravel())
            moments.append(np.nansum(weights * f**order) / weights.sum())
    return np.array(moments)
