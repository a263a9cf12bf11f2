"""The curve on which all overlaps but one source's are at rest, and the fixed points on it."""

from contextlib import suppress

import numpy as np
from scipy.optimize import root

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.roots import refined, roots
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.lone_source import SIZES
from meanfield_pde.equilibrium.newton import RESIDUAL

_ROUNDS = 30


class Branch:
    """The overlaps whose entry for the source with index `source` is `side` times a size.

    The other entries are not 0 if the prior ties them to this one, or if φ pushes them.
    """

    def __init__(self, family: GibbsFamily, source: int, side: int) -> None:
        self.source, self.side, self._family = source, side, family
        self._others = np.arange(family.problem.p) != source
        self.sizes = np.append(RESIDUAL, SIZES) if family.push.any() else SIZES

    def excess(self, size: float) -> float:
        """Positive where the density has more overlap with the source than `size`."""
        return float(self.side * self.point(size)[1][self.source] / size - 1)

    def crossings(self) -> list[Floats]:
        """Where the excess changes sign, by increasing size: fixed points, unless others move."""
        sizes = roots(self.excess, *refined(self.excess, self.sizes))
        return [self.point(size)[0] for size in sizes]

    def point(self, size: float) -> tuple[Floats, Floats]:
        """Q, and its density's overlap. The other entries grow from 0 to rest, if they can."""
        Q, last = np.zeros(len(self._others)), np.inf
        Q[self.source] = self.side * size
        for _ in range(_ROUNDS):
            G = self._family(Q).overlap
            step = abs(G - Q)[self._others].max(initial=0)
            # Far from a fixed point, little more than the sign of the excess matters.
            if step < 1e-12 + 1e-3 * abs(G - Q)[self.source]:
                return Q, G
            if step > last / 3:
                break
            Q, last = np.where(self._others, G, Q), step
        return self._solved(Q)

    def _solved(self, start: Floats) -> tuple[Floats, Floats]:
        """`point`, where plain iteration is slow or overshoots."""
        Q = start.copy()

        def residual(others: Floats) -> Floats:
            if not np.isfinite(others).all():
                raise FloatingPointError
            Q[self._others] = others
            return np.asarray(self._family(Q).overlap[self._others] - others)

        with suppress(FloatingPointError):
            Q[self._others] = root(residual, start[self._others], tol=1e-10).x
        return Q, self._family(Q).overlap
