"""Which pairs have a grid, given each atom: those whose bends matter most, for as long as they do.

A pair's cost is by how much its bends move a marginal or R. The cheapest pairs go without a grid,
while their costs add up to less than an allowance for every estimate. If the pairs' joint laws are
wanted, what a copula would miss of each has an allowance too. Two estimates that move as one
have no grid, which could not hold them. They are all but linear in each other, so their bends are
small, and the cruder closure shows what those miss.
"""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats, off_diagonal
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde.algorithms.equation import Coefficients, Equation
from meanfield_pde.density.closure.law import Pair, ReducedLaw, uncertain_share
from meanfield_pde.density.closure.rows import dot
from meanfield_pde.density.grid.mesh import FACE
from meanfield_pde.density.grid.products import l1_norm
from meanfield_pde.density.grid.state import GridState
from meanfield_pde.density.grid.stencils import PHI, X

_JOINT_LAW = 0.02  # the weight of an error in the pair's joint law, which `tol` does not cover
_IN_THE_TAILS = 1.0  # about three times the L1 distance that Edgeworth's series gives
_COPULA = 0.12  # its L1 error, for each unit of correlation and of the root of a kurtosis
_MOST_KURTOSIS = 10.0  # beyond which the tails hold too little mass to add to that
OF_A_PAIR = 6  # the allowance for a copula's error, in units of that for the marginals
_KEPT = 0.2  # of the cost at which a pair gets a grid, below which it loses it again
_LINE = 5e-3  # 1 − |ρ| below which a pair loses its grid. It gets one only from twice as much


@lean_kernel
def _survey(
    geometry: Floats, integrals: Floats, lines: Floats, sizes: Floats, R: Floats, kurtosis: Floats
) -> None:
    """Fill in each line's L1 norm and its part in R, and each coordinate's excess kurtosis.

    The last is rough: a cell's mass lies at its centre.
    """
    for i in range(len(lines)):
        for j in range(len(lines)):
            sizes[i, j], R[j, i] = l1_norm(lines[i, j]), dot(integrals[i, PHI], lines[i, j])
        faces, masses = geometry[i, FACE], lines[i, i]
        mean, second, fourth = dot(integrals[i, X], masses), 0.0, 0.0
        for cell in range(len(faces) - 1):
            gap = (faces[cell] + faces[cell + 1]) / 2 - mean
            weighted = gap * gap * max(masses[cell], 0.0)
            second, fourth = second + weighted, fourth + weighted * gap * gap
        kurtosis[i] = fourth / (second * second) - 3


class Costs:
    """The costs (atom, i, l) of leaving each pair without a grid."""

    def __init__(self, laws: Sequence[ReducedLaw], coefficients: Coefficients) -> None:
        (A, _, D, _), S = coefficients, np.array([law.covariance for law in laws])
        spread, self._others = (
            np.sqrt(S.diagonal(axis1=1, axis2=2))[..., None],
            off_diagonal(len(A)),
        )
        self.correlation = abs(S) / (spread * spread.mT) * self._others
        (sizes, self._R), kurtosis = np.empty((2, *S.shape)), np.empty(S.shape[:2])
        for law, *out in zip(laws, sizes, self._R, kurtosis, strict=True):
            _survey(law.grid.geometry, law.grid.integrals, law.padded_lines, *out)
        self._sizes, self._kurtosis = sizes / spread.mT, abs(kurtosis)[:, None]
        drive = abs(A) * self._others * spread.mT / spread
        forgetting = np.maximum(D.diagonal()[:, None] / spread**2, -A.diagonal()[:, None])
        # By how many standard deviations one of x_l moves x_i, before that forgets.
        self._coupling = drive / (np.maximum(forgetting, drive) + 1e-300)  # τ may be 0

    def _of_tails(self) -> Floats:
        """Return by how much the tails of x_l will move the marginal of x_i, in L1.

        The bends show that only once it has happened, which is late for a grid. The part of x_i
        that x_l drives has its kurtosis, which counts as in Edgeworth's series, until all of that
        part lies in the tails.
        """
        driven = self.correlation * np.minimum(self.correlation, self._coupling)
        return np.asarray(_IN_THE_TAILS * driven * np.minimum(self._kurtosis * driven / 3, 1))

    def of_marginals(self, equation: Equation, state: GridState[ReducedLaw]) -> Floats:
        """Return how far the pair's bends and tails move its two marginals, and R."""
        in_R = abs(equation.observed(state.time, state.moments._replace(R=self._R)).R)
        moved = self._sizes * (self._coupling / 2 + _JOINT_LAW) + in_R
        costs = moved * uncertain_share(self.correlation) + self._of_tails()
        return np.asarray((costs + costs.mT) * self._others)

    def of_copulas(self) -> Floats:
        """Return the L1 error of a copula in place of the pair's joint law."""
        shape = np.sqrt(np.minimum(self._kurtosis, _MOST_KURTOSIS))
        return np.asarray(_COPULA * self.correlation * (shape + shape.mT))


def _least(costs: Floats, allowance: float) -> Floats:
    """Return the least cost along axis 0 that cannot go without a grid; at most `allowance`."""
    ranked = np.sort(costs, axis=0)
    return np.asarray(np.where(ranked.cumsum(axis=0) > allowance, ranked, allowance).min(axis=0))


def pairs_with_grids(
    equation: Equation,
    state: GridState[ReducedLaw],
    coefficients: Coefficients,
    importance: Floats,
    allowance: float,
    *,
    for_their_laws: bool,
) -> Sequence[set[Pair]]:
    """Return for each atom the pairs that should have a grid now."""
    costs, importance = Costs(state.patches, coefficients), importance[:, None, None]
    weighted = importance * costs.of_marginals(equation, state)
    need = weighted / _least(weighted.reshape(-1, weighted.shape[2]), allowance).min()
    if for_their_laws:
        weighted = importance * costs.of_copulas()
        need = np.maximum(need, weighted / _least(weighted, OF_A_PAIR * allowance))
    if equation.is_free:  # only then can two estimates become alike
        widths = 1 - costs.correlation
        need = np.minimum(need, np.where(widths < _LINE, 0, widths / (2 * _LINE)))
    chosen = [
        {pair for pair in law.pairs if of_atom[pair] > _KEPT}
        for law, of_atom in zip(state.patches, need, strict=True)
    ]
    for atom, i, j in np.argwhere(np.triu(need >= 1)).tolist():
        chosen[atom].add((i, j))
    return chosen
