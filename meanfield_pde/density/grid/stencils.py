"""Stencils of one axis, all from one idea: interpolate the cumulative mass at the faces.

If M is the polynomial through the mass below each of some neighbouring faces, then P ≈ M′ and
∂P/∂x ≈ M″. docs/method.md has the weights that this gives on even cells.

A stencil has WIDTH weights; at face or cell j, weight m multiplies the mass of cell j − REACH + m.
No stencil crosses a kink of φ, where the density is not smooth.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel

REACH = 4
WIDTH = 2 * REACH + 1

# What `build_stencils` returns: three stencils at the faces, then two over the cells.
VALUE, DAMPING, SLOPE, TIMES_X, DERIVATIVE = range(5)
# The functions whose expectations `build_stencils` gives weights for.
ONE, X, PHI, X_PHI, X_SQUARED = range(5)

GAUSS_NODES, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)


@kernel
def _fit(faces: Floats, first: int, stop: int, centre: int, x: float, out: Floats) -> None:
    """Weights on the cells first..stop−1 for the mass below x, the density and its slope at x.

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
        mass, value, slope = mass + p0 / scale, value + p1 / scale, slope + p2 / scale
        m = node - 1 - centre + REACH
        out[0, m], out[1, m], out[2, m] = mass, value, slope


@kernel
def _cell_window(breaks: Integers, cell: int) -> tuple[int, int]:
    """The cells that reconstruct `cell`: one-sided at a kink, but centred near a wall."""
    piece = 0
    while breaks[piece + 1] <= cell:
        piece += 1
    reach = min(REACH, cell, breaks[-1] - 1 - cell)
    return max(cell - reach, breaks[piece]), min(cell + 1 + reach, breaks[piece + 1])


@kernel
def _face_stencils(faces: Floats, breaks: Integers, stencils: Floats) -> None:
    """Fill VALUE, DAMPING and SLOPE. The walls keep zero weights, so nothing flows through them."""
    n = len(faces) - 1
    below, above, both = np.empty((3, WIDTH)), np.empty((3, WIDTH)), np.empty((3, WIDTH))
    piece = 0
    for face in range(1, n):
        x, reach = faces[face], min(REACH, face, n - face)
        if face == breaks[piece + 1]:
            piece += 1
            _fit(faces, face - REACH, face, face, x, below)
            _fit(faces, face, face + REACH, face, x, above)
            for m in range(WIDTH):
                stencils[VALUE, m, face] = (below[1, m] + above[1, m]) / 2
                stencils[SLOPE, m, face] = (below[2, m] + above[2, m]) / 2
            continue
        low, high = breaks[piece], breaks[piece + 1]
        first, stop = max(face - reach, low), min(face + reach, high)
        _fit(faces, first, min(face + reach - 1, high), face, x, below)
        _fit(faces, max(face - reach + 1, low), stop, face, x, above)
        _fit(faces, first, stop, face, x, both)
        for m in range(WIDTH):
            stencils[VALUE, m, face] = (below[1, m] + above[1, m]) / 2
            stencils[DAMPING, m, face] = (below[1, m] - above[1, m]) / 2
            stencils[SLOPE, m, face] = both[2, m]


@kernel
def build_stencils(faces: Floats, breaks: Integers, phi: Floats) -> tuple[Floats, Floats]:
    """The stencils (5, WIDTH, face) and the expectation weights (5, cell) of one axis.

    `breaks` holds the indices of the walls and the kinks among the faces, and `phi` (cell, node)
    is φ at each cell's Gauss nodes. The upwind value is VALUE ± DAMPING. TIMES_X and DERIVATIVE
    integrate x P and ∂P/∂x over a cell.
    """
    n = len(faces) - 1
    stencils, integrals = np.zeros((5, WIDTH, n + 1)), np.zeros((5, n))
    _face_stencils(faces, breaks, stencils)
    fit = np.empty((3, WIDTH))
    for cell in range(n):
        first, stop = _cell_window(breaks, cell)
        half = (faces[cell + 1] - faces[cell]) / 2
        middle, mean_phi = faces[cell] + half, 0.0
        for node in range(len(GAUSS_NODES)):
            mean_phi += _GAUSS_WEIGHTS[node] / 2 * phi[cell, node]
        # The cell's mass carries each function's central value, and quadrature only the rest.
        integrals[ONE, cell] = 1.0
        integrals[X, cell] += middle
        integrals[PHI, cell] += mean_phi
        integrals[X_PHI, cell] += middle * mean_phi
        integrals[X_SQUARED, cell] += middle**2
        stencils[TIMES_X, REACH, cell] = middle
        for node in range(len(GAUSS_NODES)):
            x = middle + half * GAUSS_NODES[node]
            _fit(faces, first, stop, cell, x, fit)
            for other in range(first, stop):
                m = other - cell + REACH
                weight = half * _GAUSS_WEIGHTS[node] * fit[1, m]
                stencils[TIMES_X, m, cell] += weight * (x - middle)
                integrals[X, other] += weight * (x - middle)
                integrals[PHI, other] += weight * (phi[cell, node] - mean_phi)
                integrals[X_PHI, other] += weight * (x * phi[cell, node] - middle * mean_phi)
                integrals[X_SQUARED, other] += weight * (x**2 - middle**2)
        for m in range(WIDTH - 1):
            stencils[DERIVATIVE, m, cell] -= stencils[VALUE, m, cell]
            stencils[DERIVATIVE, m + 1, cell] += stencils[VALUE, m, cell + 1]
    return stencils, integrals


@kernel
def rebin(faces: Floats, breaks: Integers, masses: Floats, edges: Floats) -> Floats:
    """Move masses (outer, cell, inner) to the bins between `edges`, conservatively.

    `faces` and `breaks` are as for `build_stencils`. The first and the last bin take all that lies
    beyond them.
    """
    outer, n, inner = masses.shape
    bins = len(edges) - 1
    out, fit, target = np.zeros((outer, bins, inner)), np.empty((3, WIDTH)), 0
    for cell in range(n):
        while target + 1 < bins and edges[target + 1] <= faces[cell]:
            target += 1
        for o in range(outer):
            for i in range(inner):
                out[o, target, i] += masses[o, cell, i]
        first, stop = _cell_window(breaks, cell)
        while target + 1 < bins and edges[target + 1] < faces[cell + 1]:
            # An edge cuts this cell: hand the part above it to the next bin.
            _fit(faces, first, stop, cell, edges[target + 1], fit)
            for other in range(first, stop):
                weight = (other <= cell) - fit[0, other - cell + REACH]
                for o in range(outer):
                    for i in range(inner):
                        part = weight * masses[o, other, i]
                        out[o, target, i] -= part
                        out[o, target + 1, i] += part
            target += 1
    return out
