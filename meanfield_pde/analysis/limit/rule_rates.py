"""The largest Ψ²/C of any rule, from a table of its expectations along the cosine q of x and u.

A free estimate may have any length √S, so each entry is for the length that serves best.
"""

import math
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.limits import DIVERGED
from meanfield_pde._support.roots import highest_peak
from meanfield_pde.algorithms.algorithm import Algorithm
from meanfield_pde.analysis.limit.channels import log_of

_STEP = 0.1  # in the angle artanh q
_LAST_ANGLE = 7.0  # where 1 − q² is 3e-6; beyond it, the rate is extrapolated
_NO_FLOOR = 1e-3  # a limit of 1/rate, over its last entry, that is only the table's error
_LOG_LENGTHS = np.linspace(-0.5, 0.5, 13) * math.log(DIVERGED)
_AHEAD = 4  # entries beyond an angle, after which more would hardly change the spline there
_PARTS = 16  # of a step, at which a peak is looked for


class RuleRate:
    """The logarithm of the largest Ψ²/C over the cosines up to Q, as a function of log r."""

    def __init__(self, algorithm: Algorithm, is_free: bool, fineness: float) -> None:
        self._algorithm, self._is_free = algorithm.at_resolution(2 * fineness), is_free
        self._step, self._last = _STEP / fineness, _LAST_ANGLE * fineness
        self._entry, self._spline = cache(self._best_ratio), cache(self._through)

    def __call__(self, log_r: float) -> float:
        # With r = (1 − Q²)/Q², the angle is arsinh(1/√r).
        angle = math.asinh(math.exp(min(-log_r / 2, 700)))
        rate = self._up_to(min(angle, self._last))
        if angle <= self._last or rate == -math.inf:
            return rate
        # Aitken's extrapolation of 1/rate, which nears its limit like a power of 1 − q².
        earlier, before = (math.exp(rate - self._up_to(self._last - back)) for back in (2, 1))
        if not 0 < before - 1 < earlier - before:
            return rate
        ratio = (before - 1) / (earlier - before)
        least = 1 - (before - 1) * ratio / (1 - ratio)
        least, decay = least * (least > _NO_FLOOR), math.log(ratio) * (angle - self._last)
        return rate - float(np.logaddexp(log_of(least), log_of(1 - least) + decay))

    def _up_to(self, angle: float) -> float:
        spline = self._spline(math.ceil(angle / self._step) + _AHEAD)
        angles = np.append(np.arange(0, angle, self._step / _PARTS), angle)
        return 2 * log_of(float(abs(spline([angles, -angles])).max()))

    def _through(self, entries: int) -> CubicSpline:
        indices = np.arange(-entries, entries + 1)
        return CubicSpline(self._step * indices, list(map(self._entry, indices.tolist())))

    def _best_ratio(self, index: int) -> float:
        """Return Ψ/√C. Unlike its square's logarithm, it is smooth where it passes 0."""
        poll()

        @cache
        def ratio(log_length: float) -> float:
            length = np.full((1, 1), math.exp(log_length))
            Q = length * math.tanh(index * self._step)
            _, psi, C = self._algorithm.expectations(Q, length**2)
            return float(np.nan_to_num(psi.item() / math.sqrt(C.item()))) if C.item() > 0 else 0.0

        if not self._is_free:
            return ratio(0.0)
        peak, _ = highest_peak(lambda x: abs(ratio(x)), _LOG_LENGTHS)
        return max(map(ratio, (peak, *_LOG_LENGTHS)), key=abs)
