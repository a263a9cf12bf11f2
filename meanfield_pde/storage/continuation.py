"""What `solve`, `simulate` and `ensemble` ask of an earlier result that they continue."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, is_free, table_of
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.migration import is_outdated, outdated_error
from meanfield_pde.storage.record import json_table


def require_state(start: xr.Dataset, problem: Problem, names: Iterable[str]) -> float:
    """Return the last time of `start`, if it has the state `names` then and the same prior."""
    if is_outdated(start):
        raise outdated_error()
    whole = all(name in start for name in (*names, "state_time", "u", "weight", "Q", "time"))
    if not whole or start.state_time != start.time.max():
        raise InputError(
            "start holds no state for its last time: give a whole result with a density, "
            "as the call returned it."
        )
    require_same_shape(start, problem)
    require_same_prior(start, problem)
    return float(start.state_time)


def require_same_prior(start: xr.Dataset, problem: Problem) -> None:
    prior = problem.prior
    if start.u.shape != prior.atoms.shape or not (
        np.allclose(start.u, prior.atoms, 0, 1e-9)
        and np.allclose(start.weight, prior.weights, 0, 1e-9)
    ):
        raise InputError(
            "start has another prior than the problem: continue with the same one, "
            "as mf.load_problem(start) has it."
        )


def require_same_shape(start: xr.Dataset, problem: Problem) -> None:
    """Refuse a start whose estimates, in number or in scale, the problem cannot take."""
    shape = start.sizes.get("estimate"), start.sizes.get("source")
    if shape != (problem.k, problem.p):
        raise InputError(
            f"start has (k, p) = {shape} and the problem has {(problem.k, problem.p)}: "
            "continue with as many estimates and sources."
        )
    was_free = json_table(start.attrs, "problem").get("orthogonalization") == "none"
    if was_free and not is_free(problem):
        remedy = 'start had none, so its estimates are not orthonormal; continue with "none"'
        raise refusal("orthogonalization", problem.orthogonalization, remedy)


def continued_bins(start: xr.Dataset, problem: Problem, bins: ArrayLike | None) -> ArrayLike | None:
    """Return the bins of `start`, unless the call or a change to [output] asks for others."""
    before, now = json_table(start.attrs, "problem").get("output", {}), table_of(problem, "output")
    same = all(np.array_equal(before.get(key, 0), now.get(key, 0)) for key in ("bins", "limits"))
    return stored_settings(start).get("bins") if bins is None and same else bins


def require_later(times: Floats, first: float) -> None:
    if times[0] < first:
        raise refusal("times", times, f"start ends at t = {first:g}, so give none before that")
