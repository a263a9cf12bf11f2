"""The state within a step, by the cubic in time through the ends of that step and the two before.

That costs a fraction of a side step, and usually errs by a third of one step's tolerance.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import LEAST_WIDTH, Equation
from meanfield_pde.density.method import S

_MOST_GROWTH = 2  # of the last step over each before it; more would magnify the regridding's error
_MOST_GAP = 3  # from the parabola, in units of a step's tolerance


def by_cubic(states: Sequence[S], time: float, equation: Equation, tolerance: float) -> S | None:
    """Return the state at a `time` between the last two of four `states`. Those two share cells.

    It is None if the steps are too uneven, or if the cubic's means or spreads are far from those of
    the parabola through the last three.
    """
    times = [state.time for state in states]
    *earlier, last = (end - start for start, end in pairwise(times))
    if last > _MOST_GROWTH * min(earlier):
        return None
    weights = _lagrange(times, time)
    extra = weights - [0, *_lagrange(times[1:], time)]
    shapes = np.array([state.mean_and_spread() for state in states])  # (state, 2, atom, k)
    gaps = abs(np.einsum("s,s...", extra, shapes)).sum(axis=0) / (shapes[-1, 1] + LEAST_WIDTH)
    if abs(equation.weights) @ gaps.max(axis=1) > _MOST_GAP * tolerance:
        return None
    *older, before, after = states
    others = [*(state.like(before, equation) for state in older), after]
    return before.blend(time, others, weights[[0, 1, 3]])


def _lagrange(times: Sequence[float], time: float) -> Floats:
    return np.array([np.prod([(time - b) / (a - b) for b in times if b != a]) for a in times])
