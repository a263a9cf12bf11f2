"""One number for each point of a sweep, and which points have none."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import one_of, refusal
from meanfield_pde.analysis.measures import OF_INFORMATION, OF_RECOVERY, unknown_name, with_measures
from meanfield_pde.analysis.recovery.laws import zero_share
from meanfield_pde.analysis.recovery.ranking import has_free_norm, nearness_if_stable
from meanfield_pde.errors import InputError
from meanfield_pde.plot._names import name_of
from meanfield_pde.plot._selection import at_time

Value = str | xr.DataArray | None

_BEST = {
    **dict.fromkeys(("mse", "time_to_overlap", "arrival_time", "threshold_overlap"), "min"),
    **dict.fromkeys(("denoised_mse", "excess_loss", "objective", "constant_objective"), "min"),
    **dict.fromkeys(("least_overlap", "probability", "auc", "critical_tau", "tau_max"), "max"),
    "mutual_information": "max",
}
_LINEARITY = {  # the flag that says where a variable holds, and its time axis
    **dict.fromkeys(("Q_std", "Q_covariance"), ("is_linear", "time")),
    "Q_std_path": ("is_linear_path", "path_time"),
}


class SweptValue(NamedTuple):
    """A value along the keys, and perhaps along the estimates or sources."""

    numbers: xr.DataArray
    name: str  # as markup
    best: str  # "min", "max" or "none"
    untrusted: xr.DataArray  # like `numbers`: a predicted spread where the linear theory fails


def swept_value(
    result: xr.Dataset, value: Value, keys: list[str], time: float | None, log: bool, optimum: str
) -> SweptValue:
    optimum = one_of("optimum", optimum, ("auto", "min", "max", "none"))
    array = _array(result, value)
    variable, name = str(array.name or "value"), name_of(array.name or "value")
    if time is None:
        numbers = array.isel(time=-1, missing_dims="ignore")
    elif "time" in array.dims:
        numbers = at_time(array.to_dataset(name="value"), time)["value"]
        name += f" at $t$ = {float(time):g}"
    else:
        raise refusal("time", time, "the value does not depend on time here, so leave it out")
    numbers = numbers.astype(float)
    numbers = numbers.reindex({key: result[key].values for key in keys if key in numbers.dims})
    if "branch" in numbers.dims and "estimate" in result.dims:
        numbers = _on_best_branch(numbers, result)
    if "run" in numbers.dims:
        is_left_out = numbers.isnull() & numbers.notnull().any("run")
        if variable == "time_to_overlap" and is_left_out.any():
            name += ",\nin the runs that do"
        numbers = numbers.mean("run")
    numbers = numbers.squeeze([d for d in numbers.dims if d not in keys and numbers.sizes[d] == 1])
    if not {*keys} <= {*numbers.dims} <= {*keys, "estimate", "source", "quantile"}:
        raise InputError(
            f"{variable} has the dimensions {numbers.dims}: reduce it to one number for each point "
            f"of {keys}, and give that array as the value."
        )
    numbers = numbers.where(computed(result, keys))
    if log and not (np.isfinite(numbers) & (numbers > 0)).any():
        raise refusal("log", log, "no finite value is above 0, so leave it out")
    best = _BEST.get(variable, "none") if optimum == "auto" else optimum
    return SweptValue(numbers, name, best, _untrusted(result, variable, numbers, keys))


def best_place(values: Floats, best: str, keys: list[xr.DataArray]) -> tuple[int, ...] | None:
    """Return the optimum's index, unless it is infinite, shared, or may lie beyond the values.

    `keys` has the key along each axis. Along numbers, an optimum needs a value on either side.
    """
    if best == "none" or np.isnan(values).all():
        return None
    extreme = np.nanmin(values) if best == "min" else np.nanmax(values)
    places = np.argwhere(np.isclose(values, extreme, rtol=1e-9, atol=0))
    if len(places) > 1 or np.isinf(extreme) or np.count_nonzero(~np.isnan(values)) == 1:
        return None
    known = np.pad(~np.isnan(values), 1)
    for key, step in zip(keys, np.eye(values.ndim, dtype=int), strict=True):
        is_enclosed = all(known[tuple(places[0] + 1 + side)] for side in (-step, step))
        if key.dtype.kind == "f" and key.size > 1 and not is_enclosed:
            return None
    return tuple(places[0])


def _array(result: xr.Dataset, value: Value) -> xr.DataArray:
    is_free = has_free_norm(result)  # then the largest overlap is not the best
    if value is None and "objective" in result:
        value = "objective"
    elif value is None and "mse" in result and (is_free or "Q" not in result or "snr" in result):
        value = "mse"
    elif value is None and is_free and "Q" in result:
        value = "mse" if "second_moment" in result else "Q"
    elif value is None:
        value = _final_overlap(result).rename("least_overlap")
    if isinstance(value, str) and value == "zero_mass" and {value, "weight"} <= {*result}:
        value = zero_share(result).rename("zero_share")
    if isinstance(value, str) and value in (*result.data_vars, *OF_RECOVERY, *OF_INFORMATION):
        value = with_measures(result, [value], "value")[value]
    if not isinstance(value, xr.DataArray) or value.dtype.kind not in "biuf":
        names = [name for name, array in result.items() if array.dtype.kind in "biuf"]
        raise unknown_name("value", getattr(value, "name", value), result, names)
    return value


def _final_overlap(result: xr.Dataset) -> xr.DataArray:
    if "stable_overlap" in result:
        return abs(result["stable_overlap"]).fillna(0).min("source")
    name = "final_overlap" if "final_overlap" in result else "Q"
    if name not in result:
        raise InputError("This sweep holds no overlaps: name the variable to draw.")
    overlap = abs(result[name])
    if not overlap.size:
        raise InputError("No point of this sweep has a steady state.")
    return overlap.max("source").min("estimate")


def _on_best_branch(numbers: xr.DataArray, result: xr.Dataset) -> xr.DataArray:
    nearness = nearness_if_stable(result).min("estimate")
    best = nearness.fillna(-np.inf).argmax(["branch"])
    return numbers.isel(best).drop_vars("branch").where(nearness.notnull().any("branch"))


def _untrusted(
    result: xr.Dataset, variable: str, numbers: xr.DataArray, keys: list[str]
) -> xr.DataArray:
    """Return where the linear theory fails: at the time of the `numbers`, or else at any time."""
    flag, axis = _LINEARITY.get(variable, (None, ""))
    if flag not in result:
        return xr.zeros_like(numbers, bool)
    fails = ~result[flag].variable.astype(bool)
    if axis in result.coords:
        times = result[axis].variable
        counted = times == numbers[axis].variable if axis in numbers.coords else times.notnull()
        fails = fails & counted
    return numbers.notnull() & fails.any([dim for dim in fails.dims if dim not in keys])


def runaway(result: xr.Dataset, keys: list[str]) -> xr.DataArray:
    flags = (result.get("runaway", 0) > 0) & computed(result, keys)
    return flags.any([dim for dim in flags.dims if dim not in keys])


def runaway_label(result: xr.Dataset) -> str:
    if has_free_norm(result):
        return "the estimate diverges"
    return "a state runs away" if "branch" in result.dims else "runaway tails"


def computed(result: xr.Dataset, keys: list[str]) -> xr.DataArray:
    if "status" in result:
        return result["status"].isin(["ok", "warned"])
    return xr.DataArray(True, {key: result[key].values for key in keys}, keys)
