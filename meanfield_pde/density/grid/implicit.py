"""The implicit part of a step: I − s L, approximated by the product of the I − s L_i.

L_i is the flow along axis i alone. It couples only the cells of one grid line, so each factor is a
set of banded systems, which differ by the cross drift on their line. They are eliminated side by
side, a tile of lines at a time. That costs less than fetching stored LU factors from memory would.
Without any cross drift, as on Gram–Schmidt's first axis, the first tile's factors serve all.
There is no pivoting: diffusion and upwinding keep the matrices close to positive definite.
"""

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import spliced
from meanfield_pde._support.tiles import TILE, load, prefetch, read, write, zero
from meanfield_pde._support.vectors import aligned_zeros, store
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.stencils import REACH

_KNOWN = REACH  # in a row of the strip, after the entries to the right of the diagonal
_SCALE = REACH  # in a row of its second half, after those to the left


def new_strip(cells: int) -> Floats:
    """Return scratch for `solve_along` on an axis of up to so many cells."""
    return aligned_zeros(2 * cells + REACH, REACH + 1, TILE)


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
    n, are_alike = len(values) // lines, True
    for line in range(lines):
        are_alike &= drift[line] == 0
    for line in range(0, lines, TILE):
        speed = read(drift, line)
        for row in range(n):
            place, kept = row + REACH, row + REACH + n
            # The rows lie too far apart for the processor to foresee the next tile of lines.
            prefetch(values, row * lines + line + TILE + TILE // 2 - 1)
            prefetch(out, line * n + row * TILE)
            if are_alike and line:
                a, b = load(strip, (kept, 0)), load(strip, (kept, 1))
                c, d = load(strip, (kept, 2)), load(strip, (kept, 3))
                scale = load(strip, (kept, _SCALE))
            else:  # Crout's order, which keeps the fewest tiles in registers
                a = band[0, row] + derivative[0, row] * speed
                b = band[1, row] + derivative[1, row] * speed - a * load(strip, (row, 0))
                c = band[2, row] + derivative[2, row] * speed - a * load(strip, (row, 1))
                c -= b * load(strip, (row + 1, 0))
                d = band[3, row] + derivative[3, row] * speed - a * load(strip, (row, 2))
                d = d - b * load(strip, (row + 1, 1)) - c * load(strip, (row + 2, 0))
                e = 1.0 + band[4, row] + derivative[4, row] * speed - a * load(strip, (row, 3))
                e = e - b * load(strip, (row + 1, 2)) - c * load(strip, (row + 2, 1))
                scale = 1.0 / (e - d * load(strip, (row + 3, 0)))
                e = band[5, row] + derivative[5, row] * speed - b * load(strip, (row + 1, 3))
                e = e - c * load(strip, (row + 2, 2)) - d * load(strip, (row + 3, 1))
                store(strip, (place, 0), scale * e)
                e = band[6, row] + derivative[6, row] * speed - c * load(strip, (row + 2, 3))
                store(strip, (place, 1), scale * (e - d * load(strip, (row + 3, 2))))
                e = band[7, row] + derivative[7, row] * speed - d * load(strip, (row + 3, 3))
                store(strip, (place, 2), scale * e)
                store(strip, (place, 3), scale * (band[8, row] + derivative[8, row] * speed))
                if are_alike:
                    store(strip, (kept, 0), a)
                    store(strip, (kept, 1), b)
                    store(strip, (kept, 2), c)
                    store(strip, (kept, 3), d)
                    store(strip, (kept, _SCALE), scale)
            x = read(values, row * lines + line) - a * load(strip, (row, _KNOWN))
            x = x - b * load(strip, (row + 1, _KNOWN)) - c * load(strip, (row + 2, _KNOWN))
            store(strip, (place, _KNOWN), scale * (x - d * load(strip, (row + 3, _KNOWN))))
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
