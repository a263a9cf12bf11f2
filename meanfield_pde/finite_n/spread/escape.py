"""The share of the runs that have escaped from the limit's path over a barrier.

Where Q lingers, runs leave at Kramers' rate λ exp(−S)/2π, which adds up however small the spread.
λ is the rate at which Q relaxes, and S is the action up to a saddle.

A way out is sought by pulling on each entry of Q in turn, while the others stay in balance. Along
that curve, with the tangent t, the slow coordinate is ℓ·Q, where ℓ ∝ J⁻ᵀ t and ℓ·t = 1. Then

    S = n ∫ p ds        p ℓ·V + E[exp(p ℓ·δ) − 1] = 0

V is the overlaps' velocity, and δ is n times a step of SGD, less V. For small steps that gives the
p = −2 ℓ·V / Var(ℓ·δ) of a diffusion. Large ones make it lower.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.finite_n.spread.path import Coefficients, Path, Point
from meanfield_pde.overlap.trajectory import jacobian

_NEGLIGIBLE = 1e-4  # a share of the runs
_SETTLED = 2.0  # spreads, from Q to its balance along a way
# A way is closed if the pull back is still so near to linear, so far beyond where a linear one
# would leave a negligible share, and if the large values move v by no more than this on the way.
_STIFF, _MARGIN, _SMALL_CHANGE = 0.7, 1.5, 0.15
_MOST_WAYS = 16  # that are followed at a time, the softest first
_LONGEST_STRIDE, _STRIDE_GROWTH, _MOST_STRIDES = 0.04, 1.3, 80
_LONGEST_JUMP = 0.3  # in Q. A longer one counts as this, since it would overshoot a barrier
_BEYOND = 0.1  # how far past the saddle the runs that escape are put
_SHIFT = 1e-9  # of J's spectrum, relative, since a symmetry makes it singular
_MOST_OBLIQUE = 3.0  # |ℓ|. A longer one mixes growing and decaying modes, and t stands in for it
_STALE, _STALE_IF_OPEN = 1.0, 0.4  # the path's steps, after which a way is followed again

_Pull = tuple[int, int]  # an entry of Q, and a sign


class _Exit(NamedTuple):
    rate: float
    Q: Floats  # flat, beyond the saddle


class _Way(NamedTuple):
    """A way out, where it leaves the path."""

    pull: _Pull
    tangent: Floats
    relaxation: float  # λ
    spread: float  # in the steady state
    enough: float  # the action at which the share that escapes is negligible


class Escapes:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._exits: dict[_Pull, tuple[Point, _Exit | None]] = {}  # with where each was sought
        self._escaped: dict[_Pull, tuple[float, Floats]] = {}  # a share of the runs, and their Q

    @property
    def share(self) -> float:
        return sum(share for share, _ in self._escaped.values())

    def advance(self, *ends: tuple[Point, Coefficients]) -> None:
        """Go through one step, with these two ends. Runs that rejoin the path count no more."""
        (start, _), (finish, _) = ends
        # A way may leave the unit ball, where a score's series need not converge.
        with collecting_warnings(), np.errstate(all="ignore"):
            for pull, (share, Q) in list(self._escaped.items()):
                if share > _NEGLIGIBLE:
                    self._escaped[pull] = share, (Q := self._followed(Q, start.time, finish.time))
                    if abs(Q - finish.Q.ravel()).max() < min(_BEYOND / 10, self._path.n**-0.5):
                        del self._escaped[pull]
            for end in ends:
                for pull, (rate, Q) in self._open_exits(*end).items():
                    before, earlier_Q = self._escaped.get(pull, (0.0, Q))
                    share = before + rate * (finish.time - start.time) / 2
                    self._escaped[pull] = share, earlier_Q if before > _NEGLIGIBLE else Q

    def _followed(self, Q: Floats, start: float, end: float) -> Floats:
        if not end > start:
            return Q
        return np.asarray(solve_ivp(self._path.velocity, (start, end), Q, "Radau").y[:, -1])

    def _open_exits(self, point: Point, coefficients: Coefficients) -> dict[_Pull, _Exit]:
        emptied = [pull for pull, (share, _) in self._escaped.items() if share > 1]
        ways = [way for way in self._ways(point, coefficients) if way.pull not in emptied]
        stale = [way for way in ways if self._is_stale(way.pull, point)]
        stiffness = np.array([self._stiffness(point, way) for way in stale])
        for rank, index in enumerate(stiffness.argsort()):
            way = stale[index]
            change = _reach(way) * abs(way.tangent.reshape(point.Q.shape)) * self._path.large_values
            is_closed = stiffness[index] > _STIFF and change.max() < _SMALL_CHANGE
            found = None if is_closed or rank >= _MOST_WAYS else self._exit(point, way)
            self._exits[way.pull] = point, found
        return {way.pull: found for way in ways if (found := self._exits[way.pull][1])}

    def _is_stale(self, pull: _Pull, point: Point) -> bool:
        if pull not in self._exits:
            return True
        sought_at, found = self._exits[pull]
        return self._path.distance(point, sought_at) > (_STALE_IF_OPEN if found else _STALE)

    def _ways(self, point: Point, coefficients: Coefficients) -> list[_Way]:
        """Return the ways along which Q has had the time to settle, and has."""
        path, (J, noise, _) = self._path, coefficients
        if not J.any():
            return []
        tangents, slow = _directions(_inverse(J), np.eye(len(J)))
        relaxation = -(slow * (J @ tangents)).sum(0)
        spread = np.sqrt((slow * (noise @ slow)).sum(0) / (2 * path.n * relaxation))
        lag = abs(path.velocity(point.time, point.Q)) @ abs(slow) / relaxation
        enough = np.log(relaxation * path.end / (2 * math.pi * _NEGLIGIBLE))
        return [
            _Way((int(j), sign), sign * tangents[:, j], relaxation[j], spread[j], enough[j])
            for j in np.flatnonzero((relaxation * point.time > 1) & (lag < _SETTLED * spread))
            for sign in (-1, 1)
        ]

    def _stiffness(self, point: Point, way: _Way) -> float:
        """Return the pull back at the way's reach, over that of the linear theory."""
        here, reach = point.Q.ravel(), _reach(way)
        near, far = (self._path.velocity(point.time, here + s * way.tangent) for s in (0, reach))
        return float((near - far) @ way.tangent / (reach * way.relaxation))

    def _exit(self, point: Point, way: _Way) -> _Exit | None:
        """Follow a way to its saddle. Return None if there is none, or if it is too high."""
        path, Q, tangent = self._path, point.Q.ravel(), way.tangent
        balance, pulled = path.velocity(point.time, Q), np.eye(len(Q))[way.pull[0]]
        stride, action, momentum = min(way.spread, _LONGEST_STRIDE), 0.0, 0.0
        for _ in range(_MOST_STRIDES):
            poll()
            before, Q = Q, Q + stride * tangent
            if not np.isfinite(J := jacobian(path.velocity, point.time, Q)).all():
                return None
            inverse = _inverse(J)
            ahead, slow = _directions(inverse, pulled)
            sign = math.copysign(1, ahead @ tangent)
            tangent, slow = sign * ahead, sign * slow
            offset = inverse @ (path.velocity(point.time, Q) - balance)
            Q = Q - offset + (offset @ tangent) * tangent  # Newton's step, across the way
            if not np.linalg.norm(Q.reshape(point.Q.shape), 2) <= 1:
                return None
            last, momentum = momentum, self._momentum(point._replace(Q=Q), slow)
            if action and not momentum:
                chance = math.exp(-action - path.n * last * stride / 2)
                return _Exit(way.relaxation / (2 * math.pi) * chance, Q + _BEYOND * tangent)
            action += path.n * (last + momentum) / 2 * max(float(slow @ (Q - before)), 0)
            if not action < way.enough:
                return None
            stride = min(_STRIDE_GROWTH * stride, _LONGEST_STRIDE)
        return None

    def _momentum(self, point: Point, slow: Floats) -> float:
        """Return p at a flat Q, or 0 where the steps lead outwards on average."""
        path = self._path
        steps = path.step_covariance.steps(point.Q.reshape(len(point.tau), -1), point.tau)
        moves = (slow @ steps.whole).clip(max=_LONGEST_JUMP * path.n)
        drift = path.velocity(point.time, point.Q) @ slow
        if not (inward := -drift - steps.weights @ moves) > 0:
            return 0.0

        def growth(p: float) -> float:
            return float(drift + steps.weights @ np.expm1((p * moves).clip(max=500)) / p)

        high = 4 * inward / (steps.weights @ moves**2)
        for _ in range(_MOST_STRIDES):
            if growth(high) > 0:
                return float(brentq(growth, 1e-9 * high, high, rtol=1e-2, xtol=1e-300))
            high *= 2
        return math.inf  # no step leads outwards


def _reach(way: _Way) -> float:
    return _MARGIN * math.sqrt(2 * way.enough) * way.spread


def _inverse(J: Floats) -> Floats:
    return np.linalg.inv(J - _SHIFT * abs(J).max() * np.eye(len(J)))


def _directions(inverse: Floats, pulls: Floats) -> tuple[Floats, Floats]:
    """Return t and ℓ for a pull, or for each column of them, from the `inverse` of J."""
    tangents = -inverse @ pulls
    tangents /= np.linalg.norm(tangents, axis=0)
    slow = inverse.T @ tangents
    slow /= (slow * tangents).sum(0)
    return tangents, np.where(np.linalg.norm(slow, axis=0) < _MOST_OBLIQUE, slow, tangents)
