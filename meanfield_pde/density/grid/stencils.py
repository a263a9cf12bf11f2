"""Stencils of one axis, all from one idea: interpolate the cumulative mass at the faces.

If M is the polynomial through the mass below each of some neighbouring faces, then P ≈ M′ and
∂P/∂x ≈ M″. docs/theory/method.md has the weights that this gives on even cells.

A stencil has WIDTH weights; at face or cell j, weight m multiplies the mass of cell j − REACH + m.
No stencil crosses a kink of φ, where the density is not smooth.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, lean_kernel, spliced
from meanfield_pde._support.tiles import TILE, load, read, write, zero
from meanfield_pde._support.vectors import store

REACH = 4
WIDTH = 2 * REACH + 1

# What `build_stencils` returns: three stencils at the faces, then two over the cells.
VALUE, DAMPING, SLOPE, TIMES_X, DERIVATIVE = range(5)
# The functions whose expectations `build_stencils` gives weights for.
ONE, X, PHI, X_PHI, X_SQUARED = range(5)

GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


@inlined
def _fit(faces: Floats, first: int, stop: int, centre: int, x: float, out: Floats) -> None:
    """Find the weights of cells first..stop−1 for the mass below x, and P and P′ at x.

    They go into the three rows of `out`, as stencils at `centre`.
    """
    for m in range(WIDTH):
        out[0, m] = out[1, m] = out[2, m] = 0.0
    mass = value = slope = 0.0
    for node in range(stop, first, -1):
        p0, p1, p2, scale = 1.0, 0.0, 0.0, 1.0  # this node's Lagrange polynomial and derivatives
        for other in range(first, stop + 1):
            if other != node:
                gap = x - faces[other]
                p0, p1, p2 = p0 * gap, p1 * gap + p0, p2 * gap + 2 * p1
                scale *= faces[node] - faces[other]
        scale = 1 / scale
        mass, value, slope = mass + p0 * scale, value + p1 * scale, slope + p2 * scale
        m = node - 1 - centre + REACH
        out[0, m], out[1, m], out[2, m] = mass, value, slope


@spliced
def cell_window(breaks: Integers, cell: int) -> tuple[int, int]:
    """Return the cells that reconstruct `cell`: one-sided at a kink, but centred near a wall."""
    piece = 0
    while breaks[piece + 1] <= cell:
        piece += 1
    reach = min(REACH, cell, breaks[-1] - 1 - cell)
    return max(cell - reach, breaks[piece]), min(cell + 1 + reach, breaks[piece + 1])


@spliced
def _face_stencils(faces: Floats, breaks: Integers, fit: Floats, stencils: Floats) -> None:
    """Fill VALUE, DAMPING and SLOPE. The walls keep zero weights, so nothing flows through them."""
    n, piece = len(faces) - 1, 0
    for face in range(1, n):
        is_kink, reach = face == breaks[piece + 1], min(REACH, face, n - face)
        piece += is_kink
        # The fits that lean below and above, and the one on both sides. At a kink each keeps to
        # one side, and the slope is their mean.
        for side in range(3 - is_kink):
            first = max(face - reach + (side == 1), breaks[piece])
            stop = min(face + reach - (side == 0), breaks[piece + 1])
            if is_kink:
                first, stop = face - REACH + side * REACH, face + side * REACH
            _fit(faces, first, stop, face, faces[face], fit)
            for m in range(WIDTH):
                if side < 2:
                    stencils[VALUE, m, face] += fit[1, m] / 2
                if is_kink:
                    stencils[SLOPE, m, face] += fit[2, m] / 2
                elif side < 2:
                    stencils[DAMPING, m, face] += fit[1, m] * (0.5 - side)
                else:
                    stencils[SLOPE, m, face] = fit[2, m]


def build_stencils(faces: Floats, breaks: Integers, phi: Floats) -> tuple[Floats, Floats]:
    """Return the stencils (5, WIDTH, face) and the expectation weights (5, cell) of one axis.

    `breaks` holds the indices of the walls and the kinks among the faces, and `phi` (node, cell)
    is φ at each cell's Gauss nodes. The upwind value is VALUE ± DAMPING. TIMES_X and DERIVATIVE
    integrate x P and ∂P/∂x over a cell.
    """
    stencils, integrals = np.zeros((5, WIDTH, len(faces))), np.zeros((5, len(faces) - 1))
    _fill_stencils(faces, breaks, phi, np.empty((3, WIDTH)), stencils, integrals)
    return stencils, integrals


@lean_kernel
def _fill_stencils(
    faces: Floats, breaks: Integers, phi: Floats, fit: Floats, stencils: Floats, integrals: Floats
) -> None:
    _face_stencils(faces, breaks, fit, stencils)
    for cell in range(len(faces) - 1):
        first, stop = cell_window(breaks, cell)
        half = (faces[cell + 1] - faces[cell]) / 2
        middle, mean_phi = faces[cell] + half, 0.0
        for node in range(len(GAUSS_NODES)):
            mean_phi += _GAUSS_WEIGHTS[node] / 2 * phi[node, cell]
        # The cell's mass carries each function's central value, and quadrature only the rest.
        integrals[ONE, cell] = 1.0
        integrals[X, cell] += middle
        integrals[PHI, cell] += mean_phi
        integrals[X_PHI, cell] += middle * mean_phi
        integrals[X_SQUARED, cell] += middle * middle
        stencils[TIMES_X, REACH, cell] = middle
        for node in range(len(GAUSS_NODES)):
            x = middle + half * GAUSS_NODES[node]
            _fit(faces, first, stop, cell, x, fit)
            for other in range(first, stop):
                m = other - cell + REACH
                weight = half * _GAUSS_WEIGHTS[node] * fit[1, m]
                stencils[TIMES_X, m, cell] += weight * (x - middle)
                integrals[X, other] += weight * (x - middle)
                integrals[PHI, other] += weight * (phi[node, cell] - mean_phi)
                integrals[X_PHI, other] += weight * (x * phi[node, cell] - middle * mean_phi)
                integrals[X_SQUARED, other] += weight * (x - middle) * (x + middle)
        for m in range(WIDTH - 1):
            stencils[DERIVATIVE, m, cell] -= stencils[VALUE, m, cell]
            stencils[DERIVATIVE, m + 1, cell] += stencils[VALUE, m, cell + 1]


def rebin(faces: Floats, breaks: Integers, masses: Floats, edges: Floats) -> Floats:
    """Move masses (cell, ...) to the bins between `edges`, conservatively.

    `faces` and `breaks` are as for `build_stencils`. The first and the last bin take all that lies
    beyond them.
    """
    out = np.empty((len(edges) - 1, *masses.shape[1:]))
    carried = np.zeros((masses[0].size // TILE + 1, TILE))
    _rebin(faces, breaks, masses.ravel(), edges, np.empty((3, WIDTH)), carried, out.ravel())
    return out


@lean_kernel
def _rebin(
    faces: Floats,
    breaks: Integers,
    masses: Floats,
    edges: Floats,
    fit: Floats,
    carried: Floats,
    out: Floats,
) -> None:
    """Give each bin the cells that begin in it, less what the last has beyond its upper edge.

    That part is `carried` (tile, TILE) to the next. `masses` and `out` are flat.
    """
    n, cell = len(faces) - 1, 0
    lines = len(masses) // n
    for edge in range(1, len(edges)):
        begun, x, low, stop = cell, edges[edge], cell, cell
        while cell < n and (faces[cell] < x or edge == len(edges) - 1):
            cell += 1
        if cell > 0 and x < faces[cell] and edge < len(edges) - 1:
            low, stop = cell_window(breaks, cell - 1)
            _fit(faces, low, stop, cell - 1, x, fit)
        for line in range(0, lines, TILE):
            beyond, whole = zero(), load(carried, (line // TILE,))
            for other in range(low, stop):
                weight = (other < cell) - fit[0, other - cell + 1 + REACH]
                beyond += weight * read(masses, other * lines + line)
            for other in range(begun, cell):
                whole += read(masses, other * lines + line)
            store(carried, (line // TILE,), beyond)
            write(out, (edge - 1) * lines + line, whole - beyond)
