"""The dataset that `optimize` returns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.needed_dimension import needed_dimension
from meanfield_pde.analysis.optimization.controls import Controls
from meanfield_pde.analysis.optimization.keys import SCHEDULED, held_at
from meanfield_pde.model.problem import Problem, schedules_of
from meanfield_pde.storage.axes import path_times
from meanfield_pde.storage.layout import Variables, make_result, stored_settings
from meanfield_pde.storage.schedule_paths import schedule_times, schedule_variables

_LOCAL = "The optimum is local: another start may do better."
_ON_KNOTS = "The optimum is local, and on these knots: another start or more knots may do better."
_UNFINISHED = "The search was stopped. These are the best values so far, and no solve checked them."


class Answer(NamedTuple):
    problem: Problem
    knots: Floats
    objective: float
    solved: xr.Dataset | None = None


def optimum(
    best: Answer, constant: Answer, controls: Controls, settings: Mapping[str, Any]
) -> xr.Dataset:
    """Return the result with the `best` answer, and with the best that is `constant` in time."""
    end, has_schedules = settings["times"][-1], len(best.knots) > 1
    schedules, constants = (schedules_of(answer.problem, end) for answer in (best, constant))
    variables: Variables = {
        "objective": best.objective,
        "constant_objective": constant.objective,
        "knot_time": ("knot", best.knots),
    }
    coordinates: Variables = {"knot": np.arange(len(best.knots))}
    for name in (SCHEDULED[each.key] for each in controls.each if each.is_scheduled):
        variables[f"constant_{name}"] = "estimate", getattr(constants, name).last
    numbers = [each for each in controls.each if not (each.is_scheduled and has_schedules)]
    if keys := [key for each in numbers for key in each.entries]:
        coordinates["key"] = keys
        for name, answer in ("best_value", best), ("constant_value", constant):
            variables[name] = "key", [float(held_at(answer.problem, key)) for key in keys]
    if best.solved is None:
        times = np.union1d(path_times(0.0, end), schedule_times(schedules, 0.0, end))
        variables |= schedule_variables(schedules, times)
        coordinates["path_time"] = times
    else:
        settings = stored_settings(best.solved) | dict(settings)
        variables["needed_n"] = needed_dimension(best.solved).n
        variables |= {str(name): array.variable for name, array in best.solved.data_vars.items()}
        coordinates |= {str(name): array.variable for name, array in best.solved.coords.items()}
    result = make_result("optimize", best.problem, settings, variables, coordinates)
    note = _ON_KNOTS if has_schedules else _LOCAL
    return result.assign_attrs(note=_UNFINISHED if best.solved is None else note)
