"""One branch of a result of `steady_states`."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.functions import NotStored
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.storage.coefficients import COEFFICIENTS, stored_penalty
from meanfield_pde.storage.layout import stored_problem


class StoredGibbs(NamedTuple):
    """P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x)), where Φ′ is the penalty's φ at unit strength."""

    a: float
    b: Floats  # (p,)
    t: float
    penalty: Regularizer | None


def stored_gibbs(branch: xr.Dataset) -> StoredGibbs | None:
    """Return the density of one branch of one estimate, or None if the result lacks it."""
    problem = stored_problem(branch)
    penalty = stored_penalty(branch, problem, 0)
    is_lost = penalty is not None and isinstance(penalty.function, NotStored)
    if is_lost or not all(name in branch for name in COEFFICIENTS):
        return None
    A, B, D = (branch[name].to_numpy().ravel() for name in COEFFICIENTS)
    if len(B) < problem.p or np.isnan(D[0]):
        return None
    tau, strength = (float(schedule.last[0]) for schedule in schedules_of(problem))
    return StoredGibbs(float(A[0] / D[0]), B[: problem.p] / D[0], tau * strength / D[0], penalty)
