"""The cumulative L1 penalty, which is dual averaging. It shrinks z, the sum of all the steps:

    x = z − θ φ        φ = clip(z/θ, −1, 1)        θ = ∫ τλ dt

The density of z has the drift A x + B u and the diffusion D. Against a point that keeps its x and
its φ, the drift is A x + B u − c φ with c = τλ. That is the form of `equation`, in the coordinate

    w = x + φ

in which the kinks stay at ±1. Between them x is 0, and a unit of w is the length θ of z.
"""

from bisect import bisect_right

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import PenaltyGradient
from meanfield_pde.model.schedules import Schedules

_FEW_KNOTS = 200  # between more, the schedules are nearly straight
_LONG_RULE, _SHORT_RULE = map(np.polynomial.legendre.leggauss, (12, 3))


def _clipped(w: Floats) -> Floats:
    return np.minimum(np.maximum(w, -1.0), 1.0)


CUMULATIVE_PHI = PenaltyGradient(_clipped, (-1.0, 1.0), is_cumulative=True)


def sum_of_steps(w: Floats, threshold: float) -> Floats:
    """Return z at the coordinates w."""
    phi = _clipped(w)
    return w - phi + threshold * phi


def coordinate(z: Floats, threshold: float) -> Floats:
    """Return w at z, for a threshold above 0."""
    return shrunk(z, threshold) + _clipped(z / threshold)


def shrunk(z: Floats, threshold: float) -> Floats:
    """Return x at z."""
    return z - np.minimum(np.maximum(z, -threshold), threshold)


class Threshold:
    """θ over time, which has the value `first` at the time `since`."""

    def __init__(self, schedules: Schedules, since: float = 0.0, first: float = 0.0) -> None:
        self._schedules = schedules
        knots = np.unique([since, *schedules.tau.times, *schedules.strength.times])
        knots = knots[knots >= since]
        self._rule = _LONG_RULE if len(knots) <= _FEW_KNOTS else _SHORT_RULE
        gains = self._gains(knots[:-1], knots[1:]) if len(knots) > 1 else []
        self._knots, self._values = knots.tolist(), np.cumsum([first, *gains]).tolist()
        self._settles_at = max(schedule.settles_at for schedule in schedules)
        self._last_rate = float(schedules.tau.values[-1, 0] * schedules.strength.values[-1, 0])

    def __call__(self, time: float) -> float:
        knot = max(bisect_right(self._knots, time) - 1, 0)
        if (start := self._knots[knot]) >= self._settles_at:
            return float(self._values[knot] + self._last_rate * (time - start))
        return float(self._values[knot] + self._gains(np.array([start]), np.array([time]))[0])

    def _gains(self, starts: Floats, ends: Floats) -> Floats:
        (nodes, weights), (tau, strength) = self._rule, self._schedules
        halves = (ends - starts) / 2
        times = starts[:, None] + halves[:, None] * (1 + nodes)
        return np.asarray(halves * ((tau(times) * strength(times))[..., 0] @ weights))
