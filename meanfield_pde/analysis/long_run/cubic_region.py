"""Which sources the score ±x³ can learn without a penalty, by their fourth and sixth moments.

    τ_c = max over q in (0, 1) of ±2 κ₄ q (1 − q) / (15 + 15 κ₄ q² + ξ q³)

with κ₄ = m₄ − 3 and ξ = m₆ − 15 − 15 κ₄.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats


def largest_sixth_moment(m4: Floats, sign: float, tau: float) -> Floats:
    """The m₆ at which τ_c is `tau`."""
    kappa, q = m4[:, None] - 3, np.linspace(1e-3, 1, 2000)
    xi = (2 * sign * kappa * q * (1 - q) / tau - 15 - 15 * kappa * q**2) / q**3
    return np.array(xi.max(axis=1) + 15 + 15 * (m4 - 3))
