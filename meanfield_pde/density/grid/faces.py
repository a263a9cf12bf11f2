"""The faces of a new axis, from the spacing that is wanted along the old one."""

import math
from itertools import pairwise

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, lean_kernel
from meanfield_pde.density.grid.spacing import GROWTH
from meanfield_pde.density.grid.stencils import REACH

FEWEST_CELLS = REACH + 1  # between two kinks, or between a kink and a wall
# Between the last mass that counts and the wall: so many cells, and this share of the density's
# extent. With cells alone, mass piling up at a wall would refine them, and the wall would stall.
MARGIN, ROOM = 2, 0.1


def equidistribute(nodes: Floats, spacing: Floats, most: int) -> Floats:
    """Return faces from the first node to just short of the last, for a spacing linear between."""
    table = np.empty((2, len(nodes)))
    cells = _count_cells(nodes, spacing, table)
    faces = np.empty(max(int(min(cells + 1, most)), FEWEST_CELLS))
    _place_faces(nodes, table, faces)
    return faces


@lean_kernel
def _count_cells(nodes: Floats, spacing: Floats, table: Floats) -> float:
    """Return how many cells fit. `table` gets each node's log growth and the cells below it."""
    below = 0.0
    for j in range(len(nodes) - 1):
        growth = math.log(spacing[j + 1] / spacing[j]) or 1e-12
        table[0, j], table[1, j] = growth, below
        below += (nodes[j + 1] - nodes[j]) / spacing[j] * growth / math.expm1(growth)
    table[1, -1] = below
    return below


@lean_kernel
def _place_faces(nodes: Floats, table: Floats, faces: Floats) -> None:
    growth, below, j = table[0], table[1], 0
    for face in range(len(faces)):
        target = face * below[-1] / len(faces)
        while j < len(nodes) - 2 and below[j + 1] <= target:
            j += 1
        part = (target - below[j]) / (below[j + 1] - below[j])
        share = math.expm1(growth[j] * part) / math.expm1(growth[j])
        faces[face] = nodes[j] + (nodes[j + 1] - nodes[j]) * share


@inlined
def _spacing_at(x: float, old: Floats, spacing: Floats) -> float:
    """Return the spacing at x: linear between the old faces, and growing by GROWTH beyond."""
    j = 0
    while j < len(old) - 2 and old[j + 1] < x:
        j += 1
    share = min(max((x - old[j]) / (old[j + 1] - old[j]), 0.0), 1.0)
    beyond = max(old[0] - x, x - old[-1], 0.0)
    return float(spacing[j] + share * (spacing[j + 1] - spacing[j]) + GROWTH * beyond)


@lean_kernel
def _nodes(
    old: Floats,
    spacing: Floats,
    first: int,
    last: int,
    kinks: Floats,
    cusps: Floats,
    resolution: float,
    at_kinks: Floats,
    nodes: Floats,
    wanted: Floats,
    ends: Integers,
) -> int:
    """Fill in the walls with the old faces and kinks between, the spacing `wanted` there, and where
    each piece `ends` among them. Returns the number of pieces.

    `at_kinks` comes in as ∞, and gets the spacing at those between the walls.
    """
    room = ROOM * (old[last] - old[first])
    low = old[first] - max(room, MARGIN * spacing[first] / resolution)
    high = old[last] + max(room, MARGIN * spacing[last] / resolution)
    # A wall stands clear of every kink, by enough cells for the one-sided stencils.
    for _ in range(len(kinks)):
        for m in range(len(kinks)):
            if low < kinks[m] < high and at_kinks[m] == np.inf:
                at_kinks[m] = min(cusps[m], _spacing_at(kinks[m], old, spacing))
                clearance = FEWEST_CELLS * at_kinks[m] / resolution
                low, high = min(low, kinks[m] - clearance), max(high, kinks[m] + clearance)
    nodes[0], count, piece, face = low, 1, 0, 0
    for m in range(len(kinks) + 1):
        if m == len(kinks) or at_kinks[m] < np.inf:
            end = kinks[m] if m < len(kinks) else high
            while face < len(old) and old[face] < end:
                nodes[count] = old[face]
                count, face = count + (old[face] > nodes[count - 1]), face + 1
            nodes[count], ends[piece + 1] = end, count
            count, piece = count + 1, piece + 1
    for j in range(count):
        narrowest = _spacing_at(nodes[j], old, spacing)
        for m in range(len(kinks)):
            narrowest = min(narrowest, at_kinks[m] + GROWTH * abs(nodes[j] - kinks[m]))
        wanted[j] = narrowest / resolution
    return piece


def new_faces(
    old: Floats,
    spacing: Floats,
    first: int,
    last: int,
    kinks: Floats,
    cusps: Floats,
    resolution: float,
    most: int,
) -> Floats:
    """Return the faces for this `spacing` at the `old` faces, and at most `cusps` at the `kinks`.

    The mass lies between the old faces `first` and `last`. No piece gets more than `most` cells.
    """
    nodes, wanted = np.empty((2, len(old) + len(kinks) + 2))
    found = np.full(len(kinks), np.inf), nodes, wanted, np.zeros(len(kinks) + 2, np.int64)
    count = _nodes(old, spacing, first, last, kinks, cusps, float(resolution), *found)
    ends = found[-1][: count + 1].tolist()
    pieces = [equidistribute(nodes[a : b + 1], wanted[a : b + 1], most) for a, b in pairwise(ends)]
    return np.concatenate([*pieces, nodes[ends[-1], None]])
