"""The curve on which all overlaps but one source's are steady, and the fixed points on it.

With q = Q_s for the source s, it solves G_l(Q) = Q_l for all l ≠ s. The fixed points are then the
roots of the excess G_s(Q)/q − 1.
"""

from contextlib import suppress

import numpy as np
from scipy.optimize import root

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.roots import refined, roots
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.iteration import RESIDUAL
from meanfield_pde.equilibrium.lone_source import SIZES

_ROUNDS = 40
_LONGEST_STEP = 0.1  # beyond that of plain iteration, so as not to leap over a fixed point


class Branch:
    """The overlaps whose entry for the source with index `source` is `side` times a size.

    The other entries are not 0 if the prior ties them to this one, or if φ pushes them.
    """

    def __init__(self, family: GibbsFamily, source: int, side: int) -> None:
        self.source, self.side, self._family = source, side, family
        self._others = np.arange(family.problem.p) != source
        self.sizes = np.append(RESIDUAL, SIZES) if family.push.any() else SIZES

    def excess(self, size: float) -> float:
        """Return the excess, which is positive where G has more overlap than `size`."""
        return float(self.side * self.point(size)[1].item(self.source) / size - 1)

    def crossings(self) -> list[Floats]:
        """Return each Q where the excess changes sign, by size: a fixed point, or else a jump."""
        sizes = roots(self.excess, *refined(self.excess, self.sizes))
        return [self.point(size)[0] for size in sizes]

    def point(self, size: float) -> tuple[Floats, Floats]:
        """Return Q and G(Q). The other entries follow G − Q from 0 until they are steady.

        Each step is stretched by the secant rule of Barzilai and Borwein. Where that steady state
        vanishes another source takes over, and the branch jumps.
        """
        Q = np.zeros(len(self._others))
        Q[self.source], last, stretch = self.side * size, None, 1.0
        for _ in range(_ROUNDS):
            G = self._family(Q).overlap
            gaps = abs(drift := G - Q).tolist()
            excess, gap = gaps.pop(self.source), max(gaps, default=0)
            # Far from a fixed point, little more than the sign of the excess matters.
            if gap < 1e-12 + 1e-3 * excess:
                return Q, G
            drift[self.source] = 0
            if last is not None:
                fall = 1 - float(drift @ last / (last @ last))
                stretch = stretch / fall if fall > 0 else 2 * stretch
                stretch = min(stretch, max(1.0, _LONGEST_STEP / gap))
            Q, last = Q + stretch * drift, drift
        return self._solved(Q)

    def _solved(self, start: Floats) -> tuple[Floats, Floats]:
        """Return the `point` by a root finder, where the steps are slow to end."""
        Q = start.copy()

        def residual(others: Floats) -> Floats:
            if not np.isfinite(others).all():
                raise FloatingPointError
            Q[self._others] = others
            return np.asarray(self._family(Q).overlap[self._others] - others)

        with suppress(FloatingPointError):
            Q[self._others] = root(residual, start[self._others], tol=1e-10).x
        return Q, self._family(Q).overlap
