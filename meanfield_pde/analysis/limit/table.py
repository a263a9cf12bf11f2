"""A costly smooth function of a logarithm, tabulated where it is asked for."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll

UNDERFLOW = -2000.0  # the logarithm of a number whose square root underflows too

_NODES = chebpts2(13)
_DEGREES = np.arange(len(_NODES))
_TO_CHEBYSHEV = np.linalg.inv(chebvander(_NODES, len(_NODES) - 1))
_WIDTHS = 4 * 0.5 ** np.arange(6)  # of a panel, until its series converges


class Table:
    """log f against log x, as Chebyshev series on panels.

    Beyond the `ends` f is a power of x, whose exponent is a multiple of one half.
    """

    def __init__(
        self, function: Callable[[float], float], tolerance: float, ends: tuple[float, float]
    ) -> None:
        self._function, self._tolerance, self._ends = cache(function), tolerance, ends
        self._series = cache(self._converged_series)

    def __call__(self, x: float) -> float:
        if (end := min(max(x, self._ends[0]), self._ends[1])) != x:
            value, inner = self._function(end), self._function(end - math.copysign(1, x - end))
            return value + round(2 * (value - inner)) / 2 * abs(x - end)
        for width in _WIDTHS.tolist():
            index, share = divmod(x / width, 1)
            if (series := self._series(index, width)) is not None:
                break
        return float(series @ np.cos(_DEGREES * math.acos(2 * share - 1)))

    def _converged_series(self, index: float, width: float) -> Floats | None:
        """Return the series on a panel, or None if the panel should be halved."""
        poll()
        values = np.array([self._function(x) for x in width * (index + (_NODES + 1) / 2)])
        if values.max() < UNDERFLOW:
            return np.where(_DEGREES == 0, UNDERFLOW, 0)
        series: Floats = _TO_CHEBYSHEV @ values
        is_resolved = abs(series[-2:]).max() < self._tolerance
        return series if is_resolved or width == _WIDTHS[-1] else None
