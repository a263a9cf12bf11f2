"""Roots of stacks of small symmetric matrices."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.kernels.matrices import cholesky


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
