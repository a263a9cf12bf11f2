"""How many components are recovered, against the learning rate."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import finite_array, refusal
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.analysis.competition import checked_level, ending
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equilibrium.lone_source import LoneSource
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import require_no_penalty
from meanfield_pde.storage.layout import make_result

_TOLERANCE = 1e-7  # of each run, of which only the outcome is kept
_BRACKET = 1e-4  # the relative accuracy of tau_max


def staircase(
    problem: Problem, taus: ArrayLike | None = None, *, level: float = 0.9, progress: bool = True
) -> xr.Dataset:
    """Count the recovered components at each τ, by the decoupled formula and by the full ODE.

    Parameters
    ----------
    problem : Problem
        Without a penalty. Its own τ plays no part.
    taus : (tau,), optional
        Increasing learning rates. By default 40, evenly spaced in log τ, from a hundredth of the
        largest critical τ to just above it.
    level : float
        The size of overlap that counts as arriving.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    xarray.Dataset
        ``decoupled`` (tau)
            How many sources have a ``critical_tau`` (source) above τ, and k at most.
        ``recovered`` (tau), ``final_source`` and ``arrival_time`` (tau, estimate)
            As `competition` gives them, from the problem's start.
        ``tau_max``
            The largest τ at which every estimate recovers a source of its own: the last of `taus`
            that does, refined upward by bisection. If none does, the smallest is halved up to
            eight times, and failing that the value is NaN.
    """
    problem = require_no_penalty(problem, "staircase")
    level = checked_level(level)
    rates = None if taus is None else _checked_rates(taus)
    with interruptible("staircase"):
        lone = [LoneSource(problem, source) for source in range(problem.p)]
    critical = np.array([source.critical_tau[source.side] for source in lone])
    if rates is None:
        rates = (critical.max() or problem.tau) * np.geomspace(0.01, 1.05, 40)

    equation, ends = OnlineICA(problem), []
    with interruptible("staircase"), progress_bar("staircase", len(rates) + 1, progress) as bar:
        for tau in rates:
            ends.append(ending(equation.at_rate(tau), level, _TOLERANCE))
            ends[-1].warn_if_moving(tau)
            bar.update(1)
        recovered = np.array([end.recovered for end in ends])
        # A trial so near a step that it never rests is within the bracket, whichever way it goes.
        tau_max = _largest_rate(
            lambda tau: ending(equation.at_rate(tau), level, _TOLERANCE).recovered == problem.k,
            rates,
            np.flatnonzero(recovered == problem.k).tolist(),
        )

    variables = {
        "decoupled": ("tau", np.minimum((critical > rates[:, None]).sum(axis=1), problem.k)),
        "recovered": ("tau", recovered),
        "final_source": (("tau", "estimate"), np.array([end.source for end in ends])),
        "arrival_time": (("tau", "estimate"), np.array([end.arrival for end in ends])),
        "critical_tau": ("source", critical),
        "tau_max": ((), tau_max),
    }
    settings = {"taus": rates, "level": level}
    return make_result("staircase", problem, settings, variables, {"tau": rates})


def _checked_rates(taus: ArrayLike) -> Floats:
    rates = finite_array("taus", taus, 1)
    if rates[0] <= 0 or (np.diff(rates) <= 0).any():
        raise refusal("taus", rates, "give increasing learning rates above 0")
    return rates


def _largest_rate(succeeds: Callable[[float], bool], rates: Floats, successes: list[int]) -> float:
    if successes:
        low = float(rates[successes[-1]])
        high = float(rates[rates > low].min(initial=np.inf))
    else:
        low = next(filter(succeeds, rates[0] / 2.0 ** np.arange(1, 9)), np.nan)
        high = 2 * low
    while high > low * (1 + _BRACKET):
        trial = min(2 * low, (low + high) / 2)
        low, high = (trial, high) if succeeds(trial) else (low, trial)
    return low
