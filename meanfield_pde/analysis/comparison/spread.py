"""How far one run's moments stray from the limit, if the theory is right.

That is read off some runs of the theory's problem, at the simulation's n where that is cheap. They
show a skewed law too, as on the way out of a saddle, and runs that end elsewhere. With a score they
take long steps. A rule has none of those, so its runs are SGD's, in a small dimension.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.analysis.comparison.alignment import judged_moments
from meanfield_pde.analysis.comparison.zeros import run_shares
from meanfield_pde.errors import InputError, MeanFieldError
from meanfield_pde.finite_n.ensemble import overlap_runs
from meanfield_pde.finite_n.long_steps.tails import least_n, rarity
from meanfield_pde.finite_n.spread.sampled import (
    LARGEST_REFERENCE,
    STEP_TOL,
    least_dimension,
    whole_steps,
)
from meanfield_pde.model.problem import Problem, is_free, missing_functions, schedules_of
from meanfield_pde.sgd.simulate import simulate
from meanfield_pde.storage.layout import stored_problem, stored_settings
from meanfield_pde.storage.stages import changes_its_problem

_ENOUGH_RUNS = 30  # the spread of so many is nearly as sharp as a predicted one
_RUNS, _SEED = 100, 2**70  # no simulation that is judged has their starts
_LARGEST_N = 4000  # beyond it the spread is scaled by 1/√n
_LARGEST_FOR_LARGE_SAMPLES = 32_000  # where all the runs cost as much as one of SGD
_LARGEST_SIMULATED = 1000  # where all the runs cost thrice as much as `simulate` by default
_LARGEST_SCALED = 0.1  # a spread above this has saturated, and does not scale
_FARTHEST = 3.0  # no run lies further out, in the spread that is used
_EXACT_START = 1e-5
_FEW_STEPS = 20  # the sum of so few is far from normal, so a variance is widened there
_GAUSSIAN_KURTOSIS = 3  # rarer large values make as many times more steps count as few


class Spread(NamedTuple):
    variance: Floats  # (time, estimate, entry)
    freedom: Floats  # (time,): its degrees, and 0 where nothing is predicted
    lacking: str = ""  # why, if so
    of_zeros: Floats | float = 0.0  # (time,): the variance of the share of exact zeros


def predicted_spread(pde: xr.Dataset, sgd: xr.Dataset) -> Spread:
    """Return the spread of the `judged_moments`, for results that are `comparable`."""
    n, times = stored_settings(sgd)["n"], pde["time"].to_numpy()

    def nothing(reason: str) -> Spread:
        return Spread(np.zeros(pde["moments"].shape), np.zeros(len(times)), reason)

    # A user's runs are taken to start off Q₀, unless they show t = 0 and are exact there.
    is_inexact = sgd.attrs["kind"] == "from_estimates" and not sgd["start_gap"] < _EXACT_START
    if "Q_std" in pde and (other := stored_settings(pde)["n"]) != n:
        raise InputError(f"pde is for n = {other} and sgd has n = {n}: give both the same n.")
    if "Q_std" in pde and not is_inexact:
        variance, freedom = pde["Q_std"].fillna(0) ** 2, (_RUNS - 1.0) * pde["is_linear"]
        few = _FEW_STEPS * max(1, rarity(stored_problem(pde)) / _GAUSSIAN_KURTOSIS)
        variance = variance * (1 + few / (n * pde["time"]).clip(min=0.5))
        return Spread(
            variance.to_numpy(), freedom.to_numpy(), "it is too large for a linear theory"
        )
    if sgd.sizes["run"] >= _ENOUGH_RUNS:
        return nothing("")
    problem = stored_problem(pde)
    if changes_its_problem(pde):
        return nothing("the theory ran in stages with different keys")
    if missing_functions(problem):
        needed = " and runs that show exactly Q₀ at t = 0" * is_inexact
        remedy = f"with a user-defined function that takes a result of fluctuations{needed}"
        return nothing(remedy if problem.score else "a result does not store your function")
    dimension, largest = min(n, least_dimension(problem)), _LARGEST_SIMULATED
    if problem.score:
        # Large samples saturate, so their spread scales only from where they are small.
        small_from = least_n(problem, schedules_of(problem, times.max()), STEP_TOL)
        usual = math.ceil(np.clip(small_from, _LARGEST_N, _LARGEST_FOR_LARGE_SAMPLES))
        dimension, largest = max(min(n, usual), dimension), LARGEST_REFERENCE
    elif is_inexact and problem.initial.spread.any():
        return nothing("the runs do not show exactly the theory's start at t = 0")
    if dimension > largest:
        return nothing("the prior has too rare rows")
    reference = _reference_runs(problem, tuple(times.tolist()), dimension, is_inexact)
    if reference is None:
        failure = "the long steps of ensemble miss their tolerance"
        return nothing(failure if problem.score else f"runs at n = {dimension} fail")
    found, zeros = reference
    if "second_moment" not in pde:
        found = found[:, :, pde["estimate"].to_numpy() - 1][..., pde["source"].to_numpy() - 1]
    spread = _spread(found)
    holds = (dimension == n) | (spread <= _LARGEST_SCALED * moment_sizes(pde)).all((1, 2))
    reason = "the path passes too near a saddle" if problem.score else "runs stray too far"
    of_moments, of_zeros = (each**2 * dimension / n for each in (spread, _spread(zeros)))
    return Spread(of_moments, (_RUNS - 1.0) * holds, reason, of_zeros)


def _spread(runs: Floats) -> Floats:
    return np.asarray(np.maximum(runs.std(0, ddof=1), abs(runs - runs.mean(0)).max(0) / _FARTHEST))


def moment_sizes(pde: xr.Dataset) -> Floats:
    """Return the scale of each of the theory's moments: 1, or more where S has grown past 1."""
    sizes, p = np.ones(pde["moments"].shape), pde.sizes["source"]
    if "second_moment" in pde:
        sizes *= pde["second_moment"].to_numpy().max((1, 2), initial=1, keepdims=True)
        sizes[..., :p] **= 0.5
    return sizes


@lru_cache(maxsize=8)
def _reference_runs(
    problem: Problem, times: tuple[float, ...], n: int, inexact_start: bool
) -> tuple[Floats, Floats] | None:
    """Return each run's `judged_moments` and share of zeros, or None if they cannot be trusted."""
    steps, entries = np.unique(whole_steps(np.array(times), n), return_inverse=True)
    keywords: dict[str, Any] = {"n": n, "runs": _RUNS, "seed": _SEED, "progress": False}
    zeros = np.zeros((_RUNS, len(steps)))
    with collecting_warnings() as caught:
        try:
            if problem.score:
                found = overlap_runs(
                    problem, steps / n, tol=STEP_TOL, inexact_start=inexact_start, **keywords
                )
            else:
                method = "full" if problem.regularizer else "reduced"
                runs = simulate(problem, steps / n, bins=[-1, 1], method=method, **keywords)
                S = runs["second_moment"].to_numpy() if is_free(problem) else None
                found = judged_moments(runs["Q"].to_numpy(), S)
                zeros = run_shares(runs) if "zero_mass" in runs else zeros
        except MeanFieldError as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            return None
    return None if caught else (found[:, entries], zeros[:, entries])
