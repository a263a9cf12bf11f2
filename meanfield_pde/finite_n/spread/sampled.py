"""The covariance of Q under a penalty, where Q has no closed equation.

It is that of many runs by long steps in a reference dimension, scaled by 1/n. Fewer runs in a
smaller one show how far that scaling holds: the first correction to a spread is O(1/n), relative.

To first order a source that has no overlap counts by its variance alone. If its large values are
rare, that holds only far beyond any reference dimension. So a Gaussian source stands in for it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde._support.callers import warn
from meanfield_pde._support.limits import require_memory
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.errors import InputError
from meanfield_pde.finite_n.ensemble import overlap_runs
from meanfield_pde.finite_n.long_steps.tails import large_values
from meanfield_pde.finite_n.spread.linear_process import MOST_ESCAPED, Prediction
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.stepwise import nearest_steps

STEP_TOL = 0.2  # a bias of the mean hardly shows in the spread
LARGEST_REFERENCE = 200_000

_LEAST_N, _ROWS_A_COMPONENT = 500, 10
_RATIO, _REFINEMENTS = 4, 2  # of the two dimensions, and how often both may grow by it
_SHARE_OF_RUNS = 0.4  # in the smaller one
_TOLERANCE, _CHANCE = 0.1, 3.0  # a correction above this, and so many standard errors, fails
_ASTRAY = 3.0  # spreads, from the runs' mean to the limit
_ESCAPED_SPREADS, _ESCAPED_GAP = 5.0, 0.3  # a run beyond both is in no tail of the linear law
_RARE = 30  # a kurtosis
# Bounds on a source's large values times an overlap. Up to the first, the overlap counts as none.
# Up to the second, a spread of that size changes the noise of a cubic score by under 15%.
_UNFELT, _HARDLY_FELT = 0.02, 0.3
_NODES = 30  # evenly in time, and as many evenly along the path
_FAINT = 1e-10  # a spread of rounding


def least_dimension(problem: Problem) -> int:
    """Return a dimension in which U stands for the prior, and the spread scales like 1/√n."""
    return max(_LEAST_N, 20 * (problem.k + problem.p), _rows_for_the_prior(problem))


def _rows_for_the_prior(problem: Problem) -> int:
    """Return how many rows U needs to show all the prior. Without a penalty Q does not feel it."""
    if problem.regularizer is None:
        return 0
    prior = problem.prior
    rarest = 1.0 if prior.law else prior.weights.min()
    return math.ceil(max(2 / rarest, _ROWS_A_COMPONENT / (prior.weights @ prior.support).min()))


def whole_steps(times: Floats, n: int) -> Integers:
    """Return the nearest steps, but at least 1 after t = 0, since a spread of 0 does not scale."""
    return np.maximum(nearest_steps(times, n), times > 0)


class _Level(NamedTuple):
    n: int
    Q: Floats  # (run, node, k p)
    doubts: list[str]  # what the long steps warned of

    @property
    def scaled_spread(self) -> Floats:
        return np.asarray(self.Q.std(0, ddof=1) * math.sqrt(self.n) + _FAINT)

    @property
    def relative_variance(self) -> Floats:
        """The relative variance of that spread. Heavy tails count up to twice a normal law's."""
        squares = (self.Q - self.Q.mean(0)) ** 2 + _FAINT**4
        kurtosis = (squares**2).mean(0) / squares.mean(0) ** 2
        return np.asarray((kurtosis.clip(3, 5) - 1) / (4 * len(self.Q)))


class Sampling:
    def __init__(self, problem: Problem, times: int, runs: int, seed: int, workers: int) -> None:
        """Refuse, before any work, what could not be sampled."""
        self._problem, self._runs, self._seed, self._workers = problem, runs, seed, workers
        self._least = least_dimension(problem)
        if self._least * _RATIO > LARGEST_REFERENCE:
            raise InputError(
                f"prior has rows so rare that they need n ≥ {self._least:,}, and fluctuations "
                f"samples up to {LARGEST_REFERENCE // _RATIO:,}: use ensemble at your n."
            )
        numbers = 4 * runs * (times + 2 * _NODES) * problem.k * (problem.p + problem.k)
        require_memory(8 * numbers, f"Q in {runs:,} runs", "lower runs, or ask for fewer times")

    def prediction(
        self, limit: xr.Dataset, n: int, report: Callable[[float], object]
    ) -> Prediction:
        """Return the spread about the theory's `limit`. `report` gets the share of work done."""
        times = limit["time"].to_numpy()
        nodes = np.union1d(times, _nodes_along(limit["Q_path"]))
        asked = nodes.searchsorted(times)
        Q = limit["Q_path"].interp(path_time=nodes) if times[-1] else limit["Q"]
        error = float(limit["error"].max()) if "error" in limit else 0.0
        large_if_replaced = _rare_without_overlap(self._problem, limit["Q_path"].to_numpy())
        problem = _with_gaussians(self._problem, large_if_replaced > 0)
        # The smaller dimension is n itself if that is small, as far as the prior allows.
        # Escapes over a barrier are far rarer in a larger one.
        fewest = _rows_for_the_prior(self._problem) // 2
        small = self._level(problem, nodes, max(min(n, self._least), fewest), _SHARE_OF_RUNS)
        report(0.1)
        large = self._level(problem, nodes, self._least * _RATIO, 1)
        for left in range(_REFINEMENTS, -1, -1):
            is_linear = _scales(small, large, n)
            for level in small, large:
                is_linear &= _stays_near(level, large, Q.to_numpy(), error)
            finer = large.n * _RATIO
            if is_linear[asked].all() or not left or small.n >= n or finer > LARGEST_REFERENCE:
                break
            report(1 - left / (_REFINEMENTS + 1))
            small = large if n >= large.n else self._level(problem, nodes, n, _SHARE_OF_RUNS)
            large = self._level(problem, nodes, finer, 1)
        for doubt in large.doubts:
            warn(doubt)
        scaled = (large.Q - large.Q.mean(0)) * math.sqrt(large.n / n / (len(large.Q) - 1))
        variance = (scaled**2).sum(0)
        if large_if_replaced.any():
            felt = np.sqrt(variance) * np.tile(large_if_replaced, problem.k)
            is_linear &= felt.max(axis=1) <= _HARDLY_FELT
            if fewest <= n <= self._least * _RATIO**2 and is_linear[asked].any():
                actual = self._level(self._problem, nodes, n, _SHARE_OF_RUNS)
                is_linear &= _stays_near(actual, large, Q.to_numpy(), error)
        at_times = scaled[:, asked]
        covariance = np.einsum("rti,rtj->tij", at_times, at_times)
        return Prediction(nodes, variance, is_linear, covariance)

    def _level(self, problem: Problem, nodes: Floats, n: int, share: float) -> _Level:
        runs, seed = round(share * self._runs), self._seed + (n << 64)  # levels share no draws
        times = whole_steps(nodes, n) / n
        with collecting_warnings() as caught:
            Q = overlap_runs(
                problem, times, n=n, runs=runs, seed=seed, tol=STEP_TOL, workers=self._workers
            )
        # The rounding matters only in the first steps, where the variance grows like t.
        Q, ratio = Q.reshape(*Q.shape[:2], -1), nodes / np.where(times, times, 1)
        Q = Q.mean(0) + (Q - Q.mean(0)) * np.sqrt(ratio)[:, None]
        return _Level(n, Q, [message for _, message in caught])


def _rare_without_overlap(problem: Problem, path: Floats) -> Floats:
    """Return the large values of each source, or 0 unless they are rare and Q's path is clear."""
    sizes = large_values(problem)
    is_rare = sizes**2 > _RARE * np.array([source.variance for source in problem.sources])
    return np.where(is_rare & (abs(path).max(axis=(0, 1)) * sizes < _UNFELT), sizes, 0)


def _with_gaussians(problem: Problem, is_replaced: Booleans) -> Problem:
    changes = {
        f"sources.{index}": {"kind": "gaussian", "variance": problem.sources[index].variance}
        for index in np.flatnonzero(is_replaced)
    }
    return problem.replace(changes) if changes else problem


def _nodes_along(path: xr.DataArray) -> Floats:
    times, Q = path["path_time"].to_numpy(), path.to_numpy()
    length = np.append(0, abs(np.diff(Q, axis=0)).max(axis=(1, 2)).cumsum())
    even = np.linspace(0, 1, _NODES + 1)
    return np.union1d(even**2 * times[-1], np.interp(even * length[-1], length, times))


def _scales(small: _Level, large: _Level, n: int) -> Booleans:
    """Return at each node whether the correction to every spread is small, at n and in `large`."""
    gap = abs(np.log(small.scaled_spread / large.scaled_spread))
    chance = -ndtri(ndtr(-_CHANCE) / gap.shape[1])  # the entries share the risk of a false alarm
    beyond_chance = gap - chance * np.sqrt(small.relative_variance + large.relative_variance)
    lever = 1 / min(n, large.n) / (1 / small.n - 1 / large.n)
    return np.asarray(((beyond_chance <= 0) | (gap * lever <= _TOLERANCE)).all(axis=1))


def _stays_near(level: _Level, large: _Level, Q: Floats, error: float) -> Booleans:
    """Return at each node whether the runs are centred on the limit Q, and hardly any has escaped.

    Runs that all leave the limit's basin may scale as they should, about another path. A few that
    leave may not widen the spread beyond its chance.
    """
    gaps = level.Q - Q.reshape(len(Q), -1)
    is_centred = abs(gaps.mean(0)) - error - 1e-3 <= _ASTRAY * level.Q.std(0)
    far = np.maximum(_ESCAPED_SPREADS * large.scaled_spread / math.sqrt(level.n), _ESCAPED_GAP)
    escaped = (abs(gaps) > far).any(axis=2).mean(0)
    return np.asarray(is_centred.all(axis=1) & (escaped <= MOST_ESCAPED))
