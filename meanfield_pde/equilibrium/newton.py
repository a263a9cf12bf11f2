"""Newton's method for G(Q) = Q, where G is the overlap of Q's Gibbs density."""

from contextlib import suppress

import numpy as np
from scipy.optimize import root

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.gibbs import GibbsFamily

RESIDUAL = 1e-9  # of a fixed point; a smaller overlap cannot be told from 0
SAME = 1e-6  # two fixed points that lie closer are one


def polished(family: GibbsFamily, seed: Floats) -> Floats | None:
    """The fixed point that `seed` leads to, if any."""

    def residual(Q: Floats) -> Floats:
        if not np.isfinite(Q).all():
            raise FloatingPointError
        return family(Q).overlap - Q

    if abs(residual(seed)).max() < RESIDUAL / 100:
        return seed
    with suppress(FloatingPointError):
        result = root(residual, seed, jac=lambda Q: residual_jacobian(family, Q), tol=1e-12)
        if abs(result.fun).max() < RESIDUAL:
            return np.asarray(result.x)
    return None


def residual_jacobian(family: GibbsFamily, Q: Floats) -> Floats:
    """Of G(Q) − Q, by steps toward 0, which stay in the ball."""
    here, steps = family(Q).overlap, -np.copysign(1e-7, Q)
    slopes = np.column_stack([family(Q + step).overlap - here for step in np.diag(steps)]) / steps
    return np.asarray(slopes - np.eye(len(Q)))
