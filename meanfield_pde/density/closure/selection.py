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
_IN_THE_TAILS = 1.0  # about three times the L1 distance that Edgeworth's series gives
_KEPT = 0.2  # of the cost at which a pair gets a grid, below which it loses it again


def _couplings(laws: Sequence[ReducedLaw], coefficients: Coefficients) -> Floats:
    """(atom, i, l): by how many standard deviations one of x_l moves x_i, before that forgets."""
    A, _, D, _ = coefficients
    spread = np.sqrt([law.covariance.diagonal() for law in laws])[:, :, None]
    drive = abs(A - np.diag(A.diagonal())) * spread.mT / spread
    forgetting = np.maximum(D.diagonal()[:, None] / spread**2, -A.diagonal()[:, None])
    return np.asarray(drive / np.maximum(forgetting, drive))


def tail_errors(laws: Sequence[ReducedLaw], coefficients: Coefficients) -> Floats:
    """(atom, i, l): an L1 error of the marginal of x_i that bends do not show, without a grid.

    Their equation takes the part of x_i that x_l drives to be normal. It has the kurtosis of x_l,
    which counts as in Edgeworth's series, until all of that part lies in the tails.
    """
    correlation = abs(np.array([law.correlation for law in laws]))
    driven = correlation * np.minimum(correlation, _couplings(laws, coefficients))
    kurtosis = np.array([law.excess_kurtosis() for law in laws])[:, None]
    return np.asarray(_IN_THE_TAILS * driven * np.minimum(abs(kurtosis) * driven / 3, 1))


def _costs(equation: Equation, state: GridState[ReducedLaw], coefficients: Coefficients) -> Floats:
    """(atom, i, j), symmetric."""
    laws = state.patches
    sizes = np.array(
        [abs(law.padded_lines).sum(axis=2) / law.covariance.diagonal() ** 0.5 for law in laws]
    )
    R = np.array([np.einsum("ilc,ic->li", x.padded_lines, x.grid.integrals[:, PHI]) for x in laws])
    R = equation.observed(state.time, state.moments._replace(R=R)).R
    costs = sizes * (_couplings(laws, coefficients) / 2 + _OWN_LAW) + abs(R)
    costs *= doubtful_share(np.array([law.correlation for law in laws]))
    costs += tail_errors(laws, coefficients)
    return np.asarray((costs + costs.mT) * (1 - np.eye(costs.shape[1])))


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
