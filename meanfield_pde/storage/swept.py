"""What a result records of the sweep that made it."""

import json
from collections.abc import Collection
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.errors import InputError
from meanfield_pde.model.dotted import entry_at, key_steps
from meanfield_pde.model.problem import Problem, table_of
from meanfield_pde.storage.layout import RUN_KINDS, stored_problem, stored_settings
from meanfield_pde.storage.record import json_table, problem_attributes, to_json, with_stand_ins
from meanfield_pde.storage.swept_values import N, bare, labels_of, problem_changes

BEST_KEYS = "best_keys"  # in a sweep of `optimize`: what it found at each point, as JSON

# The settings of these calls hold those of the `result` that they were given.
_MEASURES = ("recovery", "conditional", "expect", "information", "distance")
_OF_A_STATE = ("Q", "A", "marginal", "fine_marginal", "density", "R", "error", "growth_rate")
_OF_THE_SWEEP = ("call", "measured", "grid", "keep")


def swept_keys(result: xr.Dataset) -> list[str]:
    """Return the keys of the sweep that this result is or measures, and none for any other."""
    return list(_sweep_settings(result).get("grid", ()))


def open_keys(result: xr.Dataset) -> list[str]:
    """Return the swept keys along which the result still has points to choose from."""
    return [key for key in swept_keys(result) if key in result.dims]


def runs_from(result: xr.Dataset) -> str | None:
    """Return the call whose runs this result holds or measures, through a sweep or `recovery`."""
    if (kind := result.attrs.get("kind")) in RUN_KINDS:
        return str(kind)
    if "runs_from" not in result:
        return result.attrs.get("runs_from")
    kinds = sorted({*result["runs_from"].values.ravel().tolist()} - {""})  # the points differ
    return " or ".join(kinds) or None


def best_keys(optimum: xr.Dataset) -> str:
    """Return the keys that `optimize` varied, with the values that it found, as JSON."""
    keys = json_table(optimum.attrs, "problem")
    return to_json({key: entry_at(keys, key) for key in stored_settings(optimum)["over"]})


def as_sweep(result: xr.Dataset) -> xr.Dataset:
    """Return a selection from a sweep as the sweep of just its points. Other results are kept."""
    if result.attrs["kind"] != "sweep":
        return as_point(result)
    grid = {key: _selected(result, key) for key in swept_keys(result)}
    return result.assign_attrs(settings=to_json(stored_settings(result) | {"grid": grid}))


def as_point(result: xr.Dataset) -> xr.Dataset:
    """Return one point of a sweep with its problem, and as a result of the call that was swept.

    A whole sweep keeps the problem that it began with, and any other result is returned as it is.
    A selection that leaves its problem open is refused.
    """
    grid = _sweep_settings(result).get("grid", {})
    values = {key: _selected(result, key) for key in grid if key != N}
    undecided = [key for key in values if len(values[key]) > 1]
    if not grid or (undecided and all(len(values[key]) == len(grid[key]) for key in values)):
        return result
    if undecided:
        raise InputError(
            f"This selection from a sweep has several values of {' and '.join(undecided)}, and so "
            f"no one problem: choose a point, as in result.isel({dict.fromkeys(undecided, 0)})."
        )
    point = result.squeeze([key for key in open_keys(result) if result.sizes[key] == 1])
    changes = problem_changes({key: with_stand_ins(key, one) for key, (one,) in values.items()})
    with collecting_warnings():  # the sweep has told what it adjusted
        problem = stored_problem(result).replace(changes)
    if "over" in _sweep_settings(result) and _call_of(result) == "optimize":
        problem = problem.replace(_best_schedules(point))
    attrs = {name: value for name, value in point.attrs.items() if name not in ("prior", "notes")}
    point = point.copy()
    point.attrs = attrs | problem_attributes(problem)
    has_one_n = N not in grid or (N in point.coords and point[N].ndim == 0)
    if point.attrs["kind"] == "sweep" and _call_of(point).isidentifier() and has_one_n:
        point.attrs |= {"kind": _call_of(point), "settings": to_json(_keywords(point, problem))}
    return point


def unpadded(point: xr.Dataset) -> xr.Dataset:
    """Return what `as_point` gave, less the NaN that pad it to the sizes of the other points."""
    problem, held = stored_problem(point), {}
    last = {"estimate": problem.k, "partner": problem.k, "source": problem.p}
    last["atom"] = len(problem.prior.weights) - 1
    if "branch" in point.coords and (name := next((n for n in _OF_A_STATE if n in point), None)):
        state = point[name].notnull()
        has_state = state.any([dim for dim in state.dims if dim != "branch"]).to_numpy()
        if has_state.ndim or not has_state:
            point = point if has_state.ndim else point.expand_dims("branch")
            held["branch"] = np.atleast_1d(has_state)
    for axis in (str(dim) for dim in point.dims if dim in point.coords):
        labels = point[axis].to_numpy()
        if axis in last:
            held[axis] = labels <= last[axis]
        elif labels.dtype.kind == "f":  # where the points differ in their times or bins
            held[axis] = ~np.isnan(labels)
    point = point.isel({axis: kept for axis, kept in held.items() if not kept.all()})
    return point.assign_coords({axis: point[axis].to_numpy() for axis in held})


def problems_along(result: xr.Dataset, tables: Collection[str]) -> xr.DataArray:
    """Return each point's problem, with only the swept keys in these top-level tables changed."""
    base = stored_problem(result)
    keys = [key for key in swept_keys(result) if key_steps(key)[0] in tables]
    choices = [[(key, with_stand_ins(key, one)) for one in _selected(result, key)] for key in keys]
    problems = np.full([len(values) for values in choices], base)
    for at, changes in zip(np.ndindex(problems.shape), product(*choices), strict=True):
        with collecting_warnings(), suppress(InputError):  # such a point failed, and holds NaN
            problems[at] = base.replace(problem_changes(dict(changes))) if changes else base
    along = xr.DataArray(problems, dims=keys)
    labels = {key: result[key] for key in keys if key in result.variables}
    along = along.assign_coords({key: [*dict.fromkeys(labels[key].values.flat)] for key in labels})
    return along.sel(labels).squeeze([key for key in keys if key not in labels])


def _sweep_settings(result: xr.Dataset) -> dict[str, Any]:
    kind = result.attrs.get("kind")
    if kind not in ("sweep", *_MEASURES):
        return {}
    settings = stored_settings(result)
    return settings if kind == "sweep" else dict(settings["result"]["settings"])


def _call_of(result: xr.Dataset) -> str:
    settings = _sweep_settings(result)
    return str(settings.get("measured", settings.get("call")))


def _selected(result: xr.Dataset, key: str) -> list[Any]:
    """Return the recorded values of a swept key that the result still has, in its order."""
    recorded: list[Any] = _sweep_settings(result)["grid"][key]
    if key not in result.variables:
        if len(recorded) == 1:
            return recorded
        raise InputError(
            f"This result is from a sweep over {key}, but has lost that coordinate, so its point "
            "is unknown: select one without drop=True, and before any mean over it."
        )
    labels = labels_of([with_stand_ins(key, bare(value)) for value in recorded]).tolist()
    by_label = dict(zip(labels, recorded, strict=True))
    held = dict.fromkeys(result[key].values.ravel().tolist())
    if not held or not held.keys() <= by_label.keys():
        unknown = next((label for label in held if label not in by_label), "nothing")
        raise InputError(
            f"This result has {key} = {unknown}, which its sweep did not compute: select from the "
            "sweep as it was returned."
        )
    return [by_label[label] for label in held]


def _best_schedules(point: xr.Dataset) -> dict[str, Any]:
    if not (text := _entry(point, BEST_KEYS)):
        raise InputError(
            "This point of a sweep of optimize holds no best schedules: select one that did not "
            "fail from the sweep itself, or take them from its tau_path and strength_path."
        )
    return dict(json.loads(text))


def _keywords(point: xr.Dataset, problem: Problem) -> dict[str, Any]:
    """Return the settings that the call itself would record, as far as others read them."""
    given = {k: v for k, v in stored_settings(point).items() if k not in _OF_THE_SWEEP}
    defaults = {
        "times": table_of(problem, "output").get("times"),
        "method": _entry(point, "method"),
        "runs": point.sizes.get("run"),
    }
    of_point = {name: int(point[name]) for name in ("seed", N) if name in point.variables}
    settings = (*defaults.items(), *given.items(), *of_point.items())
    return {name: value for name, value in settings if value is not None}


def _entry(point: xr.Dataset, name: str) -> Any:
    """Return what is an attribute where all the points agree, and else a variable."""
    return np.asarray(point[name]).item() if name in point else point.attrs.get(name)
