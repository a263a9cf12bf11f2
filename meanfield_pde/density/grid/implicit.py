"""The implicit part of a step: I − s L, approximated by the product of the I − s L_i.

L_i is the flow along axis i alone. It couples only the cells of one grid line, so each factor is
a set of banded systems, which are solved side by side with the lines on the contiguous axis.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.stencils import DERIVATIVE, REACH, WIDTH

_SLOW = 0.1  # a cross drift that moves less than this share of a cell can stay explicit


@kernel
def _cross_drift(shape: Integers, geometry: Floats, A: Floats, mean: Floats, i: int) -> Floats:
    """The cross drift on each line along axis i, the other axes taken in cyclic order."""
    drift = np.zeros(1)
    for turn in range(1, len(shape)):
        j = (i + turn) % len(shape)
        wider = np.empty(len(drift) * shape[j])
        for line in range(len(drift)):
            for cell in range(shape[j]):
                centre = (geometry[j, FACE, cell] + geometry[j, FACE, cell + 1]) / 2
                wider[line * shape[j] + cell] = drift[line] + A[i, j] * (centre - mean[j])
        drift = wider
    return drift


@kernel
def factorize(
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    own: Floats,
    A: Floats,
    mean: Floats,
    s: float,
    i: int,
    space: Floats,
) -> int:
    """Write the LU factors (cell, WIDTH, line) of I − s L_i into `space`, and count the lines.

    Where the cross drift is slow, one line stands for all. The diagonal holds reciprocals. There is
    no pivoting: diffusion and upwinding keep the matrices close to positive definite.

    Parameters
    ----------
    shape, geometry, stencils
        Those of the atom's `Grid`.
    own : (axis, WIDTH, face)
        From `own_fluxes`.
    A, mean : (k, k), (k,)
        They give each line's cross drift.
    s, i
        The step's length times the method's γ, and the axis.
    space : (WIDTH · cell,)
    """
    drift, fastest, narrowest = _cross_drift(shape, geometry, A, mean, i), 0.0, np.inf
    for line in range(len(drift)):
        fastest = max(fastest, abs(drift[line]))
    for cell in range(shape[i]):
        narrowest = min(narrowest, geometry[i, FACE, cell + 1] - geometry[i, FACE, cell])
    if s * fastest < _SLOW * narrowest:
        drift = np.zeros(1)
    lines = len(drift)
    band = space[: shape[i] * WIDTH * lines].reshape(shape[i], WIDTH, lines)
    for row in range(shape[i]):
        for m in range(WIDTH):
            outflow = (own[i, m - 1, row + 1] if m else 0.0) - own[i, m, row]
            shared, by_line = (m == REACH) + s * outflow, s * stencils[i, DERIVATIVE, m, row]
            for line in range(lines):
                band[row, m, line] = shared + by_line * drift[line]
        for m in range(max(REACH - row, 0), REACH):
            pivot = row - REACH + m
            for line in range(lines):
                band[row, m, line] *= band[pivot, REACH, line]
            for step in range(1, REACH + 1, 2):
                for line in range(lines):
                    multiplier = band[row, m, line]
                    near, far = band[pivot, REACH + step, line], band[pivot, REACH + step + 1, line]
                    band[row, m + step, line] -= multiplier * near
                    band[row, m + step + 1, line] -= multiplier * far
        for line in range(lines):
            band[row, REACH, line] = 1 / band[row, REACH, line]
    return lines


@kernel
def substitute(band: Floats, values: Floats, scratch: Floats) -> None:
    """Solve along the first axis of `values`, in place, and move that axis to the end.

    So the axes come to the front in turn, and after the last they are in order again.
    `band` holds the factors from `factorize`, `values` is flat, and `scratch` is thrice as long.
    """
    n = len(band)
    lines = len(values) // n
    known = values.reshape(n, lines)
    x = scratch[: (n + 2 * REACH) * lines].reshape(n + 2 * REACH, lines)
    for row in range(REACH):  # rows of zeros beyond both walls
        for j in range(lines):
            x[row, j] = x[n + REACH + row, j] = 0.0
    if band.shape[2] == 1:
        for row in range(n):
            a, b, c, d = band[row, 0, 0], band[row, 1, 0], band[row, 2, 0], band[row, 3, 0]
            for j in range(lines):
                rest = a * x[row, j] + b * x[row + 1, j] + c * x[row + 2, j] + d * x[row + 3, j]
                x[row + 4, j] = known[row, j] - rest
        for row in range(n - 1, -1, -1):
            a, b, c, d = band[row, 5, 0], band[row, 6, 0], band[row, 7, 0], band[row, 8, 0]
            scale = band[row, 4, 0]
            for j in range(lines):
                rest = a * x[row + 5, j] + b * x[row + 6, j] + c * x[row + 7, j] + d * x[row + 8, j]
                x[row + 4, j] = scale * (x[row + 4, j] - rest)
    else:
        for row in range(n):
            for j in range(lines):
                total = known[row, j]
                for m in range(REACH):
                    total -= band[row, m, j] * x[row + m, j]
                x[row + REACH, j] = total
        for row in range(n - 1, -1, -1):
            for j in range(lines):
                total = x[row + REACH, j]
                for m in range(REACH + 1, WIDTH):
                    total -= band[row, m, j] * x[row + m, j]
                x[row + REACH, j] = total * band[row, REACH, j]
    turned = values.reshape(lines, n)
    for line in range(lines):
        for row in range(n):
            turned[line, row] = x[row + REACH, line]
