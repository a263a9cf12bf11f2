"""Which pairs have a grid, given each atom: those whose bends matter most, for as long as they do.

A pair's cost is by how much its bends move a marginal, R, or its own joint law. The cheapest pairs
go without a grid, as long as their costs add up to less than an allowance for every estimate.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.closure.doubt import doubtful_share
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.grid.state import GridState
from meanfield_pde.density.grid.stencils import PHI
from meanfield_pde.equations.protocol import Coefficients, Equation

_OWN_LAW = 0.02  # the weight of an error in the pair's joint law, which `tol` does not cover
_KEPT = 0.2  # of the cost at which a pair gets a grid, below which it loses it again


def _costs(equation: Equation, state: GridState[ReducedLaw], coefficients: Coefficients) -> Floats:
    """(atom, i, j), symmetric."""
    (A, _, D, _), laws = coefficients, state.patches
    spread = np.sqrt([law.covariance.diagonal() for law in laws])[:, :, None]
    sizes = np.array([abs(law.padded_lines).sum(axis=2) for law in laws])
    # A drift δ moves a marginal by about δ/σ times the time in which that forgets.
    memory = 1 / (D.diagonal()[:, None] / spread**2 + 1 / equation.time_scale)
    R = np.array([np.einsum("ilc,ic->li", x.padded_lines, x.grid.integrals[:, PHI]) for x in laws])
    R = equation.observed(state.time, state.moments._replace(R=R)).R
    costs = abs(A) * sizes * memory / spread + abs(R) + _OWN_LAW * sizes / spread.mT
    costs *= doubtful_share(np.array([law.correlation for law in laws]))
    return np.asarray((costs + costs.mT) * (1 - np.eye(len(A))))


def chosen_pairs(
    equation: Equation,
    state: GridState[ReducedLaw],
    coefficients: Coefficients,
    importance: Floats,
    allowance: float,
) -> Sequence[set[Pair]]:
    """For each atom."""
    costs = _costs(equation, state, coefficients) * importance[:, None, None]
    by_estimate = np.sort(costs.swapaxes(0, 1).reshape(costs.shape[1], -1), axis=1)
    least = by_estimate[np.cumsum(by_estimate, axis=1) > allowance].min(initial=np.inf)
    chosen = [
        {pair for pair in law.pairs if own[pair] > _KEPT * min(least, allowance)}
        for law, own in zip(state.patches, costs, strict=True)
    ]
    for atom, i, j in np.argwhere(np.triu(costs >= least)).tolist():
        chosen[atom].add((i, j))
    return chosen
