"""The penalty Φ = ∫φ as a piecewise polynomial, which compiled code can evaluate."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legint, legval

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.penalty_pieces import OCTAVES, penalty_pieces
from meanfield_pde.model.regularizers import Regularizer


class Potential(NamedTuple):
    cuts: Floats  # (piece + 1,): increasing, with every kink and 0 among them
    at_cuts: Floats  # Φ there
    powers: Floats  # (piece, degree + 1): Φ in powers of a variable that spans −1 to 1 on the piece
    far_curvature: float  # the lesser of Φ″ at the two ends, which bounds a Gibbs density's x² term

    @property
    def far_slope(self) -> float:
        """The lesser of the pulls φ towards 0, at the two ends."""
        slopes = np.diff(self.at_cuts) / np.diff(self.cuts)
        return float(min(-slopes[0], slopes[-1]))

    def __call__(self, x: Floats) -> Floats:
        piece = (self.cuts.searchsorted(x) - 1).clip(0, len(self.powers) - 1)
        low, high = self.cuts[piece], self.cuts[piece + 1]
        z = (2 * x - low - high) / (high - low)
        return np.asarray(
            np.polynomial.polynomial.polyval(
                z, np.moveaxis(self.powers[piece], -1, 0), tensor=False
            )
        )


def potential(regularizer: Regularizer | None) -> Potential:
    """Return Φ at unit strength, with Φ(0) = 0."""
    if regularizer is None:
        return Potential(OCTAVES[-1] * np.array([-1.0, 1.0]), np.zeros(2), np.zeros((1, 1)), 0.0)
    if regularizer.function is not None:  # it may change between calls, so it is not remembered
        return _integrated(regularizer)
    return _remembered(replace(regularizer, strength=1.0))


def _integrated(regularizer: Regularizer) -> Potential:
    pieces = penalty_pieces(regularizer)
    centres, radii = pieces.centres, pieces.radii
    integral = legint(pieces.series, lbnd=-1) * radii
    rise, left = integral.sum(axis=0), centres < 0
    # Summing outward from 0 keeps the large values far away from rounding the small ones.
    integral[0, left] -= np.cumsum(rise[left][::-1])[::-1]
    integral[0, ~left] += np.append(0, np.cumsum(rise[~left])[:-1])
    z = np.cos(np.linspace(0, np.pi, len(integral)))
    powers = np.linalg.solve(np.vander(z, increasing=True), legval(z, integral).T).T

    ends = np.round([centres[0] - radii[0], centres[-1] + radii[-1]])
    with np.errstate(all="ignore"):
        rises = regularizer.at_unit_strength(ends) - regularizer.at_unit_strength(ends / 2)
    far_curvature = float((rises / (ends / 2)).min())
    cuts = np.append(centres - radii, ends[1])
    at_cuts = np.append(legval(-1, integral), legval(1, integral[:, -1]))
    return Potential(cuts, at_cuts, np.ascontiguousarray(powers, float), far_curvature)


_remembered = lru_cache(maxsize=32)(_integrated)
