"""The axes of a result: its times, its bins, and whether it fits in memory."""

import math

import numpy as np
from numpy.typing import ArrayLike

from meanfield_pde._support import checks
from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.limits import MAX_BINS, require_memory
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, is_free, missing_functions, schedules_of, table_of
from meanfield_pde.storage.pilot import largest_moments

PATH_POINTS = 501

# A result is held as masses, as densities, and once more while it is pooled or saved.
_COPIES_OF_A_RESULT = 3
_MOST_DEFAULT_BINS = {1: 1000, 2: 200, 3: 48}
_MOST_MARGINAL_BINS = 200
_MOST_PAIR_NUMBERS = 3e7
# All but about 1e-5 of the start's noise lies within so many standard deviations.
_TAIL = {"gaussian": 4.5, "uniform": 4.5, "laplace": 8.0}
_SHARE_OF_GIVEN_ENTRIES = 0.99
_LARGEST_STABLE_RATE = 1.9  # near τ = 2 a free estimate outgrows any bins
_RATE_AFTER_A_WARM_UP = 0.01  # a usual one, for a function that begins at 0
_PILOT_MARGIN = 1.1
_LONGEST_TEACHER = 10  # logistic regression nears a larger gain only after a very long time


def output_times(problem: Problem, times: ArrayLike | None) -> Floats:
    """Return the checked, increasing times, by default those of the problem's [output]."""
    if times is None:
        times = table_of(problem, "output").get("times")
    if times is None:
        raise InputError(
            "times is missing: give times = [0, 100], say, in the call or under [output]."
        )
    return checks.increasing_times("times", times)


def path_times(first: float, last: float) -> Floats:
    """Return the even part of `path_time`, the axis of `Q_path` and `R_path`."""
    return np.linspace(first, last, PATH_POINTS if last > first else 1)


def finer_path_times(
    first: float, last: float, starts: Floats, ends: Floats, spacings: Floats
) -> Floats:
    """Return the times to add to the even ones, for these `spacings` from `starts` to `ends`.

    They come from halving the even intervals, so different results have most of theirs in common.
    """
    even, times = (last - first) / (PATH_POINTS - 1), [np.zeros(0)]
    for stretch in np.flatnonzero(spacings < even):
        parts = 2 ** math.ceil(math.log2(even / spacings[stretch]))
        low, high = (np.array([starts[stretch], ends[stretch]]) - first) / (even / parts)
        counts = np.arange(math.floor(low) + 1, math.ceil(high) + 1, dtype=float)
        times.append(first + counts[counts % parts != 0] * (even / parts))
    added = np.unique(np.concatenate(times))
    return added[added < last]


def output_edges(problem: Problem, bins: ArrayLike | None) -> Floats:
    """Return the checked bin edges, shared by all estimates. `bins` is the edges, a count or None.

    The default depends on the problem alone, so that the results of all calls align.
    """
    output = table_of(problem, "output")
    bins = output.get("bins") if bins is None else bins
    if isinstance(bins, list | tuple | range) or getattr(bins, "ndim", 0) > 0:
        return _usable("bins", checks.finite_array("bins", bins, 1, MAX_BINS + 1))
    count = None if bins is None else checks.whole_number("bins", bins, 1, MAX_BINS)
    most = _MOST_DEFAULT_BINS.get(problem.k, _MOST_MARGINAL_BINS)
    width = _peak_width(least_rate(problem))
    if "limits" in output:
        lower, upper = _usable("output.limits", output["limits"])
        count = count or min(most, 2 * math.ceil((upper - lower) / (2 * width) - 1e-9) or 2)
    else:
        upper = math.ceil(_reach(problem))
        lower, count = -upper, count or min(most, 2 * round(upper / width))
    edges = np.linspace(lower, upper, count + 1)
    edges[abs(edges) < 1e-14 * (upper - lower)] = 0  # rounding must not part an edge from a kink
    return _usable("bins", edges)


def pair_edges(problem: Problem, edges: Floats, times: int) -> Floats:
    """Return the edges of `pair_density`: `edges`, thinned out by halves until it is small."""
    planes = times * math.comb(problem.k, 2) * len(problem.prior.weights)
    while len(edges) > 2 and planes * (len(edges) - 1) ** 2 > _MOST_PAIR_NUMBERS:
        edges = np.append(edges[:-1:2], edges[-1])
    return edges


def check_result_size(problem: Problem, *, times: int, bins: int, joint: bool = True) -> None:
    """Refuse a density on `bins` bins an axis at `times` times, if it would not fit in memory."""
    atoms, k, times, bins = len(problem.prior.weights), problem.k, int(times), int(bins)
    numbers = times * atoms * (k * bins + (bins**k if joint else 0))
    require_memory(
        8 * _COPIES_OF_A_RESULT * numbers,
        f"A result with times = {times:,}, atoms = {atoms:,} and bins = {bins:,} on {k} axes",
        "ask for fewer times or bins, or use a prior with fewer atoms",
    )


def least_rate(problem: Problem) -> float:
    """Return the τ that makes the narrowest peaks, which is the least above 0.

    A function counts at t = 0, where it surely holds.
    """
    rates = schedules_of(problem, 0.0).tau.values
    return float(rates[rates > 0].min()) if rates.any() else _RATE_AFTER_A_WARM_UP


def _reach(problem: Problem) -> float:
    """Return a size that few entries of an estimate exceed at any time.

    On the sphere, x given the atom has a mean of at most q|u| and a spread of √(1 − q²) for some q.
    """
    farthest, tail = problem.prior.reach, _TAIL[problem.initial.shape]
    reach = max(math.hypot(farthest, tail), farthest + 1.5)
    if is_free(problem):
        reach = max(reach, _free_reach(problem, farthest, tail))
    if (X := problem.initial.estimates) is None:
        return reach
    # Not its largest entry, which can be √n and would leave few bins for all the others.
    return max(reach, 1.001 * float(np.quantile(abs(X), _SHARE_OF_GIVEN_ENTRIES)))


def _free_reach(problem: Problem, farthest: float, tail: float) -> float:
    """Return the reach of estimates whose scale is free, and which approach the components.

    Steps of size τ on a quadratic loss of curvature 1 turn a noise of variance σ² into a variance
    of σ²τ/(2 − τ) in x. The start's distance from the components adds to that noise at first.
    """
    start, rule = problem.initial, table_of(problem, "rule")
    if problem.user_rule and not missing_functions(problem):
        tau = float(schedules_of(problem, 0.0).tau.values.max()) or _RATE_AFTER_A_WARM_UP
        overlap, spread = largest_moments(problem, tau)
        return _PILOT_MARGIN * (overlap * farthest + tail * spread)
    sigma, length = rule.get("noise", 0.0), min(max(rule.get("gain", 1), 1), _LONGEST_TEACHER)
    tau = min(float(schedules_of(problem, 0.0).tau.values.max()), _LARGEST_STABLE_RATE)
    overlap, gain = float(np.linalg.norm(start.overlap, 2)), tau / (2 - tau)
    of_start = float(np.linalg.norm(start.spread, 2))
    of_steps = math.sqrt(gain * sigma**2 + min(gain, 1) * (1 + overlap) ** 2)
    spread = math.hypot(tail * of_start, _TAIL["gaussian"] * of_steps)
    return float(max(length, overlap) * farthest + spread)


def _peak_width(tau: float) -> float:
    """Return a round width that is no more than that of the final peaks, about 0.6 √τ."""
    widths = (0.1, 0.05, 0.025, 0.02, 0.01)
    return next((width for width in widths if width <= 0.6 * math.sqrt(tau)), widths[-1])


def _usable(name: str, edges: Floats) -> Floats:
    if len(edges) < 2:
        raise checks.refusal(name, edges, "give a count of bins, or at least two edges")
    checks.increasing(name, edges)
    if abs(edges).max() > 1e12 or np.diff(edges).min() < 1e-12:
        raise checks.refusal(name, edges, "give edges within ±1e12 and at least 1e-12 apart")
    return edges
