"""Adaptive Simpson's rule, for many integrals at once, of functions that may jump."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.functionals.distributions import BOOLE, CELLS, EVEN, in_panels

# From the points (panel, point), and the index of the first panel that each is a part of, to the
# values (integrand, panel, point). The first integrand is the one to which the panels adapt.
Integrands = Callable[[Floats, Integers], Floats]

_INSIDE = 1e-9  # of a panel: a jump at one of its ends is not seen, and so costs nothing
_DIFFERENCE = np.array([1, -4, 6, -4, 1]) / 12  # of Simpson's rules on a panel and on its halves
_AT_A_JUMP = 2.1  # the error of Boole's rule is at most so many times that
_FINEST = 2**30  # parts of a first panel
_FEW = 100  # panels, on which a call of the integrand costs more than its points do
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
    fineness = 1
    while True:
        error = _AT_A_JUMP * width * abs(values[0] @ _DIFFERENCE)
        rough = error > tolerances[first]
        rough &= fineness < _FINEST and rough.sum() <= _MOST_PANELS * count + 1000
        for total, sums in zip(
            [*totals, errors], [*(width * (values @ BOOLE)), error], strict=True
        ):
            total += np.bincount(first[~rough], sums[~rough], count)
        if not rough.any():
            return totals, errors
        # A panel that one halving has not mended probably holds a jump, and will need many.
        parts = 2 if fineness == 1 else 8 if rough.sum() <= _FEW else 4
        low, width, first = low[rough], width[rough] / parts, first[rough]
        places = np.arange(CELLS * parts + 1)
        finer, new = np.empty((len(values), len(low), len(places))), places[places % parts > 0]
        finer[..., ::parts] = values[:, rough]
        finer[..., new] = f(low[:, None] + width[:, None] * new / CELLS, first)
        values = in_panels(finer).reshape(len(values), -1, CELLS + 1)
        low = (low[:, None] + width[:, None] * np.arange(parts)).ravel()
        width, first, fineness = width.repeat(parts), first.repeat(parts), fineness * parts
