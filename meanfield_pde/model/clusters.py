"""Classes for the rows of a matrix, by weighted k-means that needs no random start."""

import heapq

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, Integers

# In more dimensions a nearest-neighbour search is slow, and gains little over the splits.
_MOST_LLOYD_DIMENSIONS = 8


def clusters(rows: Floats, support: Booleans, count: int) -> Integers:
    """Return each row's class, of `count` at most, which descend by the first entry first.

    Equal rows always share a class. `support` says which entries count as non-zero.
    """
    first, labels = _distinct(rows)
    if len(first) <= count:
        return labels
    points, mass = rows[first], np.bincount(labels).astype(float)
    supports = _supports(support[first], count)
    cells = _split(points, mass, supports, count)
    if rows.shape[1] <= _MOST_LLOYD_DIMENSIONS:
        cells = _lloyd(points, mass, supports, cells)
    return _distinct(centroids(points, mass, cells))[1][cells][labels]


def _distinct(rows: Floats) -> tuple[Integers, Integers]:
    """Return an index for each row that differs by more than rounding, and all rows' labels."""
    keys = -rows.round(10)
    order = np.lexsort(keys.T[::-1])
    keys = keys[order]
    is_new = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
    labels = np.empty(len(rows), np.int64)
    labels[order] = np.cumsum(is_new) - 1
    return order[is_new], labels


def _supports(non_zero: Booleans, count: int) -> Integers:
    """Return groups that no class may straddle, to keep zeros apart if the classes suffice."""
    first, patterns = _distinct(non_zero.astype(float))
    if len(first) <= max(count // 2, min(count, non_zero.shape[1] + 1)):
        return patterns
    if count > non_zero.shape[1]:
        return np.where(non_zero.any(axis=1), 0, 1)
    return np.zeros(len(non_zero), np.int64)


def _split(points: Floats, mass: Floats, groups: Integers, count: int) -> Integers:
    """Halve the cell with the largest squared error along its long axis, up to `count` cells."""
    heap: list[tuple[float, int, Integers]] = []

    def centred(part: Integers) -> Floats:
        offsets: Floats = points[part] - np.average(points[part], 0, mass[part])
        return offsets

    def push(part: Integers) -> None:
        error = mass[part] @ (centred(part) ** 2).sum(axis=1) if len(part) > 1 else 0
        heapq.heappush(heap, (-error, part[0], part))

    for part in members(groups):
        push(part)
    while len(heap) < count:
        part = heapq.heappop(heap)[2]
        offsets = centred(part)
        axis = offsets[(offsets**2).sum(axis=1).argmax()]
        for _ in range(8):  # the power method
            axis = (mass[part] * (offsets @ axis)) @ offsets
            axis /= abs(axis).max()
        along = offsets @ axis
        beyond = along > 0 if along.min() < 0 < along.max() else part == part[0]
        push(part[beyond])
        push(part[~beyond])
    cells = np.empty(len(points), np.int64)
    for cell, (*_, part) in enumerate(heap):
        cells[part] = cell
    return cells


def _lloyd(points: Floats, mass: Floats, groups: Integers, cells: Integers) -> Integers:
    """Run Lloyd's iteration within each group, with fewer rounds for more points."""
    from scipy.spatial import KDTree

    rounds = int(np.clip(3e6 / len(points), 4, 200))
    refined, used = np.empty_like(cells), 0
    for part in members(groups):
        x, w, nearest, error = points[part], mass[part], cells[part], np.inf
        for _ in range(rounds):
            nearest = np.unique(nearest, return_inverse=True)[1]
            distance, nearest = KDTree(centroids(x, w, nearest)).query(x)
            error, before = w @ distance**2, error
            if error >= (1 - 1e-4) * before:
                break
        refined[part] = used + np.unique(nearest, return_inverse=True)[1]
        used = refined[part].max() + 1
    return refined


def members(groups: Integers) -> list[Integers]:
    """Return the indices of the rows in each group."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def centroids(points: Floats, mass: Floats, cells: Integers) -> Floats:
    sums = np.column_stack([np.bincount(cells, mass * column) for column in points.T])
    return sums / np.bincount(cells, mass)[:, None]
