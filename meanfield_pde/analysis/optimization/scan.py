"""The constants that a search tries first, and those from which it then descends."""

from itertools import product
from math import prod

import numpy as np
from scipy.stats import qmc

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.optimization.controls import Controls, Plan
from meanfield_pde.analysis.optimization.keys import STRENGTH
from meanfield_pde.errors import InputError

_ALONG = {STRENGTH: 4}  # the points of the grid along a key
_ALONG_OTHERS = 7
_MOST_ON_A_GRID = 49
_SCATTERED, _MOST_SCATTERED = 16, 64  # Halton's points: for each dimension, and in all
_NEAR = 0.34  # which takes in the neighbours along any key
_MOST_VALLEYS = 3


class Scan:
    """The problem's own values and others across the bounds, less those that make no problem."""

    def __init__(self, controls: Controls) -> None:
        start, width = controls.start, controls.upper - controls.lower
        given = (start.levels[0] - controls.lower) / np.where(width, width, 1)
        others = np.unique(_across(controls, given) * (width > 0), axis=0)
        self.plans, self._shares, faults = [], [], []
        for shares in given, *others:
            plan = start._replace(levels=(controls.lower + shares * width)[None])
            try:
                controls.problem(controls.constants(plan))
            except InputError as fault:
                faults.append(fault)
            else:
                self.plans.append(plan)
                self._shares.append(shares)
        if not self.plans:
            raise InputError(
                f"over has bounds in which none of {len(faults)} points makes a problem. At the "
                f"one nearest to the problem's own values, {faults[0]}"
            )

    def valleys(self, objectives: Floats) -> list[Plan]:
        """Return the best few of the plans that have no better one near them."""
        order: Integers = objectives.argsort(kind="stable")[: np.isfinite(objectives).sum()]
        points = np.array(self._shares)[order]
        is_near = abs(points[:, None] - points).max(axis=2) < _NEAR
        return [self.plans[i] for i in order[~np.tril(is_near, -1).any(axis=1)][:_MOST_VALLEYS]]


def _across(controls: Controls, given: Floats) -> Floats:
    """Return the points, as shares of each column's range. Their number has a fixed limit.

    In the first ones the entries of each key agree, or a list keeps its `given` entries. They lie
    on a grid if that is small. If a key has several entries, Halton's points follow.
    """
    widths = [len(control.low) for control in controls.each]
    counts = [_ALONG.get(control.key, _ALONG_OTHERS) for control in controls.each]
    if prod(counts) <= _MOST_ON_A_GRID:
        by_key = np.array(list(product(*(np.linspace(0, 1, count) for count in counts))))
    else:
        by_key = _scattered(len(counts))
    points = np.repeat(by_key, widths, axis=1)
    if max(widths) == 1:
        return points
    in_a_list = np.repeat(np.greater(widths, 1), widths) & ~controls.is_scheduled
    return np.vstack([points, np.where(in_a_list, given, points), _scattered(sum(widths))])


def _scattered(dimensions: int) -> Floats:
    count = min(_SCATTERED * dimensions, _MOST_SCATTERED)
    return np.asarray(qmc.Halton(dimensions, seed=0).random(count))
