"""The branch of steady states that holds one source, and its folds in τ and in λ."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.roots import highest_peak, roots
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.lone_source import SIZES
from meanfield_pde.errors import AccuracyWarning

_ROUNDS = 60
_TAU_OCTAVES = np.arange(6, -14, -1.0)  # about the critical τ without a penalty
_STRENGTH_OCTAVES = np.arange(10, -15, -1.0)  # about 1


class Branch:
    """The states whose overlap lies mainly along `side` times the source with index `source`.

    The methods set τ and the penalty's factor on `family` as they need them.
    """

    def __init__(self, family: GibbsFamily, source: int, side: int) -> None:
        self._family, self._source, self._side = family, source, side

    def fixed_points(self, tau: float, factor: float) -> list[GibbsState]:
        """By increasing size of overlap."""
        self._family.tau, self._family.factor = tau, factor
        states = [self._state(size) for size in roots(self._excess, SIZES)]
        if not all(settled for _, settled in states):
            warnings.warn(
                f"The prior ties source {self._source + 1} so closely to others that it has no "
                "branch of its own, and its values are rough. See steady_states.",
                AccuracyWarning,
                stacklevel=4,
            )
        return [state for state, _ in states]

    def critical_tau(self, factor: float, scale: float) -> float:
        """The largest τ at which the branch exists; 0 if there is none."""
        octave = _last_positive(lambda x: self._margin(scale * 2**x, factor), _TAU_OCTAVES)
        return float(scale * 2**octave)

    def critical_factor(self, tau: float) -> float:
        """The largest factor on the penalty at which the branch exists; NaN if there is none."""
        octave = _last_positive(lambda x: self._margin(tau, 2**x), _STRENGTH_OCTAVES)
        return float(2**octave) or np.nan

    def _margin(self, tau: float, factor: float) -> float:
        """Positive while the stable and the unstable state exist, and 0 where they meet."""
        self._family.tau, self._family.factor = tau, factor
        return highest_peak(self._excess, SIZES[2:])[1]

    def _excess(self, size: float) -> float:
        return float(self._side * self._state(size)[0].overlap[self._source] / size - 1)

    def _state(self, size: float) -> tuple[GibbsState, bool]:
        """A prior may tie other overlaps to this one, so turn Q until its density's is parallel."""
        Q = np.zeros(self._family.problem.p)
        Q[self._source] = self._side * size
        for _ in range(_ROUNDS):
            state = self._family(Q)
            lead = self._side * state.overlap[self._source]
            if lead < 0.1 * size:  # far from any fixed point
                break
            last, Q = Q, (state.overlap * size / lead).clip(-size, size)
            if abs(Q - last).max() < 1e-10:
                return state, bool(abs(state.overlap).max() <= lead)
        return state, False


def _last_positive(f: Callable[[float], float], falling: Floats) -> float:
    """The largest x with f(x) ≥ 0: infinite if that is the first of `falling`, −∞ if none is."""
    values = []
    for i, x in enumerate(falling):
        values.append(f(x))
        if values[-1] > 0:
            return float(brentq(f, x, falling[i - 1], xtol=1e-10)) if i else np.inf
    return max(roots(f, falling[::-1], np.array(values[::-1])), default=-np.inf)
