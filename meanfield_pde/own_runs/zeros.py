"""The zeros of a sparse U, which orthogonalizing it may have filled in.

That adds O(1/√n) of the other columns to each. The rows that had a zero then lie exactly on a
plane, which a robust fit finds: least squares with Cauchy weights, of a width that shrinks.
"""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats

_ZERO = 1e-5  # in a column of mean square 1, and above the rounding of single precision
_ROUNDS = 80
_MOST_MIXING = 8.0  # times √n


def with_zeros_restored(U: Floats, sparsity: Floats) -> Floats:
    """U with exact zeros. `sparsity` is the share of each column that should be non-zero."""
    restored = U.copy()
    for j in np.flatnonzero((sparsity < 1 - 1e-9) & (len(sparsity) > 1)):
        restored[:, j] = _unmixed(U[:, j], np.delete(U, j, axis=1))
    return np.where(abs(restored) > _ZERO, restored, 0)


def _unmixed(column: Floats, others: Floats) -> Floats:
    """The column as it is, unless a small share of the others gives it zeros."""
    rest, shares = column, np.zeros(others.shape[1])
    for width in np.geomspace(0.3, _ZERO / 10, _ROUNDS):
        weighted = others.T / (1 + (rest / width) ** 2)
        shares = np.linalg.lstsq(weighted @ others, weighted @ column)[0]
        rest = column - others @ shares
    gained = np.count_nonzero(abs(rest) <= _ZERO) - np.count_nonzero(abs(column) <= _ZERO)
    is_small = abs(shares).max() < _MOST_MIXING / math.sqrt(len(column))
    return rest if is_small and gained > len(shares) else column  # any fit meets so many rows
