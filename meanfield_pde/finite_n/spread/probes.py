"""Whether the spread is small enough for the linear theory.

Some paths δ of the linear process are each followed once more, with the same noise, under the whole
velocity V of the overlaps. That gives paths ε, with

    dε = (J ε + r) dt + noise        r = V(Q + ε) − V(Q) − J ε

Their noise is scaled to that of SGD's whole steps at this n, where the runs are. The theory holds
while ε stays near δ, and has nearly its spread. Rare escapes are left to `escape`.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import RK23

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.finite_n.spread.linear_process import Propagator

_PAIRS = 32  # of paths with opposite noise
_AMPLITUDE = 1.25  # of their noise, so that so few reach as far as 1 run in 300 does
_TOLERANCE = 0.1 * _AMPLITUDE**2  # of a spread, relative
_APART = 0.5  # of the paths themselves, since two spreads also agree where they cross
_FAINT = 0.02  # of the largest spread
_FAR = 0.1  # from Q, where J no longer serves a long step
_MOST_STEPS_AFAR = 1000  # paths that stay away so long have gone for good


class Probes:
    def __init__(self, velocity: Callable[[float, Floats], Floats], size: int) -> None:
        self._velocity, self._rng = velocity, np.random.default_rng(0)
        self._linear, self._whole = np.zeros((2, 2 * _PAIRS, size))
        self._steps_afar, self.is_lost = 0, False

    def advance(
        self,
        times: tuple[float, float],
        Q: tuple[Floats, Floats],
        J: Floats,
        flow: Propagator,
        kept: Floats,
    ) -> None:
        """Take one step, with `times` and the flat `Q` at its ends. `kept` scales ε's noise."""
        if self.is_lost:
            return
        is_far = abs(self._whole).max(axis=1) > _FAR
        near, far = self._whole[~is_far], self._whole[is_far]
        # A path may leave the unit ball, where a score's series need not converge.
        with collecting_warnings():
            moved = self._velocities(times[0], Q[0] + near) - self._velocity(times[0], Q[0])
            residual = moved - near @ J.T
            self._whole[~is_far] = near @ flow.transition.T + residual @ flow.response.T
            if len(far):
                self._whole[is_far] = self._followed(times, Q[0] + far) - Q[1]
        variances, directions = np.linalg.eigh(flow.noise)
        root = (directions * np.sqrt(variances.clip(0))) @ directions.T
        kicks = _AMPLITUDE * self._rng.standard_normal((_PAIRS, len(root))) @ root
        self._linear = self._linear @ flow.transition.T + np.vstack([kicks, -kicks])
        self._whole += kept * np.vstack([kicks, -kicks])
        self.is_lost = not abs(self._whole).max() < 3

    def are_linear(self) -> bool:
        if self.is_lost:
            return False
        linear, whole = self._linear.std(0), self._whole.std(0)
        scale = linear.clip(_FAINT * linear.max())
        apart = np.sqrt(((self._whole - self._linear) ** 2).mean(0))
        return bool(((abs(whole - linear) <= _TOLERANCE * scale) & (apart <= _APART * scale)).all())

    def _velocities(self, time: float, points: Floats) -> Floats:
        return np.reshape([self._velocity(time, point) for point in points], points.shape)

    def _followed(self, times: tuple[float, float], points: Floats) -> Floats:
        """Return the points moved along the overlap ODE, or NaN once that has taken too long."""

        def velocity(time: float, y: Floats) -> Floats:
            return self._velocities(time, y.reshape(points.shape)).ravel()

        if (start := times[0]) == (end := times[1]):
            return points
        stepper = RK23(velocity, start, points.ravel(), end, first_step=end - start, atol=1e-4)
        while stepper.status == "running" and self._steps_afar < _MOST_STEPS_AFAR:
            stepper.step()
            self._steps_afar += 1
        return np.reshape(stepper.y, points.shape) * (1 if stepper.t == end else math.nan)
