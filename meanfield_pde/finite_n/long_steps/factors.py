"""Roots of stacks of small symmetric matrices."""

import math

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel

_ROUNDING = 1e-12


@kernel
def cholesky(M: Floats, scale: float) -> tuple[Floats, Floats]:
    """L with L Lᵀ = M for each semidefinite M, and L⁻¹.

    A pivot that is lost in rounding, against M's diagonal or the `scale`, gives L a column of zeros
    and L⁻¹ a row of them.
    """
    L, inverse = np.zeros(M.shape), np.zeros(M.shape)
    for run in range(len(M)):
        for i in range(M.shape[1]):
            for j in range(i + 1):
                rest = M[run, i, j]
                for m in range(j):
                    rest -= L[run, i, m] * L[run, j, m]
                if j == i and not rest <= _ROUNDING * max(M[run, i, i], scale):
                    inverse[run, i, i] = 1 / math.sqrt(rest)
                L[run, i, j] = rest * inverse[run, j, j]
            for j in range(i):
                for m in range(j, i):
                    inverse[run, i, j] -= inverse[run, i, i] * L[run, i, m] * inverse[run, m, j]
    return L, inverse


def outside_root(Q: Floats) -> tuple[Floats, Floats]:
    """S with S Sᵀ = I − Q Qᵀ, and S⁻¹. The estimates are X = Q U + S Z, with Z orthogonal to U."""
    return cholesky(np.eye(Q.shape[1]) - Q @ Q.mT, 1.0)


def orthogonalizer(gram: Floats, lowdin: bool) -> Floats:
    """M, by which rows W with this Gram matrix become the orthogonal rows M W. NaN if none does."""
    inverse = cholesky(gram, 0.0)[1]
    if not (inverse.diagonal(0, 1, 2) > 0).all():
        inverse[~(inverse.diagonal(0, 1, 2) > 0).all(1)] = np.nan
    elif lowdin:
        variances, directions = np.linalg.eigh(gram)
        return np.asarray(directions / np.sqrt(variances)[:, None] @ directions.mT)
    return inverse
