"""Marginals on the solver's cells: their masses on other bins, and their distance."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients, PenaltyGradient
from meanfield_pde.density.grid.corrections import remove_undershoot_of_each
from meanfield_pde.density.grid.mesh import phi_beside
from meanfield_pde.density.grid.stencils import rebin
from meanfield_pde.density.method import Marginal
from meanfield_pde.storage.node_laws import NodeMarginals, padded

Marginals = Sequence[Sequence[Marginal]]  # for each axis, enough to cover every atom


def kinks_and_steepness(
    phi: PenaltyGradient | None, coefficients: Coefficients, threshold: float
) -> tuple[Floats, Floats]:
    """Return the kinks of φ, and half the fall (axis, kink) in the slope of log P at each.

    Under a cumulative penalty they are those of z, at its `threshold`.
    """
    if threshold:
        return np.array([-threshold, threshold]), np.zeros((1, 2))
    kinks = np.array(phi.kinks if phi else (), float)
    jumps = np.diff(phi_beside(phi, kinks), axis=0)[0] if phi and len(kinks) else kinks
    return kinks, np.outer(coefficients.stiffness, jumps * (abs(jumps) > 1e-6)) / 2


def node_marginals(
    u: Floats, laws: Sequence[Marginal], kinks: Floats, steepness: Floats
) -> NodeMarginals:
    """Return the marginals along one axis, one for each node `u`, as one table."""
    size = max(len(law.faces) for law in laws)
    faces, masses = [law.faces for law in laws], [law.masses[0] for law in laws]
    return NodeMarginals(u, padded(faces, size), padded(masses, size), kinks, steepness)


def _rebinned(marginal: Marginal, edges: Floats) -> Floats:
    _, faces, breaks, masses = marginal
    if breaks is not None:
        return rebin(faces, breaks, masses.T, edges).T
    below = np.cumsum(np.pad(masses, ((0, 0), (1, 0))), axis=1)
    cuts = np.concatenate([[-np.inf], edges[1:-1], [np.inf]])
    return np.diff([np.interp(cuts, faces, row) for row in below])


def marginals_on_bins(marginals: Marginals, edges: Floats, weights: Floats) -> tuple[Floats, float]:
    """Return the masses (axis, atom, bin), none negative, and an axis's largest negative mass."""
    out = np.empty((len(marginals), len(weights), len(edges) - 1))
    for masses, parts in zip(out, marginals, strict=True):
        for part in parts:
            masses[part.atoms] = _rebinned(part, edges)
    return out, max(float(weights @ remove_undershoot_of_each(masses)) for masses in out)


def weighted_distance(ours: Floats, theirs: Floats, weights: Floats) -> float:
    """Return Σ_a w_a Σ |mass − their mass|, for masses (atom, bin, ...)."""
    return float(weights @ abs(ours - theirs).sum(axis=tuple(range(1, ours.ndim))))


def marginal_distance(ours: Marginals, theirs: Marginals, weights: Floats) -> float:
    """Return the largest `weighted_distance` of any axis, on the cells of `theirs`."""

    def apart(one: Marginal, other: Marginal) -> float:
        if one is other:
            return 0.0
        return float(weights[one.atoms] @ abs(_rebinned(one, other.faces) - other.masses).sum(1))

    return max(sum(map(apart, *pair)) for pair in zip(ours, theirs, strict=True))


def binned_distance(ours: Marginals, theirs: Marginals, weights: Floats, edges: Floats) -> float:
    """Return the largest `weighted_distance` of any axis, on the bins between `edges`."""
    first, second = (marginals_on_bins(each, edges, weights)[0] for each in (ours, theirs))
    return float((abs(first - second).sum(axis=2) @ weights).max())
