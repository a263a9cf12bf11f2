"""Arithmetic on tiles for rows: a number for each cell or face of one axis, padded with zeros.

As in a `Grid`, a row is a whole number of tiles.
"""

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import (
    TILE,
    read_inside,
    tiles_at,
    total,
    weighted_sum,
    write,
    zero,
)
from meanfield_pde.density.grid.stencils import REACH


@lean_kernel
def dot(weights: Floats, row: Floats) -> float:
    sums = zero()
    for cell in range(0, len(row), TILE):
        sums += read_inside(weights, cell) * read_inside(row, cell)
    return total(sums)


@lean_kernel
def add_scaled(a: float, x: Floats, b: float, y: Floats, out: Floats) -> None:
    """Set out = a x + b y."""
    for cell in range(0, len(out), TILE):
        write(out, cell, a * read_inside(x, cell) + b * read_inside(y, cell))


@lean_kernel
def apply_stencil(stencil: Floats, rows: Floats, out: Floats) -> None:
    """Fill `out` with a stencil (WIDTH, cell or face) applied to one row, or to each of several.

    Past a wall the weights are zero, whatever they meet in the neighbouring row.
    """
    size = stencil.shape[1]
    for cell in range(0, size, TILE):
        weights = tiles_at(stencil, cell, size)
        for at in range(cell, rows.size, size):
            write(out, at, weighted_sum(weights, rows, (at - REACH, 1)))


@lean_kernel
def multiply(matrix: Floats, rows: Floats, out: Floats) -> None:
    """Set `out` = `matrix` @ `rows`."""
    size = rows.shape[1]
    for j in range(len(matrix)):
        for cell in range(0, size, TILE):
            sums = zero()
            for m in range(len(rows)):
                sums += matrix[j, m] * read_inside(rows, m * size + cell)
            write(out, j * size + cell, sums)
