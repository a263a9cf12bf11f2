"""The penalty Φ = ∫φ as a piecewise polynomial, which compiled code can evaluate."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legint, legval

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.callers import warn
from meanfield_pde._support.features import narrow_features
from meanfield_pde._support.quadrature import TO_LEGENDRE, resolve
from meanfield_pde.errors import InputError
from meanfield_pde.model.regularizers import Regularizer

# No coordinate exceeds √n, so this is room for n = 10⁹.
_OCTAVES: Floats = np.exp2(np.arange(16))
_STEEPEST = 1e12
_ROUNDING = 1e-14  # of a coefficient, beside the largest on its piece


class Potential(NamedTuple):
    cuts: Floats  # (piece + 1,): increasing, with every kink and 0 among them
    at_cuts: Floats  # Φ there
    powers: Floats  # (piece, degree + 1): Φ in powers of a variable that spans −1 to 1 on the piece
    far_curvature: float  # the lesser of Φ″ at the two ends, which bounds a Gibbs density's x² term

    def __call__(self, x: Floats) -> Floats:
        piece = (self.cuts.searchsorted(x) - 1).clip(0, len(self.powers) - 1)
        low, high = self.cuts[piece], self.cuts[piece + 1]
        z = (2 * x - low - high) / (high - low)
        return np.asarray(np.polynomial.polynomial.polyval(z, self.powers[piece].T, tensor=False))


def potential(regularizer: Regularizer | None) -> Potential:
    """Return Φ at unit strength, with Φ(0) = 0."""
    if regularizer is None:
        return Potential(_OCTAVES[-1] * np.array([-1.0, 1.0]), np.zeros(2), np.zeros((1, 1)), 0.0)
    if regularizer.function is not None:  # it may change between calls, so it is not remembered
        return _integrated(regularizer)
    return _remembered(replace(regularizer, strength=1.0))


def _integrated(regularizer: Regularizer) -> Potential:
    def phi(x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(regularizer.at_unit_strength(x), float)

    # Nothing lives beyond a wall, and φ may overflow there.
    tame = np.maximum(abs(phi(-_OCTAVES)), abs(phi(_OCTAVES))) < _STEEPEST
    octaves = _OCTAVES[: max(3, int(np.cumprod(tame).sum()))]
    kinks = [kink for kink in regularizer.kinks if abs(kink) < octaves[-1]]
    places = narrow_features(phi, regularizer.kinks).places  # which no panel may step over
    cuts = np.unique([*-octaves, 0, *octaves, *kinks, *places[abs(places) < octaves[-1]]])
    panels = resolve(phi, (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts) / 2)
    if not np.isfinite(panels.values).all():
        raise InputError("regularizer.function is not finite everywhere: give one that is.")
    if panels.error > 1e-8:
        message = f"The integral of φ may be wrong by {panels.error:.0e}: φ is too rough."
        warn(message)

    order = np.argsort(panels.centres)
    centres, radii = panels.centres[order], panels.radii[order]
    series = TO_LEGENDRE @ panels.values[order].T
    # Most penalties have a low degree, and the kernels spend their time on evaluating them.
    matters = (abs(series) > _ROUNDING * abs(series).max(axis=0)).any(axis=1)
    integral = legint(series[: 1 + np.flatnonzero(matters).max(initial=0)], lbnd=-1) * radii
    rise, left = integral.sum(axis=0), centres < 0
    # Summing outward from 0 keeps the large values far away from rounding the small ones.
    integral[0, left] -= np.cumsum(rise[left][::-1])[::-1]
    integral[0, ~left] += np.append(0, np.cumsum(rise[~left])[:-1])
    z = np.cos(np.linspace(0, np.pi, len(integral)))
    powers = np.linalg.solve(np.vander(z, increasing=True), legval(z, integral).T).T

    ends = octaves[-1] * np.array([-1.0, 1.0])
    far_curvature = float(((phi(ends) - phi(ends / 2)) / (ends / 2)).min())
    cuts = np.append(centres - radii, ends[1])
    at_cuts = np.append(legval(-1, integral), legval(1, integral[:, -1]))
    return Potential(cuts, at_cuts, np.ascontiguousarray(powers, float), far_curvature)


_remembered = lru_cache(maxsize=32)(_integrated)
