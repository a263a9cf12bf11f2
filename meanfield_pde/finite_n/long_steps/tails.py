"""What the tails of the score and of the sources ask of a batch, and of n.

They are judged for a Gaussian v, as at Q = 0, and for each source alone, as at the end.
"""

import math
from collections.abc import Iterator

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.problem import Problem, score_of
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.model.sources import Source

_LEAST_BATCH, _MOST_BATCH = 512, 2**16  # for the tail of f²
_LARGE_VALUES_A_BATCH, _MOST_FOR_THOSE = 8, 2**20  # the sum of so many is nearly normal
_LEAST_N = 20
_SAMPLES_ACROSS_A_PEAK = 100
_SMALL_SAMPLE = 0.05  # up to here the spread was measured to be right, and the bias below this


def large_values(problem: Problem) -> Floats:
    """Return the size √(E c⁴/E c²) of the values that make each source's variance."""
    return np.sqrt([source.moment(4) / source.variance for source in problem.sources])


def rarity(problem: Problem) -> float:
    """Return the largest kurtosis of a source: one of so many samples has a large value."""
    return max(source.moment(4) / source.variance**2 for source in problem.sources)


def batch_size(problem: Problem, coordinates: int) -> int:
    """Return the most samples that a step of the diffusion draws.

    A few steps should meet the tail of f². That takes about as many samples as its kurtosis, which
    is 2900 for the cube of a Gaussian. Each step should meet the large values of every source.
    """
    with np.errstate(all="ignore"):
        kurtosis = np.nan_to_num([w @ f**8 / (w @ f**4) ** 2 for _, f, w in _laws(problem)]).max()
    usual = min(max(kurtosis / 3, coordinates / 8, _LEAST_BATCH), _MOST_BATCH)
    return int(max(usual, _LARGE_VALUES_A_BATCH * rarity(problem)))


def least_n(problem: Problem, schedules: Schedules, tol: float) -> float:
    """Return the dimension from which the diffusion stands for SGD.

    A sample changes an estimate's squared length by up to s/n, with s = h² + 2|h v| and h = τ f(v).
    That must be small for the samples that make the mean change, whose s is E s²/E s. Where f is
    small, a large value still multiplies the usual h of the other sources. A coordinate crosses a
    peak of L1 in n C/λ² samples, which must be many.
    """
    if _LARGE_VALUES_A_BATCH * rarity(problem) > _MOST_FOR_THOSE:
        return math.inf
    tau, strength = (float(each.values.max()) for each in schedules)
    least, laws = float(_LEAST_N), list(_laws(problem))
    with np.errstate(over="ignore"):
        _, f, weights = laws[0]
        usual = math.sqrt(weights @ f**2)
        for v, f, weights in laws:
            s, largest = (
                (tau * f) ** 2 + 2 * tau * abs(x * v) for x in (f, np.maximum(abs(f), usual))
            )
            if (C := float(weights @ f**2)) > 0:
                least = max(least, _SAMPLES_ACROSS_A_PEAK * strength**2 / C)
            if (mean := float(weights @ s)) > 0:
                least = max(least, float(weights @ largest**2) / mean / min(tol, _SMALL_SAMPLE))
    return least


def _laws(problem: Problem) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Yield v, f(v) and weights that are good to a few digits: for a Gaussian, then each source."""
    for source in dict.fromkeys([Source(spread=1.0, shape="gaussian"), *problem.sources]):
        shape = SHAPES[source.shape]
        z = shape.reach * np.linspace(-1, 1, 401) if source.spread else np.zeros(1)
        weights = np.outer(source.probabilities, shape.density(z)).ravel()
        v = np.add.outer(source.values, source.spread * z).ravel()
        with np.errstate(all="ignore"):
            f = np.nan_to_num(score_of(problem)(v.copy()))
        yield v, f, weights / weights.sum()
