"""Where a formula of one variable may jump or have a corner.

Those are the places where an operation switches: the roots of the argument of `abs`, of the
difference of a comparison's sides, and so on. Every switch is followed along a grid. A cell in
which one changes, or dips so far that it may, is divided again and again, down to rounding.
"""

from typing import Any, NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.model.formulas.formula import COMPARISONS, Formula

_PARTS = 16  # of a cell that is divided
_DIVISIONS = 14  # which take the widest cell down to rounding
_SHARES = np.arange(-1, _PARTS + 2) / _PARTS  # with a point beyond each end, to see a dip there
_ROUNDING = 1e-15
SAME_PLACE = 1e-7  # relative: rounding blurs a double root so far
_CELLS_A_KINK = 3  # an exact root has a cell on either side


class Kinks(NamedTuple):
    places: Floats  # increasing
    reach: float = np.inf  # from this distance to 0 on there are more, which are left out


def find_kinks(formula: Formula, grid: Floats, most: int) -> Kinks:
    """Return the kinks within an increasing `grid`: at most so many, the nearest to 0."""
    points, is_suspect, reach = grid[None], _suspects(formula, grid[None]), np.inf
    found = [np.zeros((0, 2))]
    for division in range(_DIVISIONS + 1):
        cells = np.column_stack([points[:, :-1][is_suspect], points[:, 1:][is_suspect]])
        cells = cells[abs(cells).min(axis=1).argsort(kind="stable")]
        reach = abs(cells[_CELLS_A_KINK * most :]).min(initial=reach)
        cells = cells[: _CELLS_A_KINK * most]
        widths = cells[:, 1] - cells[:, 0]
        is_done = (widths <= _ROUNDING * abs(cells).max(axis=1)) | (division == _DIVISIONS)
        found.append(cells[is_done])
        if is_done.all():
            break
        cells = cells[~is_done]
        points = cells[:, :1] + widths[~is_done, None] * _SHARES
        points[:, -2] = cells[:, 1]
        is_suspect = _suspects(formula, points) & (np.diff(points) > 0)
        is_suspect[:, [0, -1]] = False
    places = _places(np.concatenate(found))
    reach = np.sort(abs(places))[most:].min(initial=reach)
    return Kinks(places[abs(places) < reach], reach)


def _suspects(formula: Formula, points: Floats) -> Booleans:
    """Return for each cell between the `points` (row, point) whether a switch may lie in it."""
    is_suspect = np.zeros((len(points), points.shape[1] - 1), bool)

    def visit(operation: str, operands: list[Any]) -> None:
        if operation in ("floor", "%"):
            level = np.floor(operands[0] / (operands[1] if operation == "%" else 1))
            is_suspect[:] |= np.diff(np.nan_to_num(level)) != 0
        for switch in filter(np.ndim, switches_of(operation, operands)):
            signs, size = np.sign(switch), abs(switch)
            signs[np.isnan(signs)] = 2
            changes = signs[:, 1:] != signs[:, :-1]
            before, here, after = size[:, :-2], size[:, 1:-1], size[:, 2:]
            dips = (here <= np.minimum(before, after)) & (2 * here < np.maximum(before, after))
            dips &= ~(changes[:, 1:] | changes[:, :-1])
            changes[:, 1:] |= dips
            changes[:, :-1] |= dips
            is_suspect[:] |= changes

    formula(points, visit=visit)
    return is_suspect


def switches_of(operation: str, operands: list[Any]) -> list[Any]:
    """Return the values at whose roots an operation is not smooth."""
    if operation in ("abs", "sign", "sqrt", "log", "^", "where"):
        return operands[:1]
    if operation in ("min", "max", "clip", *COMPARISONS):
        return [operands[0] - other for other in operands[1:]]
    return operands[1:] if operation == "/" else []


def _places(cells: Floats) -> Floats:
    """Return one place for each cluster of the cells (cell, 2): the roundest number within it."""
    left, right = cells[cells[:, 0].argsort()].T
    is_apart = left[1:] - right[:-1] > SAME_PLACE * abs(left[1:])
    lows, highs = (
        left[np.append(True, is_apart)[: len(left)]],
        right[np.append(is_apart, True)[: len(left)]],
    )
    return np.array([*map(_roundest, lows.tolist(), highs.tolist())])


def _roundest(low: float, high: float) -> float:
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 16))
    return next((number for number in rounded if low <= number <= high), middle)
