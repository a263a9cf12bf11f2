"""The forms of τ and λ: a number, a list, a formula, a table, a function."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from meanfield_pde._support import checks
from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.limits import MAX_KNOTS, MAX_SOURCES, check_entries
from meanfield_pde.errors import InputError
from meanfield_pde.model.formulas.parser import parse, with_values
from meanfield_pde.model.schedule_formulas import FormulaSchedule, TimeFormulas
from meanfield_pde.model.schedules import FunctionSchedule, Schedule

SCHEDULED_KEYS = ("tau", "regularizer.strength")
# The keys that may hold a function, and those that may hold formulas.
FUNCTION_KEYS = ("score", "rule.function", "regularizer.function", *SCHEDULED_KEYS)
FORMULA_KEYS = ("score", "rule.formula", "regularizer.formula", *SCHEDULED_KEYS)

_LARGEST = 1.7e308
_LEAST_GAP = 1e-100  # between knots, or a slope could overflow


def has_formula(value: Any) -> bool:
    """Return whether the value is a formula, or a list for the estimates with one in it."""
    entries = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(entry, str) for entry in entries)


def checked_formulas(name: str, value: Any) -> str | list[str | float]:
    """Require a formula, or a formula or a number for each estimate. None is parsed yet."""
    if isinstance(value, str):
        return str(value)
    check_entries(name, len(value), MAX_SOURCES)
    if any(_is_a_list(entry) or isinstance(entry, Mapping) for entry in value):
        raise refusal(name, value, "give one number or one formula for each estimate")
    return [
        str(entry) if isinstance(entry, str) else float(checked_constant(f"{name}.{i}", entry))
        for i, entry in enumerate(value)
    ]


def checked_constant(name: str, value: Any) -> float | Floats:
    """Require a constant τ or λ: one number, or one for each estimate."""
    table = "a table such as { times = [0, 60], values = [0.04, 0.004] }"
    if _is_a_list(value):
        check_entries(name, checks.length(value), MAX_SOURCES)
        if any(_is_a_list(entry) or isinstance(entry, Mapping) for entry in value):
            raise refusal(name, value, f"give one number for each estimate, or {table}")
        return _in_range(name, checks.finite_array(name, value, 1))
    number = checks.scalar(value)
    if not isinstance(number, int | float) or not abs(number) <= _LARGEST:
        others = (
            f"a formula in t, a list with one for each estimate, {table}, or in Python a function"
        )
        raise refusal(name, value, f"give {_allowed(name)}, {others}")
    if number < 0 or (number == 0 and name == "tau"):
        raise refusal(name, value, f"give {_allowed(name)}")
    return float(number)


def checked_times(name: str, value: Any) -> Floats:
    times = checks.finite_array(name, value, 1, MAX_KNOTS)
    if (repeated := times[1:][times[1:] == times[:-1]]).size:
        remedy = f'give {repeated[0]:g} only once; for jumps, give interpolation = "step"'
        raise refusal(name, times, remedy)
    return checks.increasing_times(name, times)


def checked_values(name: str, value: Any) -> Floats:
    """Require a table's values, which are (knot,), or (knot, k) if any is a list."""
    if not _is_a_list(value):
        value = [value]
    check_entries(name, checks.length(value), MAX_KNOTS)
    if not isinstance(value, list | tuple):
        ndim = 2 if getattr(value, "ndim", 1) == 2 else 1
        return _in_range(name, checks.finite_array(name, value, ndim))
    lengths = {knot: checks.length(row) for knot, row in enumerate(value) if _is_a_list(row)}
    if not lengths:
        return _in_range(name, checks.finite_array(name, value, 1))
    first, k = next(iter(lengths.items()))
    check_entries(f"{name}.{first}", k, MAX_SOURCES)
    check_entries(name, k * len(value))
    for knot, length in lengths.items():
        if length != k:
            remedy = f"{name}.{first} has {k} entries; give each list one for each estimate"
            raise refusal(f"{name}.{knot}", value[knot], remedy)
    rows = [row if knot in lengths else [row] * k for knot, row in enumerate(value)]
    return _in_range(name, checks.finite_array(name, rows, 2))


def require_valid_table(name: str, table: Mapping[str, Any]) -> None:
    times, values = table["times"], table["values"]
    if len(times) != len(values):
        raise InputError(
            f"{name}.times has length {len(times)} and {name}.values has length {len(values)}: "
            "give one value for each time, which may be a list with one for each estimate."
        )
    if name == "tau" and not values.any(axis=0).all():
        raise refusal("tau.values", values, "give each estimate a value above 0 at some time")
    if table["interpolation"] == "geometric" and not values.all():
        remedy = 'a geometric path cannot pass through 0; give values above 0, or "linear"'
        raise refusal(f"{name}.values", values, remedy)
    if table["interpolation"] != "step" and (np.diff(times) < _LEAST_GAP).any():
        remedy = f'give times at least {_LEAST_GAP:g} apart, or for jumps interpolation = "step"'
        raise refusal(f"{name}.times", times, remedy)


def as_keys(schedule: Schedule) -> Any:
    """Return a schedule in the form that a problem's keys hold."""
    if isinstance(schedule, FormulaSchedule):
        return schedule.entry()
    if isinstance(schedule, FunctionSchedule):
        return schedule.function
    if not schedule.varies:
        return schedule.last
    is_shared = (schedule.values == schedule.values[:, :1]).all()
    values = schedule.values[:, 0] if is_shared else schedule.values
    return {"times": schedule.times, "values": values, "interpolation": schedule.interpolation}


def make_schedule(
    name: str, entry: Any, k: int, parameters: Mapping[str, float]
) -> float | Schedule:
    """Return the schedule of a validated entry, or a number if that will do."""
    if has_formula(entry):
        return _from_formulas(name, entry, k, parameters)
    if callable(entry):
        return FunctionSchedule(name, entry, k)
    if isinstance(entry, Mapping):
        name, times, values = f"{name}.values", entry["times"], entry["values"]
        given, interpolation = values, entry["interpolation"]
    else:
        times, values, given, interpolation = np.zeros(1), np.array([entry]), entry, "linear"
    if values.ndim == 2 and values.shape[1] != k:
        remedy = f"give one number for all the k = {k} estimates, or a list of {k}"
        raise refusal(name, given, remedy)
    if (values == values.flat[0]).all():
        return float(values.flat[0])
    check_entries(name, len(times) * k)
    return Schedule(times.copy(), values.reshape(len(times), -1) * np.ones(k), interpolation)


def _from_formulas(
    name: str, entry: Any, k: int, parameters: Mapping[str, float]
) -> float | Schedule:
    if isinstance(entry, list) and len(entry) != k:
        raise refusal(
            name, entry, f"give one formula for all the k = {k} estimates, or a list of {k}"
        )
    texts = (
        {name: entry}
        if isinstance(entry, str)
        else {f"{name}.{i}": str(each) for i, each in enumerate(entry)}
    )
    formulas = {key: parse(key, text, "t", parameters) for key, text in texts.items()}
    for key, formula in formulas.items():
        if (number := formula.number) is not None and not (
            0 < number < np.inf or (number == 0 and name != "tau")
        ):
            raise refusal(key, formula.text, f"that is {number:g}; give {_allowed(name)}")
    if None not in (numbers := [formula.number for formula in formulas.values()]):
        return make_schedule(name, np.array(numbers) * np.ones(k), k, {})
    spelled_out = tuple(with_values(text, parameters) for text in texts.values())
    return FormulaSchedule(name, TimeFormulas(tuple(formulas.values()), spelled_out), k)


def _is_a_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _allowed(name: str) -> str:
    """Return what one value must be. A schedule of τ may reach 0, but a constant 0 never learns."""
    return "a finite number " + ("above 0" if name == "tau" else "of at least 0")


def _in_range(name: str, values: Floats) -> Floats:
    if (faults := values <= 0 if name == "tau" else values < 0).any():
        index = tuple(np.argwhere(faults)[0])
        raise refusal(".".join(map(str, [name, *index])), values[index], f"give {_allowed(name)}")
    return values
