"""The hierarchical basis of a sparse grid in u (Bungartz and Griebel, Acta Numerica 13, 2004).

Along one axis, level 0 is the origin, level 1 adds ±1, and each later level halves the steps of
the one before, on a scale that is finest near 0. A place's function is its cardinal function on
the level that adds it: a parabola on level 1, and from then on the cubic through the four nearest
places. So it vanishes at all other places up to that level, and a node's function, the product
over its axes, can be added or left out without changing the others' coefficients.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers, for_a_kernel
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


class Basis:
    """The functions of some nodes. Points (point, axis) are in the units of `POSITIONS`."""

    def __init__(self, nodes: Sequence[Node], axes: int) -> None:
        pairs = np.array([pair for node in nodes for pair in node], np.int64).reshape(-1, 2)
        depths = np.zeros(axes, np.int64)
        np.maximum.at(depths, pairs[:, 0], _DEPTH - np.log2(pairs[:, 1] & -pairs[:, 1]).astype(int))
        starts = np.cumsum([0, *map(len, nodes)], dtype=np.int64)
        self._tables = POSITIONS, depths, pairs @ [2 * END, 1] + END, starts

    def __call__(self, points: Floats) -> Floats:
        """Return the functions' values (point, node)."""
        return _combinations(for_a_kernel(points), *self._tables, np.zeros((0, 0)))

    def combine(self, coefficients: Floats, points: Floats) -> Floats:
        """Return the sums (point, column) with these `coefficients` (node, column)."""
        return _combinations(for_a_kernel(points), *self._tables, for_a_kernel(coefficients))


@kernel
def _combinations(
    points: Floats,
    positions: Floats,
    depths: Integers,
    factors: Integers,
    starts: Integers,
    coefficients: Floats,
) -> Floats:
    """Return the sums, or without `coefficients` the functions. BLAS would round by its threads.

    Node j's function is the product of the cardinal functions factors[starts[j] : starts[j + 1]],
    which are numbered by axis and place. Few of them are not 0 at any one point.
    """
    nodes, axes = len(starts) - 1, len(depths)
    out = np.zeros((len(points), coefficients.shape[1] if len(coefficients) else nodes))
    cardinal, touched = np.zeros(axes * 2 * END), np.zeros((axes, 4 * _DEPTH), np.int64)
    rows, values = np.zeros(nodes + 3, np.int64), np.zeros(nodes + 3)
    for point in range(len(points)):
        for axis in range(axes):
            if not point or points[point, axis] != points[point - 1, axis]:
                along = cardinal[axis * 2 * END :]
                _set_cardinal(points[point, axis], positions, depths[axis], along, touched[axis])
        count = 0
        for node in range(nodes):
            value = 1.0
            for factor in range(starts[node], starts[node + 1]):
                value *= cardinal[factors[factor]]
            rows[count], values[count] = node, value
            count += value != 0
        sums, values[count], values[count + 1], values[count + 2] = out[point], 0.0, 0.0, 0.0
        for i in range(0 if len(coefficients) else count):
            sums[rows[i]] = values[i]
        for i in range(0, count if len(coefficients) else 0, 4):  # which spares most of the stores
            a, b, c, d = values[i], values[i + 1], values[i + 2], values[i + 3]
            of_a, of_b = coefficients[rows[i]], coefficients[rows[i + 1]]
            of_c, of_d = coefficients[rows[i + 2]], coefficients[rows[i + 3]]
            for j in range(len(sums)):
                sums[j] += a * of_a[j] + b * of_b[j] + c * of_c[j] + d * of_d[j]
    return out


@kernel
def _set_cardinal(u: float, positions: Floats, deepest: int, out: Floats, set_: Integers) -> None:
    """Put one axis's cardinal functions at u in `out`. `set_` lists the places that are not 0."""
    for entry in range(4 * deepest):
        out[set_[entry]] = 0.0
    below, count = 0 if u < 0 else END, 0  # the index of the last position that is below u
    for depth in range(1, deepest + 1):
        step = END >> depth
        if positions[below + step] <= u:
            below += step
        # Beyond the outermost place a parabola goes on, which keeps u² exact.
        size = 3 if depth == 1 or below == 0 or below + step == 2 * END else 4
        first = min(max(below - step, step), 2 * END - size * step)
        for node in range(size):
            place = first + node * step
            if place & step:
                at_u = at_place = 1.0
                for other in range(size):
                    if other != node:
                        at_u *= u - positions[first + other * step]
                        at_place *= positions[place] - positions[first + other * step]
                out[place], set_[count] = at_u / at_place, place
                count += 1


@kernel
def forward_substitute(lower: Floats, values: Floats) -> None:
    """Solve for `values` (row, column), in place. `lower` is mostly zero, with a unit diagonal."""
    for row in range(len(lower)):
        for inner in range(row):
            factor = lower[row, inner]
            if factor:
                for column in range(values.shape[1]):
                    values[row, column] -= factor * values[inner, column]
