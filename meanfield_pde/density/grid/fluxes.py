"""The right-hand side: the net flow into each cell of one atom's grid.

The drift is linear plus separable, so each term is a product of one-axis stencils. With m the
atom's mean and b = B u, the flux along axis i is split into

    its own part       (A_ii x_i + Σ_j≠i A_ij m_j + b_i − c_i φ(x_i)) P − D_ii ∂_i P
    the cross parts    A_ij (x_j − m_j) P − D_ij ∂_j P,   for each j ≠ i

Masses are flat, in C order. `shape`, `geometry` and `stencils` are those of the atom's `Grid`.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.mesh import FACE, IS_KINK, PHI_ABOVE, PHI_BELOW
from meanfield_pde.density.grid.stencils import (
    DAMPING,
    DERIVATIVE,
    REACH,
    SLOPE,
    TIMES_X,
    VALUE,
    WIDTH,
)


@kernel
def _join_at_kink(
    faces: Floats, stencils: Floats, face: int, below: float, above: float, D: float, out: Floats
) -> None:
    """The flux through a kink, where the drift jumps from `below` to `above`.

    Each side's fit is bent to pass through an unknown face value, which makes that side's flux
    affine in it. The density and the flux are both continuous, and that fixes the value.

    `faces` and `stencils` are one axis's, and D its diffusion. The flux's weights go into
    `out[:, face]`.
    """
    bend_below = bend_above = 0.0  # the change in a fit's slope for a unit change in its value
    for step in range(1, REACH + 1):
        bend_below += 2 / (faces[face] - faces[face - step])
        bend_above += 2 / (faces[face] - faces[face + step])
    gain_below, gain_above = below - D * bend_below, above - D * bend_above
    for m in range(WIDTH):
        bend, gain = (bend_below, -gain_above) if m < REACH else (bend_above, gain_below)
        rest = -2 * D * (stencils[SLOPE, m, face] - bend * stencils[VALUE, m, face])
        out[m, face] = gain * rest / (gain_below - gain_above)


@kernel
def own_fluxes(
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    mean: Floats,
    spread: Floats,
) -> Floats:
    """Stencils (axis, WIDTH, face) for the flux of each axis's own drift and diffusion.

    Parameters
    ----------
    A, D : (k, k)
    b, c : (k,)
        The constant drift, and the weights of φ.
    mean, spread : (k,)
        The atom's mean and standard deviation. The latter gives the cross drift's typical speed,
        for which the own flux carries the upwind damping too.
    """
    out = np.zeros((len(shape), WIDTH, geometry.shape[2]))
    for i in range(len(shape)):
        offset, cross_speed = b[i], 0.0
        for j in range(len(shape)):
            if j != i:
                offset += A[i, j] * mean[j]
                cross_speed += abs(A[i, j]) * spread[j]
        for face in range(1, shape[i]):
            linear = A[i, i] * geometry[i, FACE, face] + offset
            below = linear - c[i] * geometry[i, PHI_BELOW, face]
            if geometry[i, IS_KINK, face]:
                above = linear - c[i] * geometry[i, PHI_ABOVE, face]
                _join_at_kink(geometry[i, FACE], stencils[i], face, below, above, D[i, i], out[i])
                continue
            speed = abs(below) + cross_speed
            for m in range(WIDTH):
                out[i, m, face] = (
                    below * stencils[i, VALUE, m, face]
                    + speed * stencils[i, DAMPING, m, face]
                    - D[i, i] * stencils[i, SLOPE, m, face]
                )
    return out


@kernel
def add_stencil(stencil: Floats, source: Floats, out: Floats) -> None:
    """Add the stencil, applied along the middle axis of `source`, to `out`.

    `stencil` is (WIDTH, row), `source` (outer, cell, inner) and `out` (outer, row, inner), where a
    row is a face or a cell.
    """
    outer, n, inner = source.shape
    if inner == 1:  # the stencil's axis is the contiguous one, so vectorize along it
        line = np.zeros(n + WIDTH)
        cells, targets = source.reshape(outer, n), out.reshape(outer, out.shape[1])
        for o in range(outer):
            for j in range(n):
                line[j + REACH] = cells[o, j]
            for j in range(out.shape[1]):
                total = targets[o, j]
                for m in range(WIDTH):
                    total += stencil[m, j] * line[j + m]
                targets[o, j] = total
        return
    for o in range(outer):
        for j in range(out.shape[1]):
            # Three rows at a time: few enough for the compiler's aliasing checks to stay cheap.
            for m in range(0, WIDTH, 3):
                w0, w1, w2 = stencil[m, j], stencil[m + 1, j], stencil[m + 2, j]
                r0 = min(max(j - REACH + m, 0), n - 1)
                r1 = min(max(j - REACH + m + 1, 0), n - 1)
                r2 = min(max(j - REACH + m + 2, 0), n - 1)
                for i in range(inner):
                    out[o, j, i] += (
                        w0 * source[o, r0, i] + w1 * source[o, r1, i] + w2 * source[o, r2, i]
                    )


@kernel
def _around(flat: Floats, shape: Integers, axis: int) -> Floats:
    outer = 1
    for before in range(axis):
        outer *= shape[before]
    return flat.reshape(outer, shape[axis], len(flat) // (outer * shape[axis]))


@kernel
def add_rate(
    shape: Integers,
    stencils: Floats,
    own: Floats,
    A: Floats,
    D: Floats,
    mean: Floats,
    masses: Floats,
    factor: float,
    out: Floats,
    scratch: Floats,
) -> None:
    """Add `factor` times ∂(masses)/∂t to `out`, as differences of fluxes so that mass is kept.

    Parameters
    ----------
    own : (axis, WIDTH, face)
        From `own_fluxes`.
    A, D, mean : (k, k), (k, k), (k,)
        For the cross parts.
    masses, out : (cell,)
    scratch : (3 · cell,)
        Overwritten.
    """
    k = len(shape)
    cross = np.empty((WIDTH, stencils.shape[3]))
    for i in range(k):
        cells = _around(masses, shape, i)
        outer, n, inner = cells.shape
        size = len(masses) + outer * inner
        for entry in range(size + len(masses)):
            scratch[entry] = 0.0
        flux, carried = (
            scratch[:size].reshape(outer, n + 1, inner),
            scratch[size : size + len(masses)],
        )
        add_stencil(own[i], cells, flux)
        if k > 1:
            for j in range(k):
                if j == i:
                    continue
                for m in range(WIDTH):
                    shift = mean[j] if m == REACH else 0.0
                    for cell in range(shape[j]):
                        cross[m, cell] = (
                            A[i, j] * (stencils[j, TIMES_X, m, cell] - shift)
                            - D[i, j] * stencils[j, DERIVATIVE, m, cell]
                        )
                add_stencil(cross, _around(masses, shape, j), _around(carried, shape, j))
            add_stencil(stencils[i, VALUE], _around(carried, shape, i), flux)
        faces, rates = flux.reshape(outer, (n + 1) * inner), out.reshape(outer, n * inner)
        following = scratch[inner : inner + size].reshape(faces.shape)
        for o in range(outer):
            for cell in range(n * inner):
                rates[o, cell] += factor * (faces[o, cell] - following[o, cell])
