"""One estimate that overlaps with one source, without a penalty.

There dQ/dt = τ (1 − Q²) Ψ − τ² C Q / 2, so each Q is at rest for exactly one τ.
"""

import numpy as np

from meanfield_pde._support.roots import highest_peak, roots
from meanfield_pde.equations.score_moments import score_moments
from meanfield_pde.model.problem import Problem

# Sizes of overlap to scan. The unstable fixed point nears 0 at small τ, and 1 at large λ.
SIZES = np.concatenate(
    [[1e-6, 1e-4, 1e-3, 0.004, 0.012, 0.025], np.linspace(0.05, 0.95, 19), [0.975, 0.99, 0.998, 1]]
)


class LoneSource:
    """The fixed points on the axis of the source with index `source`."""

    def __init__(self, problem: Problem, source: int) -> None:
        self._moments = score_moments(problem.score, (problem.sources[source],))
        size = float(np.sqrt(self._moments(np.zeros((1, 1)))[1][0, 0]))
        self._rounding = 1e-9 / size if size else np.inf  # a Gaussian source gives no more
        self.critical_tau = {side: self._fold(side, 1) for side in (1, -1)}
        plus, minus = self.critical_tau.values()
        self.side = -1 if minus > plus * (1 + 1e-7) else 1
        self.is_symmetric = abs(plus - minus) <= 1e-7 * plus
        self.tau_scale = self.critical_tau[self.side] or 1 / (size or 1)

    def resting_tau(self, Q: float) -> float:
        if not 0 < abs(Q) < 1:
            return 0.0
        psi, C = (moment[0, 0] for moment in self._moments(np.array([[Q]])))
        return float(2 * (1 - Q * Q) * psi / (Q * C)) if C else 0.0

    def fixed_points(self, tau: float) -> list[float]:
        """Those on the `side` that learns best, by increasing size."""
        sizes = roots(lambda size: self.resting_tau(self.side * size) - tau, np.append(0, SIZES))
        return [self.side * size for size in sizes]

    def has_wrong_sign(self) -> bool:
        """Whether only the opposite score can learn this source."""
        return not self.critical_tau[self.side] and any(self._fold(side, -1) for side in (1, -1))

    def _fold(self, side: int, sign: int) -> float:
        _, tau = highest_peak(lambda size: sign * self.resting_tau(side * size), SIZES[3:])
        return float(tau) if tau > self._rounding else 0.0
