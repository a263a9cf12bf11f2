"""The threshold θ = ∫ τλ dt of the cumulative penalty, by Gauss rules between the knots."""

from bisect import bisect_right

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.schedules import Schedules

_FEW_KNOTS = 200  # between more, the schedules are nearly straight
_LONG_RULE, _SHORT_RULE = map(np.polynomial.legendre.leggauss, (12, 3))


class Threshold:
    """θ over time, which has the value `first` at the time `since`."""

    def __init__(self, schedules: Schedules, since: float = 0.0, first: float = 0.0) -> None:
        self._schedules = schedules
        knots = np.unique([since, *schedules.tau.times, *schedules.strength.times])
        knots = knots[knots >= since]
        self._rule = _LONG_RULE if len(knots) <= _FEW_KNOTS else _SHORT_RULE
        gains = self._gains(knots[:-1], knots[1:]) if len(knots) > 1 else np.zeros(0)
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
