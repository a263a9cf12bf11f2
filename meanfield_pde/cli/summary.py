"""A result's main numbers as text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_MOST_ROWS, _MOST_OVERLAPS, _MOST_TIMES = 12, 9, 5
FEW_ESTIMATES = 4  # more do not get a column each

# The dimension along the rows, and the variables to show if they are there.
_TABLES = {
    "solve": ("time", ["Q", "error", "closure_error", "density_error"]),
    "simulate": ("time", ["Q"]),
    "ensemble": ("time", ["Q", "step_error"]),
    "from_estimates": ("time", ["Q"]),
    "fluctuations": ("time", ["Q", "Q_std", "is_linear"]),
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
_WHOSE: dict[str | None, str] = {"ensemble": " of the theory", "from_estimates": " of your own"}


def summary(result: xr.Dataset) -> str:
    kind = result.attrs["kind"]
    along, names = _TABLES[kind]
    count = result.sizes[along]
    rows, by_marginals = range(count), _is_of_marginals(result)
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
    if "Q" in result and result.sizes["estimate"] > FEW_ESTIMATES and count:
        lines += ["", "Each estimate's largest overlap, and its source:"]
        lines += _by_estimate(result["Q"], along)
    if "closure_error" in result:
        settings = json.loads(result.attrs["settings"])
        lines.append(f"The method is {settings['method']}, with tol = {settings['tol']:g}.")
    if by_marginals:
        lines.append("Each distance is that of the marginal that is largest against its limit.")
    if "run" in result.dims:
        lines.append(f"Q is the mean of {counted_runs(result)}.")
    if kind == "ensemble" and count:
        lines += ["", *_chances(result.isel(time=-1))]
    if kind == "fluctuations":
        lines.append(
            f"Q_std is the spread of runs at n = {json.loads(result.attrs['settings'])['n']}."
        )
    return "\n".join([*lines, *(result.attrs[n] for n in ("verdict", "note") if n in result.attrs)])


def counted_runs(result: xr.Dataset) -> str:
    from meanfield_pde.storage.swept import runs_from

    return f"{result.sizes['run']} run(s){_WHOSE.get(runs_from(result), '')}"


def _chances(state: xr.Dataset) -> list[str]:
    """The mean hides that runs end in different ways."""
    from meanfield_pde.analysis.recovery.chance import CONFIDENCE, probabilities
    from meanfield_pde.analysis.recovery.recovery import OVERLAP

    chances = probabilities(state["Q"], OVERLAP)
    columns = {name: chance.round(3).values.tolist() for name, chance in chances.items()}
    return [
        f"The share of runs that end with |Q| >= {OVERLAP}, and its {CONFIDENCE:.0%} interval:",
        *aligned({"source": state["source"].values.tolist(), **columns}),
    ]


def _is_of_marginals(result: xr.Dataset) -> bool:
    """Whether a comparison's distances are each that of one of several marginals."""
    if "marginal_limit" not in result or result.sizes["estimate"] == 1:
        return False
    return bool((result["marginal_limit"] == result["distance_limit"]).any("estimate").all())


def _by_estimate(Q: xr.DataArray, along: str) -> list[str]:
    """A row for each estimate, and a column for some of the times, the last among them."""
    Q, count = Q.mean("run") if "run" in Q.dims else Q, Q.sizes[along]
    columns = {"estimate": Q["estimate"].values.tolist()}
    for i in range(count - 1, -1, -count // _MOST_TIMES)[::-1]:
        rows, sources = Q.isel({along: i}).transpose("estimate", ...).values, Q["source"].values
        width = len(str(sources[-1])) + 2
        columns[f"{along} {_cell(Q[along][i].item())}"] = [
            f"{row[j]:.6f} {f'({sources[j]})':>{width}}"
            for row, j in zip(rows, abs(rows).argmax(axis=1), strict=True)
        ]
    return aligned(columns)


def over_all_estimates(matrix: xr.DataArray) -> tuple[str, xr.DataArray]:
    """One number for many estimates, with its heading: of Q, the overlap of the worst."""
    rows = abs(matrix.round(6)).max(matrix.dims[-1:])
    if matrix.name == "Q":
        return "least overlap", rows.min("estimate")
    return f"max|{matrix.name}|", rows.max(rows.dims[-1:])


def aligned(columns: Mapping[str, list[Any]]) -> list[str]:
    """The lines of a table with these headings and values."""
    cells = [[name, *map(_cell, values)] for name, values in columns.items()]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return ["  ".join(row) for row in zip(*padded, strict=True)]


def _columns(array: xr.DataArray, along: str) -> dict[str, Any]:
    if "run" in array.dims:
        array = array.mean("run")
    others = [dim for dim in array.dims if dim != along]
    if others == ["estimate"]:
        return {
            f"{array.name}[{i}]": array.sel(estimate=i).values for i in array["estimate"].values
        }
    if len(others) != 2:
        return {str(array.name): array.values}
    if array.sizes.get("estimate", 0) > FEW_ESTIMATES:
        heading, values = over_all_estimates(array)
        return {heading: values.values}
    array, (first, second) = array.round(6), others
    entries = [(i, j) for i in array[first].values for j in array[second].values]
    if len(entries) > _MOST_OVERLAPS:
        largest = abs(array).max([second])
        return {
            f"max|{array.name}[{i},:]|": largest.sel({first: i}).values for i in array[first].values
        }
    return {f"{array.name}[{i},{j}]": array.sel({first: i, second: j}).values for i, j in entries}


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value != value else f"{value + 0:.6g}"
