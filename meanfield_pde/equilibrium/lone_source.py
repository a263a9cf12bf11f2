"""One estimate that overlaps with one source, without a penalty.

There dQ/dt = τ (1 − Q²) Ψ − τ² C Q / 2, so each Q is at rest for exactly one τ. The rest is stable
if that τ falls as Q grows, and no other source's linear pull exceeds Ψ/Q.
"""

from functools import partial

import numpy as np

from meanfield_pde._support.roots import peaks, roots
from meanfield_pde.algorithms.ica import score_moments
from meanfield_pde.equilibrium.linear_pull import LinearPull
from meanfield_pde.model.problem import Problem

# Sizes of overlap to scan. The unstable fixed point nears 0 at small τ, and 1 at large λ.
SIZES = np.concatenate(
    [[1e-6, 1e-4, 1e-3, 0.004, 0.012, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99, 0.998, 1]]
)

_TIE = 1e-7  # relative; a source that pulls as hard as another is not lost to it


class LoneSource:
    """The fixed points on the axis of the source with index `source`.

    `axis_tau` is the largest τ with one on each side, and `critical_tau` the largest with one that
    no other source draws away.
    """

    def __init__(self, problem: Problem, source: int) -> None:
        self._moments = score_moments(problem.score, (problem.sources[source],))
        self._pull, self._source = LinearPull(problem, source), source
        self.has_rivals = any(s.variance != 1 for i, s in enumerate(problem.sources) if i != source)
        C = float(self._moments(np.zeros((1, 1)))[1][0, 0])
        self._rounding = 1e-9 / C**0.5 if C else np.inf  # a Gaussian source gives no more
        self._tau_at_zero = 2 * float(self._pull()[source]) / C if C else 0.0
        self.axis_tau = held = {side: self._largest_tau(side) for side in (1, -1)}
        if self.has_rivals:
            held = {side: self._largest_tau(side, against_rivals=True) for side in (1, -1)}
        plus, minus = (held if any(held.values()) else self.axis_tau).values()
        self.side = -1 if minus > plus * (1 + _TIE) else 1
        self.critical_tau = held[self.side]
        # On both sides τ may be largest at Q = 0, so the largest does not tell.
        one, other = self.resting_tau(0.6), self.resting_tau(-0.6)
        self.is_symmetric = abs(one - other) <= _TIE * abs(one) and abs(plus - minus) <= _TIE * plus
        self.tau_scale = self.axis_tau[self.side] or 1 / (C**0.5 or 1)

    def resting_tau(self, Q: float) -> float:
        if not 0 < abs(Q) < 1:
            return 0.0 if Q else self._tau_at_zero
        psi, C = (moment[0, 0] for moment in self._moments(np.array([[Q]])))
        return float(2 * (1 - Q * Q) * psi / (Q * C)) if C else 0.0

    def held_at(self, tau: float) -> tuple[float, float] | None:
        """The largest stable overlap on the side that learns best, after the threshold below it."""

        def excess(side: int, size: float) -> float:
            return self.resting_tau(side * size) - tau

        for side in (self.side, -self.side) if tau < self.critical_tau else ():
            sizes = roots(partial(excess, side), np.append(0, SIZES))
            for last in range(len(sizes) - 1, -1, -2):  # stable and unstable ones take turns
                if sizes[last] > SIZES[0] and self._lead(side, sizes[last]) >= 0:
                    return side * sizes[last - 1] if last else 0.0, side * sizes[last]
        return None

    def has_wrong_sign(self) -> bool:
        """Whether only the opposite score can learn this source."""
        return not any(self.axis_tau.values()) and any(self._largest_tau(s, -1) for s in (1, -1))

    def _lead(self, side: int, size: float) -> float:
        """By how much this source's Ψ/Q exceeds the strongest other pull."""
        if not self.has_rivals:
            return 1.0
        pulls = self._pull(Q := side * min(size, 1 - 1e-6))
        own = self._moments(np.array([[Q]]))[0][0, 0] / Q if Q else pulls[self._source]
        return float(own + _TIE * abs(own) - np.delete(pulls, self._source).max())

    def _largest_tau(self, side: int, sign: int = 1, *, against_rivals: bool = False) -> float:
        """The stable rests end at a fold, at Q = 0, or where another source takes over."""

        def tau(size: float) -> float:
            return sign * self.resting_tau(side * size)

        grid, lead = np.append(0, SIZES[2:]), partial(self._lead, side)
        folds = [size for size, _ in peaks(tau, grid, np.array([tau(size) for size in grid]))]
        ends = [size for size in (0.0, *folds) if not against_rivals or lead(size) >= 0]
        if against_rivals:
            ends += [size for size in roots(lead, grid) if tau(size + 1e-4) < tau(size)]
        largest = max(map(tau, ends), default=0.0)
        return largest if largest > self._rounding else 0.0
