"""`optimize`'s dataset."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde.analysis.optimization.controls import KEYS
from meanfield_pde.model.problem import Problem, schedules_of
from meanfield_pde.storage.axes import path_times
from meanfield_pde.storage.layout import Variables, make_result, stored_settings
from meanfield_pde.storage.schedule_paths import schedule_times, schedule_variables

_LOCAL = "The optimum is local, and on these knots: another start or more knots may do better."
_UNFINISHED = (
    "The search was stopped. These are the best schedules so far, and no solve checked them."
)


class Answer(NamedTuple):
    problem: Problem
    knots: np.ndarray
    objective: float
    solved: xr.Dataset | None = None


def optimization_result(best: Answer, constant: Answer, settings: Mapping[str, Any]) -> xr.Dataset:
    end = settings["times"][-1]
    schedules, constants = (schedules_of(answer.problem, end) for answer in (best, constant))
    variables: Variables = {
        "objective": best.objective,
        "constant_objective": constant.objective,
        "knot_time": ("knot", best.knots),
    }
    for name in (KEYS[key] for key in settings["over"]):
        variables[f"constant_{name}"] = "estimate", getattr(constants, name).last
    if best.solved is None:
        times = np.union1d(path_times(0.0, end), schedule_times(schedules, 0.0, end))
        variables |= schedule_variables(schedules, times)
        coordinates: Variables = {"path_time": times}
    else:
        settings = stored_settings(best.solved) | dict(settings)
        variables |= {str(name): array.variable for name, array in best.solved.data_vars.items()}
        coordinates = {str(name): array.variable for name, array in best.solved.coords.items()}
    coordinates["knot"] = np.arange(len(best.knots))
    result = make_result("optimize", best.problem, settings, variables, coordinates)
    return result.assign_attrs(note=_UNFINISHED if best.solved is None else _LOCAL)
