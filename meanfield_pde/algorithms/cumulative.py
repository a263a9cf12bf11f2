"""The cumulative L1 penalty, which is dual averaging. It shrinks z, the sum of all the steps:

    x = z − θ φ        φ = clip(z/θ, −1, 1)        θ = ∫ τλ dt

The density of z has the drift A x + B u and the diffusion D. Against a point that keeps its x and
its φ, the drift is A x + B u − c φ with c = τλ. That is the form of `equation`, in the coordinate

    w = x + φ

in which the kinks stay at ±1. Between them x is 0, and a unit of w is the length θ of z.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import PenaltyGradient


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
