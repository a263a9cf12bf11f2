"""The penalty Φ = ∫φ as a piecewise polynomial, which compiled code can evaluate."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legint, legval

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.features import narrow_features
from meanfield_pde._support.panels import NODES, TO_LEGENDRE, resolve
from meanfield_pde.errors import AccuracyWarning, InputError
from meanfield_pde.model.regularizers import Regularizer

# No coordinate exceeds √n, so this is room for n = 10⁹.
_OCTAVES: Floats = np.exp2(np.arange(16))
_STEEPEST = 1e12


class Potential(NamedTuple):
    cuts: Floats  # (piece + 1,): increasing, with every kink and 0 among them
    powers: Floats  # (piece, degree + 1): Φ in powers of a variable that spans −1 to 1 on the piece
    far_curvature: float  # the lesser of Φ″ at the two ends, which bounds a Gibbs density's x² term

    def __call__(self, x: Floats) -> Floats:
        piece = (self.cuts.searchsorted(x) - 1).clip(0, len(self.powers) - 1)
        low, high = self.cuts[piece], self.cuts[piece + 1]
        z = (2 * x - low - high) / (high - low)
        return np.asarray(np.polynomial.polynomial.polyval(z, self.powers[piece].T, tensor=False))


def potential(regularizer: Regularizer | None) -> Potential:
    """Φ at unit strength, with Φ(0) = 0."""
    if regularizer is None:
        return Potential(_OCTAVES[-1] * np.array([-1.0, 1.0]), np.zeros((1, 1)), 0.0)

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
        warnings.warn(message, AccuracyWarning, stacklevel=2)

    order = np.argsort(panels.centres)
    centres, radii = panels.centres[order], panels.radii[order]
    integral = legint(TO_LEGENDRE @ panels.values[order].T, lbnd=-1) * radii
    rise, left = integral.sum(axis=0), centres < 0
    # Summing outward from 0 keeps the large values far away from rounding the small ones.
    integral[0, left] -= np.cumsum(rise[left][::-1])[::-1]
    integral[0, ~left] += np.append(0, np.cumsum(rise[~left])[:-1])
    powers = np.linalg.solve(np.vander(NODES, increasing=True), legval(NODES, integral).T).T

    ends = octaves[-1] * np.array([-1.0, 1.0])
    far_curvature = float(((phi(ends) - phi(ends / 2)) / (ends / 2)).min())
    return Potential(
        np.append(centres - radii, ends[1]), np.ascontiguousarray(powers, float), far_curvature
    )
