"""The test for a steady state, which the solver and every analysis of the long run use.

Slow motion is not a steady state. Beside a saddle, along a nearly flat direction, or where two
steady states have just merged and vanished, a solution may hardly move for as long as one cares to
look. But a perturbation takes just as long to grow or decay there: in the wake of a fold, its rate
is at most 2/t. So a state is steady once it has stood still for several times the time scale of
its slowest mode.
"""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.algorithms.equation import Coefficients, Equation, Moments

E_FOLDS_OF_DECAY = 4  # after which 2% of the change is still to come
DRIFT_OF_A_RATE = 0.1  # the speed of Q along a flat direction, over the rate of its mode
_E_FOLDS_OF_GROWTH = 12  # at least, on a saddle
_ON_A_SADDLE = 1e-12  # the largest offset from it that may have grown unseen in that time
_PROBE, _NO_PULL = 1e-20, 1e-7  # a small overlap, and the B/Q beside D that is only rounding


class LongRun(Enum):
    """What a solution does in the end."""

    STABLE = auto()
    SADDLE = auto()  # which a start with an exact symmetry can reach
    NEUTRAL = auto()  # on a continuum of steady states, or drifting too slowly to be resolved
    RUNAWAY = auto()
    UNDECIDED = auto()


def steadiness(
    change: float,
    span: float,
    growth_rate: Callable[[], float],
    tolerance: float,
    least_rate: float,
) -> LongRun:
    """Judge a state by its `change` over the last `span` of time, which is half of all so far.

    `growth_rate` gives that of the least stable mode, or NaN. It is costly, and is called only if
    the state stands still: to `tolerance`, or beside the `least_rate` that the method resolves.
    """
    has_no_drift = change <= DRIFT_OF_A_RATE * least_rate * span
    if not (change <= tolerance or has_no_drift):
        return LongRun.UNDECIDED
    rate = growth_rate()
    if change <= tolerance and rate * span <= -E_FOLDS_OF_DECAY:
        return LongRun.STABLE
    e_folds_to_show = max(_E_FOLDS_OF_GROWTH, np.log(change / _ON_A_SADDLE + 1))
    if change <= tolerance and rate * span >= e_folds_to_show:
        return LongRun.SADDLE
    return LongRun.NEUTRAL if has_no_drift and abs(rate) <= least_rate else LongRun.UNDECIDED


def relaxation_rates(coefficients: Coefficients, square: float = 1.0) -> Floats:
    """Return the rate (k,) at which the terms move each estimate, where x² is of that `square`."""
    A, B, D, _ = coefficients
    return np.asarray(np.abs(np.hstack([A, B, D / square])).max(axis=1))


def linear_pull(equation: Equation, time: float, moments: Moments) -> Booleans:
    """Return for each overlap whether B is linear in it when it is small, (k, p).

    That takes a variance other than 1. Without it, no overlap that has faded can grow again.
    """
    out, sources = np.zeros(moments.Q.shape, bool), np.arange(moments.Q.shape[1])
    for is_small in sources[:, None] == sources:
        probe = moments._replace(Q=np.where(is_small, _PROBE, moments.Q))
        _, B, D, _ = equation.coefficients(time, probe)
        out |= is_small & (abs(B) > _NO_PULL * _PROBE * D.diagonal()[:, None])
    return out


def generic_overlaps(shape: tuple[int, ...]) -> Floats:
    """Return a Q of that shape which has no symmetry."""
    count = int(np.prod(shape))
    return np.asarray((0.5 + 0.3 * np.cos(np.arange(count) ** 2)).reshape(shape) / count**0.5)
