"""A stencil applied along one axis of a flat array: the solver's innermost loop."""

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import TILE, add, read, read_inside, write, zero
from meanfield_pde.density.grid.stencils import REACH, WIDTH


@lean_kernel
def sweep(
    stencil: Floats, source: Floats, n: int, inner: int, row_0: int, adds: bool, out: Floats
) -> None:
    """Apply a stencil (WIDTH, row) along the middle axis of `source` (outer, n, inner).

    The result (outer, row, inner) is added to `out`, or else replaces it. Its rows are cells or
    faces, from `row_0` on. Past a wall the weights are zero, whatever they meet there.
    """
    outer, size = len(source) // (n * inner), stencil.shape[1]
    rows, last = len(out) // (outer * inner), len(source) - TILE
    # On the contiguous axis a tile lies along the stencil's rows, and otherwise across them.
    across, length = (1, rows) if inner == 1 else (rows, inner)
    for o in range(outer):
        for row in range(row_0, row_0 + across):
            for i in range(0, length, TILE):
                sums, start = zero(), (o * n + row - REACH) * inner + i
                if inner > 1 and (o * n + min(row + REACH, n - 1)) * inner + i <= last:
                    for m in range(WIDTH):
                        cell = min(max(row - REACH + m, 0), n - 1)
                        sums += stencil[m, row] * read_inside(source, (o * n + cell) * inner + i)
                elif inner == 1 and size >= TILE and 0 <= start <= last - 2 * REACH:
                    sums = read(stencil, 2 * REACH * size + row + i)
                    sums = sums * read_inside(source, start + 2 * REACH)
                    for m in range(WIDTH - 1):
                        weights = read_inside(stencil, m * size + row + i)
                        sums += weights * read_inside(source, start + m)
                else:  # the same, at an end of the array
                    for m in range(len(stencil)):
                        if inner == 1:
                            sums += read(stencil, m * size + row + i) * read(source, start + m)
                        elif 0 <= row - REACH + m < n:
                            sums += stencil[m, row] * read(source, start + m * inner)
                place = (o * across + row - row_0) * length + i
                if adds:
                    add(out, place, length - i, sums)
                else:
                    write(out, place, sums)
