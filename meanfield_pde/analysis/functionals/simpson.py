"""Adaptive Simpson's rule, for many integrals at once, of functions that may jump."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.functionals.distributions import BOOLE, EVEN

# From the points (panel, point), and the index of the first panel that each is a part of, to the
# values (integrand, panel, point). The first integrand is the one to which the panels adapt.
Integrands = Callable[[Floats, Integers], Floats]

_INSIDE = 1e-9  # of a panel: a jump at one of its ends is not seen, and so costs nothing
_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / 12  # of Simpson's rules on a panel and on its halves
_AT_A_JUMP = 2.1  # the error of Boole's rule is at most so many times that
_HALVINGS = 30
_MOST_PANELS = 4  # at once, against those at first, beside 1000


def inner_points(low: Floats, high: Floats) -> Floats:
    """Return the first points (panel, 5) of `integrals`."""
    return np.asarray(low[:, None] + (high - low)[:, None] * EVEN.clip(_INSIDE, 1 - _INSIDE))


def integrals(
    f: Integrands, low: Floats, high: Floats, values: Floats, tolerances: Floats
) -> tuple[Floats, Floats]:
    """Return the integrals (integrand, panel) from `low` to `high`, and the first one's errors.

    `values` are those at the `inner_points`. No part of a panel may err by over its tolerance.
    """
    count, first, width = len(low), np.arange(len(low)), high - low
    totals, errors = np.zeros((len(values), count)), np.zeros(count)
    for halvings in range(_HALVINGS + 1):
        error = _AT_A_JUMP * width * abs(values[0] @ _DIFFERENCE)
        rough = error > tolerances[first]
        rough &= halvings < _HALVINGS and rough.sum() <= _MOST_PANELS * count + 1000
        for total, parts in zip(
            [*totals, errors], [*(width * (values @ BOOLE)), error], strict=True
        ):
            total += np.bincount(first[~rough], parts[~rough], count)
        if not rough.any():
            break
        low, width, first = low[rough], width[rough] / 2, first[rough]
        both = np.empty((len(values), len(low), 9))
        both[..., ::2] = values[:, rough]
        both[..., 1::2] = f(low[:, None] + width[:, None] * (np.arange(4) + 0.5) / 2, first)
        values = np.concatenate([both[..., :5], both[..., 4:]], axis=1)
        low, width, first = np.append(low, low + width), np.tile(width, 2), np.tile(first, 2)
    return totals, errors
