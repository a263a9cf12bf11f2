"""The stable state that holds one source, and the τ and the λ beyond which there is none."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.roots import peaks
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.lone_source import SIZES, LoneSource
from meanfield_pde.equilibrium.newton import polished
from meanfield_pde.equilibrium.source_branch import Branch
from meanfield_pde.equilibrium.stability import is_stable
from meanfield_pde.errors import AccuracyWarning

_TAU_OCTAVES = np.arange(6, -14, -1.0)  # about the source's `tau_scale`
_STRENGTH_OCTAVES = np.arange(10, -15, -1.0)  # about 1
_FAINTEST = 2.0**-40  # a strength that stands for no penalty
_TIE = 1e-7
_PRIOR_TOL = 1e-3


class HeldState(NamedTuple):
    threshold: float  # the overlap of the fixed point below; 0 if there is none on this side
    overlap: float
    runaway: bool


class Holding:
    """A source is held by a stable state in which no other source has a larger overlap.

    The methods set τ and λ on `family` as they need them.
    """

    def __init__(self, family: GibbsFamily, lone: LoneSource, source: int) -> None:
        self._family, self._source, self._scale = family, source, lone.tau_scale
        self._is_pushed = bool(family.push.any())
        # Without a push the overlap follows Ψ, so a side needs a Ψ of its own sign.
        sides = [s for s in (lone.side, -lone.side) if self._is_pushed or lone.axis_tau[s]]
        if family.is_odd and lone.is_symmetric:
            sides = sides[:1]
        self._branches = [Branch(family, source, side) for side in sides]
        self._never_lost = self._is_pushed and _leads_at_large_tau(family, source)

    def state(self, tau: float, strength: float) -> HeldState | None:
        """The one of largest overlap; under an odd φ, on the side that is best without it."""
        self._resolve_prior(tau, strength)
        best = None
        for state in filter(None, map(self._state_on, self._branches)):
            if self._family.is_odd:
                return state
            if best is None or abs(state.overlap) > abs(best.overlap) * (1 + _TIE):
                best = state
        return best

    def critical_tau(self, strength: float, held_at: float | None) -> float:
        """The largest τ at which the source is held; 0 if there is none."""
        if self._never_lost:
            return np.inf
        margin = cache(lambda x: self._margin(self._scale * 2**x, strength))
        known = None if held_at is None else np.log2(held_at / self._scale)
        octaves = _with(_TAU_OCTAVES, known)
        while margin(octaves[0]) > 0 and octaves[0] < 40:  # a very sparse source outlasts these
            octaves = np.append(octaves[0] + 1, octaves)
        tau = float(self._scale * 2 ** _last_positive(margin, octaves, known))
        return self.critical_tau(strength, held_at) if self._resolve_prior(tau, strength) else tau

    def critical_strength(self, tau: float, held_at: float | None) -> float:
        """The largest λ at which the source is held; NaN if there is none."""
        margin = cache(lambda x: self._margin(tau, 2**x))
        known = None if held_at is None else np.log2(max(held_at, _FAINTEST))
        strength = float(2 ** _last_positive(margin, _with(_STRENGTH_OCTAVES, known), known))
        if self._resolve_prior(tau, strength):
            return self.critical_strength(tau, held_at)
        return strength or np.nan

    def _resolve_prior(self, tau: float, strength: float) -> bool:
        """Whether the integral over the prior was too rough for these values."""
        self._family.tau, self._family.strength = tau, strength
        axis = np.eye(self._family.problem.p)[self._source]
        overlaps = (branch.side * size * axis for branch in self._branches for size in SIZES[6:-1])
        return 0 < tau * strength < np.inf and self._family.resolve_prior(overlaps, _PRIOR_TOL)

    def _state_on(self, branch: Branch) -> HeldState | None:
        crossings = branch.crossings()
        while crossings:
            Q = polished(self._family, crossings.pop())
            if Q is not None and self._lead(branch, Q) > 0 and is_stable(self._family, Q):
                threshold = self._threshold(crossings[-1], Q) if crossings else 0.0
                return HeldState(threshold, Q[self._source], self._family(Q).runaway)
        return None

    def _threshold(self, crossing: Floats, held: Floats) -> float:
        Q = polished(self._family, crossing)
        if Q is not None and 0 < Q[self._source] / held[self._source] < 1 - _TIE:
            return float(Q[self._source])
        warnings.warn(
            f"Other sources take over before the overlap with source {self._source + 1} falls to "
            "an unstable state of its own, so its threshold_overlap is rough. See steady_states.",
            AccuracyWarning,
            stacklevel=6,
        )
        return float(crossing[self._source])

    def _lead(self, branch: Branch, Q: Floats) -> float:
        """Positive if the source's overlap is the largest."""
        own, rival = branch.side * Q[self._source], np.delete(abs(Q), self._source).max(initial=0)
        # Pushed overlaps may differ by less than rounding, and the limit then tells which leads.
        tie = _TIE if self._never_lost or not self._is_pushed else -_TIE
        return float(own / max(rival, 1e-300) - 1 + tie)

    def _margin(self, tau: float, strength: float) -> float:
        """Positive while the source is held. It passes through 0 at a fold."""
        self._family.tau, self._family.strength = tau, strength
        margin = -1.0
        for branch in self._branches:
            excess = cache(branch.excess)  # at a fold, a second look may round to the other sign
            sizes = branch.sizes if self._is_pushed else SIZES[2:]
            values = np.array([excess(size) for size in sizes])
            # A summit with a tenth of the overlap that it needs is not worth climbing.
            summits = peaks(excess, sizes, np.maximum(values, -0.9))
            for size, height in [*summits[::-1], (sizes[0], values[0])]:
                if height > 0:
                    beyond = sizes[(sizes > size) & (values <= 0)].min(initial=1)
                    crossing = size + 1e-3 * (beyond - size)  # stability has no sign on a fold
                    if excess(crossing) > 0:
                        crossing = brentq(excess, crossing, beyond, xtol=1e-13)
                    height = min(height, self._standing(branch, crossing))
                if height > 0:
                    return float(height)
                margin = max(margin, float(height))
        return margin

    def _standing(self, branch: Branch, size: float) -> float:
        """Positive if there is a fixed point at about this size, and it holds the source."""
        Q, G = branch.point(size)
        if abs(G - Q).max() > 1e-4:
            return -1.0
        lead = self._lead(branch, G)
        return lead if lead <= 0 or is_stable(self._family, Q) else -1.0


def _leads_at_large_tau(family: GibbsFamily, source: int) -> bool:
    """There Q tends to 0 along the push, and among sources that it treats alike Ψ decides."""
    push = family.push / abs(family.push).max()
    tied = abs(push) > 1 - _TIE
    pull = np.sign(push) * family.score_moments(0.1 * push[None] / np.linalg.norm(push))[0][:, 0]
    return bool(tied[source] and pull[source] >= pull[tied].max() - 1e-6 * abs(pull).max())


def _with(falling: Floats, known: float | None) -> Floats:
    return falling if known is None else np.union1d(falling, [known])[::-1]


def _last_positive(f: Callable[[float], float], falling: Floats, known: float | None) -> float:
    """The largest x with f(x) ≥ 0: infinite if that is the first of `falling`, −∞ if none is.

    It is not below `known`, where the source was seen to be held.
    """
    values, low = [], -np.inf
    for x in falling:
        values.append(f(x))
        if values[-1] > 0 or x == known:
            low = x
            break
    if low == falling[0] and values[0] > 0:
        return np.inf
    grid, heights = falling[len(values) - 1 :: -1], np.array(values[::-1])
    for i in range(1, len(grid)):
        # A branch may come back between two octaves. That shows as a steep summit just below 0.
        near = slice(i - 1, i + 2)
        if heights[i] == heights[near].max() > -np.ptp(heights[near]):
            low = max([low, *(x for x, top in peaks(f, grid[near], heights[near]) if top > 0)])
    if low == -np.inf or f(low) <= 0:
        return float(low)
    return float(brentq(f, low, grid[grid > low][0], xtol=1e-10))
