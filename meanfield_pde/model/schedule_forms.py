"""The forms of `tau` and `regularizer.strength`: a number, a list, a table, a function."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from meanfield_pde._support import checks
from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.limits import MAX_KNOTS, MAX_SOURCES
from meanfield_pde.errors import InputError
from meanfield_pde.model.schedules import FunctionSchedule, Schedule

_LARGEST = 1.7e308


def wanted(name: str) -> str:
    """What one value of this key must be."""
    return "a finite number " + ("above 0" if _is_a_rate(name) else "of at least 0")


def checked_level(name: str, value: Any) -> float | Floats:
    """One number, or one for each estimate."""
    if isinstance(value, list | tuple | range) or np.ndim(value):
        return _in_range(name, checks.finite_array(name, value, 1, MAX_SOURCES))
    number = checks.scalar(value)
    if not isinstance(number, int | float) or not abs(number) <= _LARGEST:
        quotes = ", without quotes" if isinstance(value, str) else ""
        others = "a list with one for each estimate, or a table of times and values"
        raise refusal(name, value, f"give {wanted(name)}{quotes}, {others}")
    return float(_in_range(name, np.array(float(number))))


def checked_times(name: str, value: Any) -> Floats:
    return checks.increasing_times(name, checks.finite_array(name, value, 1, MAX_KNOTS))


def checked_values(name: str, value: Any) -> Floats:
    """They are (knot,), or (knot, k) if any is a list."""
    if not isinstance(value, list | tuple):
        ndim = 2 if np.ndim(value) == 2 else 1
        return _in_range(name, checks.finite_array(name, value, ndim))
    if len(value) > MAX_KNOTS:
        raise InputError(f"{name} holds {len(value):,} values: give at most {MAX_KNOTS:,}.")
    lengths = [len(row) for row in value if isinstance(row, list | tuple) or np.ndim(row)]
    if lengths:
        value = [
            row if isinstance(row, list | tuple) or np.ndim(row) else [row] * lengths[0]
            for row in value
        ]
    return _in_range(name, checks.finite_array(name, value, 2 if lengths else 1))


def require_a_path(name: str, table: Mapping[str, Any]) -> None:
    times, values = table["times"], table["values"]
    if len(times) != len(values):
        raise InputError(
            f"{name}.times has {len(times)} entries and {name}.values has {len(values)}: "
            "give one value for each time."
        )
    if table["interpolation"] == "geometric" and not values.all():
        remedy = 'a geometric path cannot pass through 0; give values above 0, or "linear"'
        raise refusal(f"{name}.values", values, remedy)


def as_keys(schedule: Schedule) -> Any:
    """What a problem's keys would hold for another problem's attribute."""
    if isinstance(schedule, FunctionSchedule):
        return schedule.function
    if not schedule.varies:
        return schedule.last
    is_shared = (schedule.values == schedule.values[:, :1]).all()
    values = schedule.values[:, 0] if is_shared else schedule.values
    return {"times": schedule.times, "values": values, "interpolation": schedule.interpolation}


def make_schedule(name: str, entry: Any, k: int) -> float | Schedule:
    """From a validated entry. It is a number if that will do."""
    if callable(entry):
        return FunctionSchedule(name, entry, k)
    if isinstance(entry, Mapping):
        name, times, values = f"{name}.values", entry["times"], entry["values"]
        given, interpolation = values, entry["interpolation"]
    else:
        times, values, given, interpolation = np.zeros(1), np.array([entry]), entry, "linear"
    if values.ndim == 2 and values.shape[1] != k:
        remedy = f"there are k = {k} estimates, so give one value for all, or a list of {k}"
        raise refusal(name, given, remedy)
    if (values == values.flat[0]).all():
        return float(values.flat[0])
    return Schedule(times.copy(), values.reshape(len(times), -1) * np.ones(k), interpolation)


def _is_a_rate(name: str) -> bool:
    return name.split(".")[0] == "tau"


def _in_range(name: str, values: Floats) -> Floats:
    faults = values <= 0 if _is_a_rate(name) else values < 0
    if faults.any():
        index = tuple(np.argwhere(faults)[0])
        raise refusal(".".join(map(str, [name, *index])), values[index], f"give {wanted(name)}")
    return values
