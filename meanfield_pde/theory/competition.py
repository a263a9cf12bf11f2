"""Where the overlap ODE takes each estimate in the end, and when."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import brentq

from meanfield_pde._arrays import Floats, Integers
from meanfield_pde.errors import AccuracyWarning
from meanfield_pde.model.checks import positive_number, refusal
from meanfield_pde.model.problem import Problem
from meanfield_pde.results.layout import make_result
from meanfield_pde.theory.coefficients import MeanField
from meanfield_pde.theory.trajectory import require_no_penalty, steps

# Both are in units of the slowest rate, the one at which an overlap near 0 is forgotten.
_AT_REST = 1e-6
_HORIZON = 1e4
_FORGOTTEN = 1e-3


class Outcome(NamedTuple):
    Q: Floats  # (k, p), at rest
    source: Integers  # (k,): counted from 1, and 0 for none
    arrival: Floats  # (k,)
    peak: Floats  # (k, p)

    @property
    def recovered(self) -> int:
        return len(set(self.source) - {0})


def competition(problem: Problem, *, level: float = 0.9) -> xr.Dataset:
    """Follow the overlap ODE from the problem's start until it rests.

    Parameters
    ----------
    problem : Problem
        Without a penalty.
    level : float
        The size of overlap that counts as arriving, between 0 and 1.

    Returns
    -------
    xarray.Dataset
        ``final_source`` (estimate)
            The source that the estimate ends on. It is 0 if the estimate forgets all sources, or
            rests between several, with no overlap twice as large as the others.
        ``arrival_time`` (estimate)
            When its overlap with that source first reaches `level` in size; NaN if never.
        ``final_overlap``, ``peak_overlap`` (estimate, source)
            Q at rest, and the largest |Q| on the way.
        ``recovered``
            How many sources end with an estimate.

    See Also
    --------
    staircase : the same against τ, with the largest τ that recovers all.
    phase_portrait : the vector field and the boundary between the basins.
    """
    problem = require_no_penalty(problem, "competition")
    level = checked_level(level)
    end = outcome(MeanField(problem), problem.tau, level)
    variables = {
        "final_source": ("estimate", end.source),
        "arrival_time": ("estimate", end.arrival),
        "final_overlap": (("estimate", "source"), end.Q),
        "peak_overlap": (("estimate", "source"), end.peak),
        "recovered": ((), end.recovered),
    }
    return make_result("competition", problem, {"level": level}, variables, {})


def checked_level(value: Any) -> float:
    level = positive_number("level", value)
    if level >= 1:
        raise refusal("level", value, "give an overlap between 0 and 1")
    return level


def outcome(field: MeanField, tau: float, level: float, tolerance: float = 1e-10) -> Outcome:
    """Run at the learning rate `tau` until the overlaps rest."""
    start = field.problem.initial.overlap
    slowest = field.forgetting_rate(tau)
    peak = abs(start).ravel()
    arrival = np.where(peak >= level, 0.0, np.nan)
    for stepper in steps(field, tau, _HORIZON / slowest, tolerance):
        curve, times = stepper.dense_output(), np.linspace(stepper.t_old, stepper.t, 33)
        sizes = abs(curve(times))
        peak = np.maximum(peak, sizes.max(axis=1))
        for entry in np.flatnonzero(np.isnan(arrival) & (peak >= level)).tolist():
            after = times[np.argmax(sizes[entry] >= level)]
            arrival[entry] = _crossing(curve, entry, level, times[0], after)
        if abs(stepper.f).max() < _AT_REST * slowest:
            break
    else:
        warnings.warn(
            f"At tau = {tau:g} the overlaps still move at t = {stepper.t:g}; "
            "their values then stand for the final ones.",
            AccuracyWarning,
            stacklevel=3,
        )

    Q = stepper.y.reshape(start.shape)
    nearest, largest = abs(Q).argmax(axis=1), abs(Q).max(axis=1)
    decided = (largest > _FORGOTTEN) & ((2 * abs(Q) > largest[:, None]).sum(axis=1) == 1)
    arrival = arrival.reshape(Q.shape)[np.arange(len(Q)), nearest]
    return Outcome(
        Q, (nearest + 1) * decided, np.where(decided, arrival, np.nan), peak.reshape(Q.shape)
    )


def _crossing(curve: Any, entry: int, level: float, before: float, after: float) -> float:
    if after == before:
        return before
    return float(brentq(lambda t: abs(curve(t)[entry]) - level, before, after))
