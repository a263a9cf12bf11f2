"""How many components are recovered, against the learning rate."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import finite_array, refusal
from meanfield_pde._support.cores import worker_count
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde._support.progress import progress_bar
from meanfield_pde._support.threads import Team
from meanfield_pde.analysis.density_ending import DEFAULT_TOL, Aim
from meanfield_pde.analysis.ending import Ending
from meanfield_pde.analysis.largest_rate import DensityRates, OverlapRates
from meanfield_pde.analysis.learnability import critical_taus
from meanfield_pde.errors import AccuracyWarning, RunError
from meanfield_pde.model.problem import Problem, require_problem
from meanfield_pde.storage.layout import Variables, make_result

_ODE_RATES, _DENSITY_RATES = 40, 12


def staircase(
    problem: Problem,
    taus: ArrayLike | None = None,
    *,
    level: float = 0.9,
    method: str = "auto",
    tol: float = DEFAULT_TOL,
    workers: int | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Count the recovered components at each τ, for lone estimates and for the problem's start.

    Parameters
    ----------
    problem : Problem
        Its own τ plays no part.
    taus : (tau,), optional
        Increasing learning rates. By default 40, or 12 with a penalty, evenly spaced in log τ, from
        a hundredth of the largest critical τ to just above it.
    level, method, tol, workers, progress
        As for `competition`. With a penalty, `tol` is also the relative error of ``tau_max``.

    Returns
    -------
    xarray.Dataset
        ``decoupled`` (tau)
            How many sources have a ``critical_tau`` (source) above τ, and k at most.
        ``recovered`` and ``error`` (tau); ``final_source``, ``runaway`` and ``arrival_time``
        (tau, estimate)
            As `competition` gives them.
        ``tau_max``, ``tau_max_error``
            The largest τ at which every estimate recovers a source of its own: the last of `taus`
            that does, refined upward by bisection. If none does, the smallest is halved up to
            eight times, or twice with a penalty, and failing that the value is NaN.

    Raises
    ------
    RunError
        On Ctrl-C, or if a run fails. `partial` holds the rates that are done, which are the
        largest, and NaN for ``tau_max``.
    """
    problem = require_problem(problem)
    aim, workers = Aim.checked(problem, method, tol, level), worker_count(workers)
    given = None if taus is None else _checked_rates(taus)
    with interruptible("staircase"):
        critical = critical_taus(problem)
    rates = _default_rates(problem, critical) if given is None else given
    ends: list[Ending] = []

    def result(tau_max: float = np.nan, error: float = np.nan) -> xr.Dataset:
        done = rates[len(rates) - len(ends) :]
        variables = {
            "decoupled": ("tau", np.minimum((critical > done[:, None]).sum(axis=1), problem.k)),
            **_stacked(ends, with_error=problem.regularizer is not None),
            "critical_tau": ("source", critical),
            "tau_max": ((), tau_max),
            "tau_max_error": ((), error),
        }
        settings = {"taus": rates, **aim.settings(problem)}
        return make_result("staircase", problem, settings, variables, {"tau": done})

    with (
        interruptible("staircase", lambda: result() if ends else None),
        Team(workers) as team,
        progress_bar("staircase", len(rates) + 1, progress) as bar,
    ):
        runs = (
            DensityRates(problem, aim, team)
            if problem.regularizer
            else OverlapRates(problem, aim.level)
        )
        try:
            for tau in rates[::-1]:  # the cheapest first
                ends.insert(0, runs.ending(tau))
                ends[0].warn(problem.replace(tau=tau))
                bar.update(1)
            tau_max, error = runs.largest(rates, [end.recovered == problem.k for end in ends])
        except RunError as stop:
            raise RunError(str(stop), result() if ends else None) from None
    if problem.regularizer and error > aim.tol * tau_max:
        message = f"tau_max reached a relative error of {error / tau_max:.1e}, not tol = {tol:g}."
        warnings.warn(message, AccuracyWarning, stacklevel=2)
    return result(tau_max, error)


def _checked_rates(taus: ArrayLike) -> Floats:
    rates = finite_array("taus", taus, 1)
    if rates[0] <= 0 or (np.diff(rates) <= 0).any():
        raise refusal("taus", rates, "give increasing learning rates above 0")
    return rates


def _default_rates(problem: Problem, critical: Floats) -> Floats:
    largest = critical[np.isfinite(critical)].max(initial=0) or problem.tau
    count = _DENSITY_RATES if problem.regularizer else _ODE_RATES
    return np.asarray(largest * np.geomspace(0.01, 1.05, count))


def _stacked(ends: list[Ending], with_error: bool) -> Variables:
    both = "tau", "estimate"
    variables = {
        "recovered": ("tau", np.array([end.recovered for end in ends])),
        "final_source": (both, np.array([end.source for end in ends])),
        "runaway": (both, np.array([end.runaway for end in ends])),
        "arrival_time": (both, np.array([end.arrival for end in ends])),
    }
    return variables | ({"error": ("tau", [end.error for end in ends])} if with_error else {})
