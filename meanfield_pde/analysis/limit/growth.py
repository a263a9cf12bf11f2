"""The signal-to-noise ratio over time: ds/dt = rate(s).

s may stand still, grow exponentially, or become infinite at a finite time. So both t and log s are
integrated, along the length ℓ of their curve: dℓ = dt/T + d log s.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize.elementwise import find_root
from scipy.special import expit

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.errors import RunError

_LARGEST = 705.0  # log s, beyond which s counts as infinite


def log_snr(rate: Callable[[float], float], first: float, times: Floats, rtol: float) -> Floats:
    """Return log s at the `times`, in any order, from log s = `first` at t = 0.

    `rate` maps log s to log ds/dt.
    """
    end = float(times.max())
    if end == 0 or first >= _LARGEST:
        return np.full(len(times), first)

    def direction(_: float, state: Floats) -> tuple[float, float]:
        poll()
        log_s = first + max(state[1], 0)
        steepness = rate(log_s) - log_s + math.log(end)
        return expit(-steepness), expit(steepness)

    def remaining(_: float, state: Floats) -> float:
        return float(min(1 + 1e-9 - state[0], _LARGEST - first - state[1]))

    remaining.terminal = True  # type: ignore[attr-defined]
    least = max(direction(0, np.zeros(2))[0], 1e-100)
    curve = solve_ivp(
        direction, (0, math.inf), [0, 0], "DOP853", dense_output=True, events=remaining,
        first_step=0.05, rtol=rtol, atol=[rtol * least / 10, rtol / 10],
    )  # fmt: skip
    if not curve.success:
        raise RunError(f"The limit's equation could not be integrated: {curve.message}")
    shares, reached = times / end, np.maximum.accumulate(curve.y[0])
    step = reached.searchsorted(shares).clip(1, len(reached) - 1)
    low, high = curve.t[step - 1], curve.t[step]
    found = find_root(
        lambda x, share: curve.sol(x)[0] - share, (low, high), args=(shares,),
        tolerances={"xatol": rtol / 100},
    )  # fmt: skip
    # A root on a step's end may lose its bracket to rounding.
    lengths = np.where(found.success, found.x, np.where(found.f_bracket[0] > 0, low, high))
    return np.where(shares > reached[-1], np.inf, first + np.maximum(curve.sol(lengths)[1], 0))
