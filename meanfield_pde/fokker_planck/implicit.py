"""The implicit part of a step: I − s L, approximated by the product of the I − s L_i.

L_i is the flow along axis i alone. It couples only the cells of one grid line, so each factor is
a set of banded systems, which are solved side by side with the lines on the contiguous axis.
"""

import numpy as np

from meanfield_pde._arrays import Floats, Integers
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.fokker_planck.grid import FACE
from meanfield_pde.fokker_planck.stencils import DERIVATIVE, REACH, WIDTH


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
    out: Floats,
) -> None:
    """Write the LU factors of each I − s L_i into out[i], with reciprocals on the diagonal.

    There is no pivoting: diffusion and upwinding keep the matrices close to positive definite.
    """
    for i in range(len(shape)):
        drift = _cross_drift(shape, geometry, A, mean, i)
        lines = len(drift)
        band = out[i].reshape(shape[i], WIDTH, lines)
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
                for step in range(1, REACH + 1):
                    target, multiplier = band[row, m + step], band[row, m]
                    upper = band[pivot, REACH + step]
                    for line in range(lines):
                        target[line] -= multiplier[line] * upper[line]
            for line in range(lines):
                band[row, REACH, line] = 1 / band[row, REACH, line]


@kernel
def substitute(shape: Integers, factors: Floats, values: Floats) -> None:
    """Solve with each axis's factors in turn, in place."""
    for i in range(len(shape)):
        n = shape[i]
        lines = len(values) // n
        band, known = factors[i].reshape(n, WIDTH, lines), values.reshape(n, lines)
        x = np.zeros((n + 2 * REACH, lines))  # with rows of zeros beyond both walls
        for row in range(n):
            for line in range(lines):
                total = known[row, line]
                for m in range(REACH):
                    total -= band[row, m, line] * x[row + m, line]
                x[row + REACH, line] = total
        for row in range(n - 1, -1, -1):
            for line in range(lines):
                total = x[row + REACH, line]
                for m in range(REACH + 1, WIDTH):
                    total -= band[row, m, line] * x[row + m, line]
                x[row + REACH, line] = total * band[row, REACH, line]
        # Transposing brings the next axis to the front, and the last turn restores the order.
        turned = values.reshape(lines, n)
        for line in range(lines):
            for row in range(n):
                turned[line, row] = x[row + REACH, line]
