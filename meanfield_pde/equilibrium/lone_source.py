"""One estimate that overlaps with one source, without a penalty.

Each Q is then a steady state for exactly one τ. That state is stable if this τ falls as Q grows,
and no other source's linear pull exceeds Ψ/Q.
"""

from functools import partial

import numpy as np

from meanfield_pde._support.roots import peaks, roots
from meanfield_pde.algorithms.ica import linear_pulls, lone_estimate
from meanfield_pde.model.problem import Problem

# Sizes of overlap to scan. The unstable fixed point nears 0 at small τ, and 1 at large λ.
SIZES = np.concatenate(
    [[1e-6, 1e-4, 1e-3, 0.004, 0.012, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99, 0.998, 1]]
)

_TIE = 1e-7  # relative; a source that pulls as hard as another is not lost to it
_TINY = 1e-20  # an overlap at which only the linear pull counts


class LoneSource:
    """The fixed points on the axis of the source with index `source`.

    `axis_tau` is the largest τ with one on each side, and `critical_tau` the largest with one that
    no other source draws away.
    """

    def __init__(self, problem: Problem, source: int) -> None:
        self._equation = lone_estimate(problem, [source])
        self._pulls, self._source = linear_pulls(problem, source), source
        self.has_rivals = any(s.variance != 1 for i, s in enumerate(problem.sources) if i != source)
        at_zero = self._equation.expectations(np.zeros(1))
        score_size = at_zero.C.item() ** 0.5
        self._rounding = 1e-9 / score_size if score_size else np.inf  # a Gaussian gives no more
        near_zero = at_zero._replace(psi=_TINY * self._pulls(0.0)[None, [source]])
        self._tau_at_zero = self._equation.steady_tau(_TINY, near_zero)
        self.axis_tau = held = {side: self._largest_tau(side) for side in (1, -1)}
        if self.has_rivals:
            held = {side: self._largest_tau(side, against_rivals=True) for side in (1, -1)}
        plus, minus = (held if any(held.values()) else self.axis_tau).values()
        self.side = -1 if minus > plus * (1 + _TIE) else 1
        self.critical_tau = held[self.side]
        # On both sides τ may be largest at Q = 0, so the largest does not tell.
        one, other = self.steady_tau(0.6), self.steady_tau(-0.6)
        self.is_symmetric = abs(one - other) <= _TIE * abs(one) and abs(plus - minus) <= _TIE * plus
        self.tau_scale = self.axis_tau[self.side] or 1 / (score_size or 1)

    def steady_tau(self, Q: float) -> float:
        if not 0 < abs(Q) < 1:
            return 0.0 if Q else self._tau_at_zero
        return self._equation.steady_tau(Q, self._equation.expectations(np.array([Q])))

    def held_at(self, tau: float) -> tuple[float, float] | None:
        """Return the threshold and the largest stable overlap, on the side that learns best."""

        def excess(side: int, size: float) -> float:
            return self.steady_tau(side * size) - tau

        for side in (self.side, -self.side) if tau < self.critical_tau else ():
            sizes = roots(partial(excess, side), np.append(0, SIZES))
            for last in range(len(sizes) - 1, -1, -2):  # stable and unstable ones take turns
                if sizes[last] > SIZES[0] and self._lead(side, sizes[last]) >= 0:
                    return side * sizes[last - 1] if last else 0.0, side * sizes[last]
        return None

    def has_wrong_sign(self) -> bool:
        """Return whether only the opposite score can learn this source."""
        return not any(self.axis_tau.values()) and any(self._largest_tau(s, -1) for s in (1, -1))

    def _lead(self, side: int, size: float) -> float:
        """Return by how much this source's Ψ/Q exceeds the strongest other pull."""
        if not self.has_rivals:
            return 1.0
        pulls = self._pulls(Q := side * min(size, 1 - 1e-6))
        pull = (
            self._equation.expectations(np.array([Q])).psi.item() / Q if Q else pulls[self._source]
        )
        return float(pull + _TIE * abs(pull) - np.delete(pulls, self._source).max())

    def _largest_tau(self, side: int, sign: int = 1, *, against_rivals: bool = False) -> float:
        """Return the τ where the stable states end: at a fold, at Q = 0, or to another source."""

        def tau(size: float) -> float:
            return sign * self.steady_tau(side * size)

        grid, lead = np.append(0, SIZES[2:]), partial(self._lead, side)
        folds = [size for size, _ in peaks(tau, grid, np.array([tau(size) for size in grid]))]
        ends = [size for size in (0.0, *folds) if not against_rivals or lead(size) >= 0]
        if against_rivals:
            ends += [size for size in roots(lead, grid) if tau(size + 1e-4) < tau(size)]
        largest = max(map(tau, ends), default=0.0)
        return largest if largest > self._rounding else 0.0
