"""The covariance of Q without a penalty: Σ/n, where

    dΣ/dt = J Σ + Σ Jᵀ + Cov(Δ)        Σ(0) = 0

along the overlap ODE, whose Jacobian is J. Each half of a step is exact for the J and Cov(Δ) of
its outer end. That is of second order, and any long step ends on the right steady covariance.
"""

from collections.abc import Callable, Iterator
from math import nextafter

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.finite_n.spread.escape import Escapes
from meanfield_pde.finite_n.spread.linear_process import MOST_ESCAPED, Prediction, Propagator
from meanfield_pde.finite_n.spread.path import Path
from meanfield_pde.finite_n.spread.probes import Probes
from meanfield_pde.model.problem import Problem

_GROWTH = 0.3  # of the largest spread's logarithm, in a step
_FIRST_STEP = 1e-3  # of the time scale
_SHORTEST_STEP = 1e-9  # of the time
_LARGEST_VARIANCE = 1e100  # at a saddle it grows without end


def lyapunov_prediction(
    problem: Problem, times: Floats, n: int, report: Callable[[float], object]
) -> Prediction:
    """Return the spread in dimension n. `report` gets the share of the time that is done."""
    asked, nodes, covariances = set(times.tolist()), [], []
    for time, covariance, is_linear in _steps(problem, times, n):
        nodes.append((time, covariance.diagonal().copy(), is_linear))
        covariances += [covariance] * (time in asked)
        report(time and time / times[-1])
    at, variance, linear = map(np.array, zip(*nodes, strict=True))
    return Prediction(at, variance, linear, np.array(covariances))


def _steps(problem: Problem, times: Floats, n: int) -> Iterator[tuple[float, Floats, bool]]:
    """Yield the time, Σ/n and whether it holds, at t = 0 and after each step. Steps hit `times`."""
    path, size = Path(problem, times[-1], n), problem.k * problem.p
    stops = np.union1d(times, path.equation.breakpoints)
    time, dt = 0.0, _FIRST_STEP * path.equation.time_scale
    covariance, probes = np.zeros((size, size)), Probes(path.velocity, size)
    escapes = Escapes(path)
    yield time, covariance, True
    for stop in stops[stops <= times[-1]].tolist():
        while time < stop:
            poll()
            start, end = path.at(time), min(time + dt, stop)
            while path.distance(finish := path.at(nextafter(end, time)), start) > 1:
                if end - time < _SHORTEST_STEP * end:  # a pulse of τ that its outline missed
                    break
                end = time + (dt := (end - time) * 0.6)
            J, N, kept = first = path.coefficients(start, covariance)
            with np.errstate(over="ignore", invalid="ignore"):
                flow = Propagator.over((end - time) / 2, J, N / n)
                last = path.coefficients(finish, covariance)
                flow = flow.then(Propagator.over((end - time) / 2, last.J, last.noise / n))
                before, covariance = covariance, flow.covariance(covariance)
            if not covariance.diagonal().max() < _LARGEST_VARIANCE:
                yield from ((t, before * np.nan, False) for t in times[times >= end])
                return
            probes.advance((time, finish.time), (start.Q.ravel(), finish.Q.ravel()), J, flow, kept)
            if not probes.is_lost:  # which is for good
                escapes.advance((start, first), (finish, last))
            is_linear = probes.are_linear() and escapes.share <= MOST_ESCAPED
            yield end, (covariance + covariance.T) / 2, is_linear
            time, dt = end, min(1.5 * dt, _longest_step(end - time, before, covariance))


def _longest_step(last: float, before: Floats, after: Floats) -> float:
    """Return the longest step that traces the spread, if it grows as it did in the `last` step."""
    old, new = before.diagonal().max(), after.diagonal().max()
    growth = abs(np.log(new / old)) / 2 if old > 0 and new > 0 else 0
    return float(last * _GROWTH / growth) if growth > 1e-9 else np.inf
