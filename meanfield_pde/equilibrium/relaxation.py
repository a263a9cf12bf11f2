"""The flow dQ/ds = G(Q) − Q, where G is the overlap of Q's Gibbs density.

It has the rests of the Fokker–Planck equation, and roughly its basins.
"""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import bisect

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.equilibrium.gibbs import GibbsFamily

_HORIZON = 1e5
_NEAR = 1e-3


def relaxed(
    family: GibbsFamily, start: Floats, goes_on: Callable[[Floats], float]
) -> Floats | None:
    """Where the flow from `start` ends; None if `goes_on` falls to 0 on the way."""

    def stop(_: float, Q: Floats) -> float:
        return goes_on(Q)

    poll()
    stop.terminal = True  # type: ignore[attr-defined]
    run = solve_ivp(
        lambda _, Q: family(Q).overlap - Q, (0, _HORIZON), start, "LSODA", events=stop, atol=1e-8
    )
    return None if run.status else run.y[:, -1]


def basin_edge(family: GibbsFamily, rest: Floats, source: int) -> float:
    """The overlap with `source` alone from which on the flow leads to `rest`; 0 if any does."""
    on_axis = rest * np.eye(len(rest))[source]

    def distance(Q: Floats) -> float:
        return float(abs(Q - rest).max() - _NEAR)

    def arrives(share: float) -> bool:
        start = share * on_axis
        return distance(start) <= 0 or relaxed(family, start, distance) is None

    if arrives(0):
        return 0.0
    share = bisect(lambda x: arrives(x) - 0.5, 0, 1, xtol=_NEAR) if arrives(1) else 1
    return float(share * rest[source])
