"""The implicit part of a step: I − s L, approximated by the product of the I − s L_i.

L_i is the flow along axis i alone. It couples only the cells of one grid line, so each factor is a
set of banded systems, which differ by the cross drift on their line. They are eliminated side by
side, a tile of lines at a time. That costs less than fetching stored LU factors from memory would.
There is no pivoting: diffusion and upwinding keep the matrices close to positive definite.
"""

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import spliced
from meanfield_pde._support.tiles import TILE, load, prefetch, read, write, zero
from meanfield_pde._support.vectors import aligned_zeros, store
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.stencils import REACH

_KNOWN = REACH  # in a row of the strip, after the entries to the right of the diagonal


def new_strip(cells: int) -> Floats:
    """Return scratch for `solve_along` on an axis of up to so many cells."""
    return aligned_zeros(cells + REACH, REACH + 1, TILE)


@spliced
def fill_band(axial: Floats, s: float, band: Floats) -> None:
    """Fill `band` with the stencil of −s L_i without the cross drift, from the `axial` flux."""
    for start in range(0, axial.size, TILE):
        write(band, start, s * (read(axial, start - axial.shape[1] + 1) - read(axial, start)))


@spliced
def fill_drift(
    shape: Integers, geometry: Floats, A: Floats, mean: Floats, s: float, i: int, drift: Floats
) -> None:
    """Fill in s times the cross drift of each line along axis i, the others in cyclic order."""
    k = len(shape)
    for line in range(len(drift)):  # past the last line the numbers repeat
        rest, drift[line] = line, 0.0
        for turn in range(k - 1, 0, -1):
            j = (i + turn) % k
            rest, cell = rest // shape[j], rest % shape[j]
            centre = (geometry[j, FACE, cell] + geometry[j, FACE, cell + 1]) / 2
            drift[line] += s * A[i, j] * (centre - mean[j])


@spliced
def solve_along(
    band: Floats, derivative: Floats, drift: Floats, values: Floats, out: Floats, strip: Floats
) -> None:
    """Solve along the first axis of `values`, and put that axis last in `out`.

    So the axes come to the front in turn, and after the last they are in order again.

    Parameters
    ----------
    band, derivative : (WIDTH, cell)
        A line's matrix is I, plus `band`, plus its `drift` times the stencil `derivative`.
    drift : (line,)
        s times the cross drift.
    values, out : (cell · line,)
    strip
        From `new_strip`.
    """
    lines = len(drift)
    n = len(values) // lines
    for line in range(0, lines, TILE):
        speed = read(drift, line)
        for row in range(n):
            # A window on the row, which slides right as each entry left of the diagonal goes.
            a = band[0, row] + derivative[0, row] * speed
            b = band[1, row] + derivative[1, row] * speed
            c = band[2, row] + derivative[2, row] * speed
            d = band[3, row] + derivative[3, row] * speed
            known = read(values, row * lines + line)
            # The rows lie too far apart for the processor to foresee the next tile of lines.
            prefetch(values, row * lines + line + TILE + TILE // 2 - 1)
            prefetch(out, line * n + row * TILE)
            for m in range(REACH):
                e, pivot = band[m + 4, row] + derivative[m + 4, row] * speed, row + m
                known -= a * load(strip, (pivot, _KNOWN))
                a, b, c, d = (
                    b - a * load(strip, (pivot, 0)),
                    c - a * load(strip, (pivot, 1)),
                    d - a * load(strip, (pivot, 2)),
                    e - a * load(strip, (pivot, 3)),
                )
            e = band[8, row] + derivative[8, row] * speed
            scale, place = 1.0 / (1.0 + a), row + REACH
            store(strip, (place, 0), scale * b)
            store(strip, (place, 1), scale * c)
            store(strip, (place, 2), scale * d)
            store(strip, (place, 3), scale * e)
            store(strip, (place, _KNOWN), scale * known)
        a = b = c = d = zero()  # the solution in the four cells above
        for row in range(n - 1, -1, -1):
            place = row + REACH
            x = load(strip, (place, _KNOWN)) - d * load(strip, (place, 3))
            x = x - c * load(strip, (place, 2)) - b * load(strip, (place, 1))
            a, b, c, d = x - a * load(strip, (place, 0)), a, b, c
            store(strip, (place, _KNOWN), a)
        for lane in range(min(TILE, lines - line)):
            turned = out[(line + lane) * n :]
            for row in range(n):
                turned[row] = strip[row + REACH, _KNOWN, lane]
