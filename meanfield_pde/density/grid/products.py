"""A product of matrices. BLAS would round by its number of threads."""

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import lean_kernel

_ROWS_IN_CACHE = 16


@lean_kernel
def add_products(left: Floats, right: Floats, out: Floats) -> None:
    """out (row, column) += leftᵀ right, for left (mode, row) and right (mode, column)."""
    for first in range(0, len(out), _ROWS_IN_CACHE):
        for mode in range(len(left)):
            for row in range(first, min(first + _ROWS_IN_CACHE, len(out))):
                factor = left[mode, row]
                for column in range(out.shape[1]):
                    out[row, column] += factor * right[mode, column]
