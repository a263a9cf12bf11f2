"""A coordinate y(x) in which a density has no cusps, so that its quantiles are smoother in u.

Where φ jumps by J, the flux is continuous, so the slope of log P jumps by −c J/D whatever u is.
If that of log y′ does the same, the density of y has a continuous slope.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients, PenaltyGradient
from meanfield_pde.density.grid.mesh import phi_beside


class Cusp(NamedTuple):
    place: float
    steepness: float  # half the fall in the slope of log P


def cusps(phi: PenaltyGradient | None, coefficients: Coefficients) -> list[list[Cusp]]:
    """Those along each axis."""
    kinks = np.array(phi.kinks if phi else (), float)
    jumps = np.diff(phi_beside(phi, kinks), axis=0)[0] if phi and len(kinks) else kinks
    pairs = [(x, jump) for x, jump in zip(kinks, jumps, strict=True) if abs(jump) > 1e-6]
    return [[Cusp(x, own * jump / 2) for x, jump in pairs] for own in coefficients.stiffness]


def straightened(cusps: Sequence[Cusp], width: float, x: Floats) -> Floats:
    """y(x), where y′ is 1 beyond about `width` from every cusp."""
    y = x
    for place, steepness in cusps:
        length = min(width, 0.5 / (abs(steepness) * len(cusps) + 1e-100))
        excess = steepness * length / (1 - steepness * length)  # of y′ there: −1/3 to 1
        y = y - excess * length * np.sign(x - place) * np.expm1(-abs(x - place) / length)
    return y
