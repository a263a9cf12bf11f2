"""Two ways from a start to a fixed point of the Gibbs map G.

Newton's method finds stable and unstable ones alike. The flow dQ/ds = G(Q) − Q has the steady
states of the Fokker–Planck equation, and roughly its basins.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import bisect, root

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.equilibrium.gibbs import GibbsFamily

RESIDUAL = 1e-9  # of a fixed point; a smaller overlap cannot be told from 0
SAME = 1e-6  # two fixed points that lie closer are one

_HORIZON, _NEAR = 1e5, 1e-3  # of the flow: its time, and a distance that counts as arriving


def polished(family: GibbsFamily, seed: Floats) -> Floats | None:
    """Return the fixed point that Newton's method finds from `seed`, if any."""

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
    """Return the Jacobian of G(Q) − Q, by steps toward 0, which stay in the ball."""
    here, steps = family(Q).overlap, -np.copysign(1e-7, Q)
    slopes = np.column_stack([family(Q + step).overlap - here for step in np.diag(steps)]) / steps
    return np.asarray(slopes - np.eye(len(Q)))


def relaxed(
    family: GibbsFamily, start: Floats, goes_on: Callable[[Floats], float]
) -> Floats | None:
    """Return where the flow from `start` ends, or None if `goes_on` falls to 0 on the way."""

    def stop(_: float, Q: Floats) -> float:
        return goes_on(Q)

    poll()
    stop.terminal = True  # type: ignore[attr-defined]
    run = solve_ivp(
        lambda _, Q: family(Q).overlap - Q, (0, _HORIZON), start, "LSODA", events=stop, atol=1e-8
    )
    return None if run.status else run.y[:, -1]


def basin_edge(family: GibbsFamily, steady: Floats, source: int) -> float:
    """Return the least overlap with `source` alone from which the flow leads to `steady`."""
    on_axis = steady * np.eye(len(steady))[source]

    def distance(Q: Floats) -> float:
        return float(abs(Q - steady).max() - _NEAR)

    def arrives(share: float) -> bool:
        start = share * on_axis
        return distance(start) <= 0 or relaxed(family, start, distance) is None

    if arrives(0):
        return 0.0
    share = bisect(lambda x: arrives(x) - 0.5, 0, 1, xtol=_NEAR) if arrives(1) else 1
    return float(share * steady[source])
