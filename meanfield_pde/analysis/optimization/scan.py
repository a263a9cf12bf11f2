"""Where the search for the best constants begins. A point is a share of each column's range."""

from itertools import product

import numpy as np
from scipy.stats import qmc

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.optimization.controls import Controls

_ALONG = {"tau": 7, "regularizer.strength": 4}
_UNEQUAL, _MOST_UNEQUAL = 16, 64  # further points: for each column, and in all
_NEAR = 0.34  # which takes in the neighbours along either key
_MOST_VALLEYS = 3


def scan_points(controls: Controls) -> Floats:
    """A grid on which the estimates agree, and if they may differ, Halton's points."""
    widths = [len(control.low) for control in controls.each]
    axes = [np.linspace(0, 1, _ALONG[control.key]) for control in controls.each]
    points = np.repeat(list(product(*axes)), widths, axis=1)
    if max(widths) > 1:
        count = min(_UNEQUAL * sum(widths), _MOST_UNEQUAL)
        points = np.vstack([points, qmc.Halton(sum(widths), seed=0).random(count)])
    return np.asarray(np.unique(points * (controls.lower < controls.upper), axis=0))


def valleys(points: Floats, values: Floats) -> Integers:
    """The best few of the points that have no better one near them."""
    order = values.argsort(kind="stable")[: np.isfinite(values).sum()]
    is_near = abs(points[order, None] - points[order]).max(axis=2) < _NEAR
    return np.asarray(order[~np.tril(is_near, -1).any(axis=1)][:_MOST_VALLEYS])
