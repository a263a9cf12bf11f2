"""The faces of a new axis, from the spacing that is wanted along the old one."""

import math
from itertools import pairwise

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.spacing import GROWTH
from meanfield_pde.density.grid.stencils import REACH

FEWEST_CELLS = REACH + 1  # between two kinks, or between a kink and a wall
# Between the last mass that counts and the wall: so many cells, and this share of the density's
# extent. With cells alone, mass piling up at a wall would refine them, and the wall would stall.
MARGIN, ROOM = 2, 0.1


@kernel
def equidistribute(nodes: Floats, spacing: Floats, most: int) -> Floats:
    """Faces from the first node to just short of the last, for a spacing linear between nodes."""
    growth, below = np.empty(len(nodes) - 1), np.zeros(len(nodes))  # cells below each node
    for j in range(len(growth)):
        growth[j] = math.log(spacing[j + 1] / spacing[j]) or 1e-12
        cells = (nodes[j + 1] - nodes[j]) / spacing[j] * growth[j] / math.expm1(growth[j])
        below[j + 1] = below[j] + cells
    faces, j = np.empty(max(int(min(below[-1] + 1, most)), FEWEST_CELLS)), 0
    for face in range(len(faces)):
        target = face * below[-1] / len(faces)
        while j < len(growth) - 1 and below[j + 1] <= target:
            j += 1
        part = (target - below[j]) / (below[j + 1] - below[j])
        share = math.expm1(growth[j] * part) / math.expm1(growth[j])
        faces[face] = nodes[j] + (nodes[j + 1] - nodes[j]) * share
    return faces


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
    """`spacing` is wanted at the `old` faces, and at most `cusps` at the `kinks`.

    The mass lies between the old faces `first` and `last`. No piece gets more than `most` cells.
    """

    def graded(x: float) -> float:
        return float(np.interp(x, old, spacing) + GROWTH * max(old[0] - x, x - old[-1], 0))

    room = ROOM * (old[last] - old[first])
    low = old[first] - max(room, MARGIN * spacing[first] / resolution)
    high = old[last] + max(room, MARGIN * spacing[last] / resolution)
    inside: dict[float, float] = {}  # the spacing at each kink between the walls
    while new := {
        kink: min(cusp, graded(kink))
        for kink, cusp in zip(kinks.tolist(), cusps.tolist(), strict=True)
        if low < kink < high and kink not in inside
    }:
        inside |= new
        # A wall stands clear of every kink, by enough cells for the one-sided stencils.
        for kink, at_kink in new.items():
            clearance = FEWEST_CELLS * at_kink / resolution
            low, high = min(low, kink - clearance), max(high, kink + clearance)
    ends = [low, *sorted(inside), high]
    between = slice(old.searchsorted(low, "right"), old.searchsorted(high))
    nodes = np.concatenate([ends, old[between]])
    wanted = np.concatenate([[*map(graded, ends)], spacing[between]])
    nodes, order = np.unique(nodes, return_index=True)
    wanted = wanted[order]
    for kink, at_kink in inside.items():
        wanted = np.minimum(wanted, at_kink + GROWTH * abs(nodes - kink))
    wanted /= resolution
    pieces = [slice(a, b + 1) for a, b in pairwise(nodes.searchsorted(ends).tolist())]
    return np.concatenate([*(equidistribute(nodes[x], wanted[x], most) for x in pieces), [high]])
