"""One branch of a result of `steady_states`, and that branch as the start of a run."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model.functions import NotStored
from meanfield_pde.model.problem import Problem, is_free, schedules_of
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.model.start import Start
from meanfield_pde.storage.coefficients import COEFFICIENTS, stored_penalty
from meanfield_pde.storage.continuation import require_same_prior, require_same_shape
from meanfield_pde.storage.layout import require_result, stored_problem
from meanfield_pde.storage.rerun import public_call, solved_again
from meanfield_pde.storage.swept import as_point, open_keys, unpadded

_NEEDED = ("Q", "second_moment", "u", "weight", "equation_steps", "equation_margin", *COEFFICIENTS)


class StoredGibbs(NamedTuple):
    """P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x)), where Φ′ is the penalty's φ at unit strength."""

    a: float
    b: Floats  # (p,)
    t: float
    penalty: Regularizer | None


class SteadyStart(NamedTuple):
    """A steady state at t = 0. Under a penalty, several estimates have only the solver's state."""

    normal: Start  # the normal law with its moments, which it is if there is no penalty
    gibbs: StoredGibbs | None  # for one estimate under a penalty
    is_on_grids: bool  # for several


def stored_gibbs(branch: xr.Dataset) -> StoredGibbs | None:
    """Return the density of one branch of one estimate, or None if the result lacks it."""
    problem = stored_problem(branch)
    penalty = stored_penalty(branch, problem.regularizer, 0)
    is_lost = penalty is not None and isinstance(penalty.function, NotStored)
    if is_lost or not all(name in branch for name in COEFFICIENTS):
        return None
    A, B, D = (branch[name].to_numpy().ravel() for name in COEFFICIENTS)
    if len(B) < problem.p or np.isnan(D[0]):
        return None
    tau, strength = (float(schedule.last[0]) for schedule in schedules_of(problem))
    return StoredGibbs(float(A[0] / D[0]), B[: problem.p] / D[0], tau * strength / D[0], penalty)


def require_start(start: object, kind: str) -> xr.Dataset:
    """Return the argument `start` of the call `kind`: its earlier result, or a single branch."""
    start = require_result(start, None, "start")
    if start.attrs["kind"] == "sweep" and "branch" in start.coords:
        if keys := [key for key in open_keys(start) if start.sizes[key] > 1]:
            choice = dict.fromkeys(keys, 0)
            raise InputError(f"start is a sweep: choose a point, as in start.isel({choice}).")
        start = unpadded(as_point(start))
    if start.attrs["kind"] != "steady_states":
        return require_result(start, (kind, "steady_states"), "start")
    count = start["branch"].size if "branch" in start.coords else None
    if count == 0:
        raise InputError("start has no branch, since there is no steady state: give another.")
    if count != 1:
        raise InputError(
            f"start has {f'{count} branches' if count else 'lost its branch'}: choose one, as in "
            "states.sel(branch=0), which has learned most. For a command, save that selection."
        )
    return start.squeeze("branch") if "branch" in start.dims else start


def steady_start(
    branch: xr.Dataset, problem: Problem, *, needs_grids: bool
) -> tuple[xr.Dataset, SteadyStart]:
    """Return the branch, solved again if it lacks a part, and the start that it gives `problem`."""
    require_same_shape(branch, problem)
    before = stored_problem(branch)
    has_penalty = before.regularizer is not None
    is_on_grids = has_penalty and before.k > 1
    is_whole = all(name in branch for name in _NEEDED)
    if needs_grids and is_on_grids:
        is_whole &= "state_masses" in branch
    if not is_whole or (before.k == 1 and stored_gibbs(branch) is None):
        branch = solved_again(branch, public_call("steady_states"))
    require_same_prior(branch, problem)
    Q = branch["Q"].transpose("estimate", "source").to_numpy().copy()
    S = branch["second_moment"].to_numpy().copy() if is_free(before) else np.eye(before.k)
    gibbs = stored_gibbs(branch) if has_penalty and not is_on_grids else None
    return branch, SteadyStart(Start(Q, S), gibbs, is_on_grids)
