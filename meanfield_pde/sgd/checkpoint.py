"""The end of an earlier simulation, from which its runs go on."""

from typing import Any, NamedTuple

import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.sgd.components import Components
from meanfield_pde.storage.continuation import require_same_shape, require_state
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.stages import start_record


class EarlierRuns(NamedTuple):
    time: float
    n: int
    Q: Floats  # (run, k, p)
    X: Floats | None  # (run, k, n), for the full chain
    components: Components | None
    record: dict[str, Any]  # what reruns the earlier result


def read_earlier_runs(start: xr.Dataset, kind: str, problem: Problem, method: str) -> EarlierRuns:
    """Refuses a result that this call, problem and method cannot continue."""
    if "Q" not in start or start.Q.dims != ("run", "time", "estimate", "source"):
        raise InputError(f"start is only a part of a result: give it as {kind} returned it.")
    X = components = None
    if method == "reduced":
        require_same_shape(start, problem)
    else:
        require_state(start, problem, ("state_estimates", "state_components", "state_atom"))
        X = start.state_estimates.to_numpy()
        names = "state_components", "state_atom", "state_support"
        components = Components(*(start[name].to_numpy() for name in names if name in start))
    time, n, Q = float(start.time[-1]), stored_settings(start)["n"], start.Q.to_numpy()[:, -1]
    return EarlierRuns(time, n, Q, X, components, start_record(start))
