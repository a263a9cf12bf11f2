"""Where the runs begin: at the problem's start, or where an earlier result ended."""

from typing import Any, NamedTuple

import xarray as xr

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem
from meanfield_pde.results.continuation import require_state
from meanfield_pde.results.layout import recipe, require_result, stored_settings
from meanfield_pde.sgd.components import Components


class Origin(NamedTuple):
    """The end of an earlier result."""

    time: float
    n: int
    Q: Floats  # (run, k, p)
    X: Floats | None  # (run, k, n), for the full chain
    components: Components | None
    record: dict[str, Any]  # what reruns the earlier result


def read_origin(start: xr.Dataset, problem: Problem, method: str) -> Origin:
    """Refuses a result that this problem and method cannot continue."""
    start = require_result(start, "simulate", "start")
    if "Q" not in start or start.Q.dims != ("run", "time", "estimate", "source"):
        raise InputError("start is only a part of a result: give it as simulate returned it.")
    if (shape := start.Q.shape[2:]) != (problem.k, problem.p):
        raise InputError(
            f"start has (k, p) = {shape} and the problem has {(problem.k, problem.p)}: "
            "continue with as many estimates and sources."
        )
    settings, time = stored_settings(start), float(start.time[-1])
    origin = Origin(time, settings["n"], start.Q.to_numpy()[:, -1], None, None, recipe(start))
    if method == "reduced":
        return origin
    require_state(start, problem, ("state_estimates", "state_components", "state_atom"))
    components = Components(start.state_components.to_numpy(), start.state_atom.to_numpy())
    return origin._replace(X=start.state_estimates.to_numpy(), components=components)
