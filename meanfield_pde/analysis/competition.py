"""Where the overlap ODE takes each estimate in the end, and when."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import brentq

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.checks import positive_number, refusal
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde.analysis.rest import Rest, until_rest
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equations.trajectory import Segment
from meanfield_pde.errors import AccuracyWarning
from meanfield_pde.model.problem import Problem
from meanfield_pde.overlap.trajectory import OverlapTrajectory, require_no_penalty
from meanfield_pde.storage.layout import make_result

_AT_REST = 1e-5  # a change of Q, after which far less is still to come
_HORIZON = 1e4  # in units of the slowest time scale, on which a small overlap is forgotten
_FORGOTTEN = 1e-3
_SAMPLES = np.linspace(0, 1, 33)  # of each segment


class Ending(NamedTuple):
    Q: Floats  # (k, p), at rest
    source: Integers  # (k,): counted from 1, and 0 for none
    arrival: Floats  # (k,)
    peak: Floats  # (k, p)
    rest: Rest
    time: float  # how far the run went
    change: float  # of Q, over the second half of that

    @property
    def recovered(self) -> int:
        return len(set(self.source) - {0})

    def warn_if_moving(self, tau: float) -> None:
        if self.rest is Rest.UNDECIDED:
            warnings.warn(
                f"At tau = {tau:g} the overlaps had not come to rest by t = {self.time:g}; "
                "their values then stand for the final ones.",
                AccuracyWarning,
                stacklevel=3,
            )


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
    with interruptible("competition"):
        end = ending(OnlineICA(problem), level)
    end.warn_if_moving(problem.tau)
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


class _Milestones:
    """Each overlap's last value, its largest size, and when that first reached `level`."""

    def __init__(self, start: Floats, level: float) -> None:
        self.Q, self.peak, self._level = start, abs(start), level
        self.arrival = np.where(self.peak >= level, 0.0, np.nan)

    def watch(self, segment: Segment) -> None:
        times = segment.start + (segment.end - segment.start) * _SAMPLES
        Q = segment.Q(times)
        self.Q, self.peak = Q[-1], np.maximum(self.peak, abs(Q).max(axis=0))
        for i, j in np.argwhere(np.isnan(self.arrival) & (self.peak >= self._level)):
            after = times[np.argmax(abs(Q[:, i, j]) >= self._level)]
            self.arrival[i, j] = self._crossing(segment, (i, j), after)

    def _crossing(self, segment: Segment, entry: tuple[int, int], after: float) -> float:
        def excess(time: float) -> float:
            return float(abs(segment.Q(np.array([time]))[0][entry]) - self._level)

        return after if after == segment.start else float(brentq(excess, segment.start, after))


def ending(equation: OnlineICA, level: float = 0.9, tolerance: float = 1e-10) -> Ending:
    """Run until the overlaps rest."""
    trajectory = OverlapTrajectory(equation, tolerance)
    seen = _Milestones(equation.initial_overlap, level)
    slowest = 1 / equation.forgetting_rate()
    rest = until_rest(trajectory, slowest, _HORIZON * slowest, _AT_REST, seen.watch)
    sizes = abs(seen.Q)
    nearest, largest = sizes.argmax(axis=1), sizes.max(axis=1)
    decided = (largest > _FORGOTTEN) & ((2 * sizes > largest[:, None]).sum(axis=1) == 1)
    arrival = np.where(decided, seen.arrival[np.arange(len(sizes)), nearest], np.nan)
    return Ending(
        seen.Q,
        (nearest + 1) * decided,
        arrival,
        seen.peak,
        rest,
        trajectory.time,
        trajectory.change,
    )
