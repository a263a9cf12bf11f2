"""The point mass at 0 of a cumulative penalty, as one narrow panel of `Laws`.

All laws are uniform on that panel, so they mix and compare there as point masses do.
"""

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.algorithms.cumulative import shrunk
from meanfield_pde.analysis.functionals.distributions import EVEN, Laws

POINT = 1e-9  # the panel reaches from 0 to here


def laws_of_x(laws: Laws, threshold: float) -> Laws:
    """Return the laws of x, from mixtures of z whose panels end at ±`threshold`."""
    centres = laws.x[:, len(EVEN) // 2]
    is_within, owner = abs(centres) < threshold, laws.owner
    follows = np.append(False, is_within[1:] & is_within[:-1] & (owner[1:] == owner[:-1]))
    firsts = np.flatnonzero(~follows)
    lasts, is_point = np.append(firsts[1:], len(centres)) - 1, is_within[firsts, None]
    low, high = laws.below[firsts, :1], laws.below[lasts, -1:]
    x = shrunk(laws.x[firsts], threshold) + POINT * (centres[firsts, None] > 0)
    return Laws(
        np.where(is_point, POINT * EVEN, x),
        np.where(is_point, low + (high - low) * EVEN, laws.below[firsts]),
        firsts.searchsorted(laws.starts),
        laws.straighten._replace(places=np.array([0, POINT])),
    )


def on_the_point(laws: Laws) -> Booleans:
    """Return for each panel whether it is that of the point mass."""
    return np.asarray((laws.x[:, 0] >= 0) & (laws.x[:, -1] <= POINT * (1 + 1e-9)))


def true_x(x: Floats) -> Floats:
    """Return the values of x for which these places stand."""
    return x - np.clip(x, 0, POINT)
