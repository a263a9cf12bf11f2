"""τ and λ as a result records them, along `path_time`."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import schedules_of
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.storage.layout import Variables, stored_problem, stored_settings

SCHEDULE_PATHS = ("tau_path", "strength_path")
JUMP_WIDTH = 1e-9  # along `path_time`, as a share of the jump's time


def schedule_times(schedules: Schedules, first: float, last: float) -> Floats:
    """What `path_time` needs for lines between its points to show every corner and jump."""
    times = np.union1d(schedules.breakpoints, (1 - JUMP_WIDTH) * schedules.jumps)
    return np.asarray(times[(first < times) & (times < last)])


def schedule_variables(schedules: Schedules, path_time: Floats) -> Variables:
    return {
        name: (("path_time", "estimate"), schedule(path_time))
        for name, schedule in zip(SCHEDULE_PATHS, schedules, strict=True)
    }


def with_schedule_paths(result: xr.Dataset) -> xr.Dataset:
    """Release 0.1 stored no paths of τ and λ, but its problem has the numbers."""
    is_one_run = result.attrs.get("kind") in ("solve", "solve_overlap", "simulate")
    if "tau_path" in result or not is_one_run or not result.sizes.get("path_time"):
        return result
    if "joined" in stored_settings(result) or "estimate" not in result.coords:
        return result
    problem, times = stored_problem(result), result["path_time"].to_numpy()
    variables = schedule_variables(schedules_of(problem, times.max()), times)
    paths = xr.Dataset(variables, {"estimate": np.arange(problem.k) + 1})
    return result.assign(paths.sel(estimate=result["estimate"].to_numpy()).data_vars)
