"""A result's main numbers as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_MOST_ROWS, _MOST_OVERLAPS = 12, 9

# The dimension along the rows, and the variables to show if they are there.
_TABLES = {
    "solve": ("time", ["Q", "error", "density_error"]),
    "simulate": ("time", ["Q"]),
    "solve_overlap": ("time", ["Q"]),
    "phase_portrait": ("time", ["Q"]),
    "compare": (
        "time",
        ["distance", "expected_distance", "distance_limit", "Q_distance", "Q_limit", "agrees"],
    ),
    "learnability": ("source", ["critical_tau", "threshold_overlap", "stable_overlap"]),
    "staircase": ("tau", ["decoupled", "recovered"]),
    "steady_states": ("branch", ["Q", "R", "stable"]),
}


def summary(result: xr.Dataset) -> str:
    kind = result.attrs["kind"]
    along, names = _TABLES[kind]
    count = result.sizes[along]
    rows = range(count)
    if along == "time" and count > _MOST_ROWS and kind != "compare":
        rows = range(count - 1, -1, -count // _MOST_ROWS)[::-1]
    result = (
        result[[name for name in names if name in result]]
        .isel({along: list(rows)})
        .assign_attrs(result.attrs)
    )
    columns = {along: result[along].values}
    for array in result.data_vars.values():
        columns |= _columns(array, along)
    lines = aligned({name: values.tolist() for name, values in columns.items()})
    if "run" in result.dims:
        lines.append(f"Q is the mean of {result.sizes['run']} run(s).")
    return "\n".join([*lines, *(result.attrs[n] for n in ("verdict", "note") if n in result.attrs)])


def aligned(columns: Mapping[str, list[Any]]) -> list[str]:
    """The lines of a table with these headings and values."""
    cells = [[name, *map(_cell, values)] for name, values in columns.items()]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return ["  ".join(row) for row in zip(*padded, strict=True)]


def _columns(array: xr.DataArray, along: str) -> dict[str, Any]:
    if "run" in array.dims:
        array = array.mean("run")
    others = [dim for dim in array.dims if dim != along]
    if len(others) != 2:
        return {str(array.name): array.values}
    array, (first, second) = array.round(6), others
    entries = [(i, j) for i in array[first].values for j in array[second].values]
    if len(entries) > _MOST_OVERLAPS:
        largest = abs(array).max([second])
        return {
            f"max|{array.name}[{i},:]|": largest.sel({first: i}).values
            for i in array[first].values[:_MOST_OVERLAPS]
        }
    return {f"{array.name}[{i},{j}]": array.sel({first: i, second: j}).values for i, j in entries}


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value != value else f"{value + 0:.6g}"
