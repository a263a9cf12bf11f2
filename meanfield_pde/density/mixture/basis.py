"""The hierarchical basis of a sparse grid in u (Bungartz and Griebel, Acta Numerica 13, 2004).

Along one axis, level 0 is the origin, level 1 adds ±1, and each later level halves the steps of
the one before, on a scale that is finest near 0. A place's function is its cardinal function on
the level that adds it: a parabola on level 1, and from then on the cubic through the four nearest
places. So it vanishes at all other places up to that level, and a node's function, the product
over its axes, can be added or left out without changing the others' coefficients.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel

_DEPTH = 11
END = 2**_DEPTH  # places are the whole numbers between −END and END
FIRST = END // 2  # the place of level 1

Node = tuple[tuple[int, int], ...]  # (axis, place) for each axis on which it is not 0

_T = np.arange(-END, END + 1) / END
POSITIONS: Floats = _T * np.hypot(_T, 0.2) / (0.5 * np.hypot(0.5, 0.2))  # of place − END and on


def stride(place: int) -> int:
    """Return the step between the places of the level that adds this one."""
    return place & -place


def level(place: int) -> int:
    return _DEPTH + 1 - stride(place).bit_length()


def basis(nodes: Sequence[Node], points: Floats) -> Floats:
    """Return the basis (point, node), at `points` (point, axis) in the units of `POSITIONS`."""
    pairs = np.array([pair for node in nodes for pair in node], np.int64).reshape(-1, 2)
    depths = np.zeros(points.shape[1], np.int64)
    np.maximum.at(depths, pairs[:, 0], _DEPTH - np.log2(pairs[:, 1] & -pairs[:, 1]).astype(int))
    ends = np.cumsum([len(node) for node in nodes], dtype=np.int64)
    return _products(np.array(points, float, order="C"), POSITIONS, depths, pairs, ends)


@kernel
def _products(
    points: Floats, positions: Floats, depths: Integers, pairs: Integers, ends: Integers
) -> Floats:
    """Return the basis. Node j has the (axis, place) `pairs` up to ends[j], within `depths`."""
    out, cardinal = np.empty((len(points), len(ends))), np.zeros((len(depths), 2 * END))
    touched, count = np.empty((4 * depths.sum(), 2), np.int64), 0
    for point in range(len(points)):
        for axis in range(len(depths)):
            u, below = points[point, axis], END  # the index of the last position that is below u
            if u < 0:
                below = 0
            for depth in range(1, depths[axis] + 1):
                step = END >> depth
                if positions[below + step] <= u:
                    below += step
                # Beyond the outermost place a parabola goes on, which keeps u² exact.
                size = 3 if depth == 1 or below == 0 or below + step == 2 * END else 4
                first = min(max(below - step, step), 2 * END - size * step)
                for place in range(first, first + size * step, step):
                    if place & step:
                        value = 1.0
                        for other in range(first, first + size * step, step):
                            if other != place:
                                gap = positions[place] - positions[other]
                                value *= (u - positions[other]) / gap
                        cardinal[axis, place] = value
                        touched[count, 0], touched[count, 1] = axis, place
                        count += 1
        pair = 0
        for node in range(len(ends)):
            value = 1.0
            while pair < ends[node]:
                value *= cardinal[pairs[pair, 0], pairs[pair, 1] + END]
                pair += 1
            out[point, node] = value
        for entry in range(count):
            cardinal[touched[entry, 0], touched[entry, 1]] = 0.0
        count = 0
    return out


@kernel
def sparse_product(left: Floats, right: Floats) -> Floats:
    """Multiply a mostly zero matrix by another. BLAS would round by its count of threads."""
    out = np.zeros((len(left), right.shape[1]))
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor:
                for column in range(right.shape[1]):
                    out[row, column] += factor * right[inner, column]
    return out


@kernel
def forward_substitute(lower: Floats, values: Floats) -> None:
    """Solve for `values` (row, column), in place. `lower` is mostly zero, with a unit diagonal."""
    for row in range(len(lower)):
        for inner in range(row):
            factor = lower[row, inner]
            if factor:
                for column in range(values.shape[1]):
                    values[row, column] -= factor * values[inner, column]
