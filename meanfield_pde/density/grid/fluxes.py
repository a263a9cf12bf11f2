"""The right-hand side: the net flow into each cell of one atom's grid.

The drift is linear plus separable, so each term is a product of one-axis stencils. With m the
atom's mean and b = B u, the flux along axis i is split into

    the axial part     (A_ii x_i + Σ_j≠i A_ij m_j + b_i − c_i φ(x_i)) P − D_ii ∂_i P
    the cross parts    A_ij (x_j − m_j) P − D_ij ∂_j P,   for each j ≠ i

The two cross diffusions of i and j add up to 2 D_ij ∂_i ∂_j P, which the later axis carries alone.
So under Gram–Schmidt, where A is lower triangular, half of the cross parts vanish.

Masses are flat, in C order. `shape`, `geometry` and `stencils` are those of the atom's `Grid`.
"""

from typing import cast

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import inlined, lean_kernel, spliced
from meanfield_pde._support.tiles import (
    TERMS,
    TILE,
    first,
    numbers_at,
    read,
    read_inside,
    tiles_at,
    weighted_sum,
    write,
    zero,
)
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

assert TERMS == WIDTH  # so that `weighted_sum` applies a whole stencil

_CELLS_IN_CACHE = 12_000
_MOST_PECLET = 0.8  # at a kink, over the cell Péclet number at which its flux is singular
_KINK_DAMPING = 2  # times the cross drift's speed, or the one-sided stencils there let it grow
_LEAST_DIFFUSION = 1e-100  # keeps 0/0 out of that flux where nothing moves
# As NumPy's scalars, since numba would compile `sweep` again for each of Python's constants.
_TOP, _REPLACES, _ADDS = cast(tuple[int, bool, bool], (np.int64(0), np.False_, np.True_))


@spliced
def join_at_kink(
    faces: Floats,
    stencils: Floats,
    face: int,
    below: float,
    above: float,
    D: float,
    out: Floats,
    cross_speed: float = 0.0,
) -> None:
    """Fill in the flux through a kink, where the drift jumps from `below` to `above`.

    Each side's fit is bent to pass through an unknown face value, which makes that side's flux
    affine in it. The density and the flux are both continuous, and that fixes the value.

    As D nears 0 the layer at a kink grows thinner than the cells, and that join turns singular. It
    then gives way to the flux without diffusion, in which each side sends what drifts to the kink.

    `faces` and `stencils` are one axis's, D its diffusion, and `cross_speed` is that of the drift
    by the other axes. The flux's weights go into `out[:, face]`.
    """
    bend_below = bend_above = 0.0  # the change in a fit's slope for a unit change in its value
    for step in range(1, REACH + 1):
        bend_below += 2 / (faces[face] - faces[face - step])
        bend_above += 2 / (faces[face] - faces[face + step])
    damping = _KINK_DAMPING * cross_speed
    speed = max(abs(below), abs(above)) + damping
    wider = max(D, 2 * speed / (_MOST_PECLET * (bend_below - bend_above)), _LEAST_DIFFUSION)
    share = D / wider  # of the join with that diffusion, so that D itself is kept
    gain_below, gain_above = below - wider * bend_below, above - wider * bend_above
    for m in range(WIDTH):
        bend, gain = (bend_below, -gain_above) if m < REACH else (bend_above, gain_below)
        rest = -2 * wider * (stencils[SLOPE, m, face] - bend * stencils[VALUE, m, face])
        sent = 2 * max(below, 0.0) + damping if m < REACH else 2 * min(above, 0.0) - damping
        out[m, face] = share * gain * rest / (gain_below - gain_above)
        out[m, face] += (1 - share) * sent * stencils[VALUE, m, face]


@spliced
def fill_axial(
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    mean: Floats,
    spread: Floats,
    out: Floats,
) -> None:
    """Fill `out` with the stencils of the axial part of each axis's flux.

    Parameters
    ----------
    A, D : (k, k)
    b, c : (k,)
        The constant drift, and the weights of φ.
    mean, spread : (k,)
        The atom's mean and standard deviation. The latter gives the cross drift's typical speed,
        for which the axial flux carries the upwind damping too.
    out : (axis, WIDTH, face)
    """
    for i in range(len(shape)):
        offset, cross_speed = b[i], 0.0
        for j in range(len(shape)):
            if j != i:
                offset += A[i, j] * mean[j]
                cross_speed += abs(A[i, j]) * spread[j]
        at_faces, of_axis, flux, size = geometry[i], stencils[i], out[i], out.shape[2]
        for face in range(0, size, TILE):
            drift = A[i, i] * read_inside(at_faces, FACE * size + face) + offset
            drift -= c[i] * read_inside(at_faces, PHI_BELOW * size + face)
            speed = abs(drift) + cross_speed
            for start in range(face, WIDTH * size, size):
                weights = drift * read_inside(of_axis, VALUE * flux.size + start)
                weights += speed * read_inside(of_axis, DAMPING * flux.size + start)
                weights -= D[i, i] * read_inside(of_axis, SLOPE * flux.size + start)
                write(flux, start, weights)
        for face in range(1, shape[i]):
            if at_faces[IS_KINK, face]:
                linear = A[i, i] * at_faces[FACE, face] + offset
                below = linear - c[i] * at_faces[PHI_BELOW, face]
                above = linear - c[i] * at_faces[PHI_ABOVE, face]
                faces = at_faces[FACE]
                join_at_kink(faces, of_axis, face, below, above, D[i, i], flux, cross_speed)


axial_fluxes = lean_kernel(fill_axial)  # for callers in Python


@inlined
def _stride(shape: Integers, axis: int) -> int:
    stride = 1
    for later in range(axis + 1, len(shape)):
        stride *= shape[later]
    return stride


@lean_kernel
def sweep(
    stencil: Floats, source: Floats, n: int, inner: int, row_0: int, adds: bool, out: Floats
) -> None:
    """Apply a stencil (WIDTH, row) along the middle axis of `source` (outer, n, inner).

    This is the solver's innermost loop. The result (outer, row, inner) is added to `out`, or else
    replaces it. Its rows are cells or faces, from `row_0` on. Past a wall the weights are zero,
    whatever they meet there.
    """
    outer, size = len(source) // (n * inner), stencil.shape[1]
    rows = len(out) // (outer * inner)
    # The weights stay in registers for a run of tiles, which lie across the stencil's rows.
    for o in range(outer if inner > 1 else 0):
        for row in range(rows):
            weights, place = numbers_at(stencil, row_0 + row, size), (o * rows + row) * inner
            shift, end = (o * n + row_0 + row - REACH) * inner - place, place + inner
            for at in range(place, end, TILE):
                sums = weighted_sum(weights, source, (at + shift, inner))
                write(out, at, read(out, at) + first(end - at, sums, zero()) if adds else sums)
    # On the contiguous axis they lie along the rows. The last spills over, so it goes first.
    for row in range((rows - 1) // TILE * TILE if inner == 1 else -1, -1, -TILE):
        weights = tiles_at(stencil, row_0 + row, size)
        for o in range(outer):
            sums, at = (
                weighted_sum(weights, source, (o * n + row_0 + row - REACH, 1)),
                o * rows + row,
            )
            write(out, at, read(out, at) + first(rows - row, sums, zero()) if adds else sums)


@spliced
def add_rate(
    shape: Integers,
    stencils: Floats,
    axial: Floats,
    A: Floats,
    D: Floats,
    mean: Floats,
    masses: Floats,
    factor: float,
    out: Floats,
    cross: Floats,
    scratch: Floats,
) -> None:
    """Add `factor` times ∂(masses)/∂t to `out`. Every term is a difference, so mass is kept.

    Parameters
    ----------
    axial : (axis, WIDTH, face)
        From `fill_axial`.
    A, D, mean : (k, k), (k, k), (k,)
        For the cross parts.
    masses, out : (cell,)
    cross, scratch : (WIDTH, face), (2 · cell,)
        Overwritten.
    """
    k, slab = len(shape), len(masses) // shape[0]
    slabs = _CELLS_IN_CACHE // slab + 1
    for top in range(0, shape[0], slabs):  # a block of the first axis at a time
        block = masses[top * slab : (top + slabs) * slab]
        rates, middle = out[top * slab : (top + slabs) * slab], scratch[: len(block)]
        for i in range(k):
            # Only along the first axis does a stencil reach out of the block.
            source, row_0 = (block, _TOP) if i else (masses, top)
            n, inner = shape[i], _stride(shape, i)
            # Nothing flows through a wall, so a line's last face can be the next one's first.
            flux = scratch[: len(block) + (0 if i else slab)]
            sweep(axial[i], source, n, inner, row_0, _REPLACES, flux)
            for cell in range(0, len(block), TILE):
                net = read(flux, cell) - read(flux, cell + inner)
                write(rates, cell, read(rates, cell) + factor * net)
            # First the cross parts along axis i, which share their derivative, and then those
            # along each earlier axis j. The earlier axis is always swept first.
            for turn in range(2 * i):
                j, is_along_j = turn % i, turn >= i
                along, by = (j, i) if is_along_j else (i, j)
                if is_along_j and A[j, i] == 0:
                    continue
                diffusion = 0.0 if is_along_j else 2 * D[j, i]
                _cross_stencil(stencils[by], A[along, by], diffusion, mean[by], factor, cross)
                slope = stencils[along, DERIVATIVE]
                on_j, on_i = (slope, cross) if is_along_j else (cross, slope)
                source, row_0 = (block, _TOP) if j else (masses, top)
                sweep(on_j, source, shape[j], _stride(shape, j), row_0, 0 < turn < i, middle)
                if turn >= i - 1:
                    sweep(on_i, middle, n, inner, _TOP, _ADDS, rates)


@spliced
def _cross_stencil(
    stencils: Floats, drift: float, diffusion: float, mean: float, factor: float, out: Floats
) -> None:
    """Fill in −`factor` times a cell's integral of drift (x − mean) P − diffusion ∂P/∂x."""
    times_x, slope = stencils[TIMES_X], stencils[DERIVATIVE]
    for start in range(0, out.size, TILE):
        weights = diffusion * read_inside(slope, start) - drift * read_inside(times_x, start)
        write(out, start, factor * weights)
    for cell in range(out.shape[1]):
        out[REACH, cell] += factor * drift * mean
