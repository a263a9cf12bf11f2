"""A sweep's main numbers as text, with a row for each point."""

from collections import Counter
from textwrap import shorten
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde.analysis.recovery.ranking import nearness_if_stable
from meanfield_pde.cli import summary
from meanfield_pde.cli.selection import computed_masks
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.swept import swept_keys

_MOST_ROWS, _MOST_FAILURES, _MOST_COLUMNS, _MOST_ENTRIES = 20, 3, 9, 4

_MAIN = {
    "solve": ["Q", "zero_share", "error"],
    "simulate": ["Q", "zero_share"],
    "ensemble": ["Q"],
    "fluctuations": ["Q", "Q_std", "is_linear"],
    "solve_overlap": ["Q"],
    "steady_states": ["Q"],
    "learnability": ["critical_tau", "stable_overlap"],
    "information_limit": ["mse", "best_mse"],
    "competition": ["recovered", "final_source", "arrival_time"],
    "staircase": ["tau_max", "critical_tau"],
    "optimize": ["objective", "constant_objective", "best_value", "needed_n"],
}
_OF_RECOVERY = ["probability", "mse", "auc"]
_INDICES = {"estimate", "source", "partner", "key"}
_REDUCED = {"time", "run", "branch"}


def sweep_summary(result: xr.Dataset) -> str:
    result = summary.with_zero_share(result)
    keys, names = swept_keys(result), _names(result)
    status = result["status"].values.ravel()
    failed = np.flatnonzero(status == "failed")[:_MOST_FAILURES]
    shown = np.flatnonzero(status != "missing")
    if shown.size > _MOST_ROWS:
        others = np.setdiff1d(shown, failed)
        spread = np.linspace(0, len(others) - 1, _MOST_ROWS - len(failed)).round().astype(int)
        shown = np.union1d(others[spread], failed)
    points = {
        i: result.isel(dict(zip(keys, np.unravel_index(i, result["status"].shape), strict=True)))
        for i in shown
    }
    many = result.sizes.get("estimate", 0) > summary.FEW_ESTIMATES
    rows = [_numbers(point, names, many) for point in points.values()]
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    columns = {key: [point[key].item() for point in points.values()] for key in keys}
    columns |= {name: [row.get(name, np.nan) for row in rows] for name in headings[:_MOST_COLUMNS]}
    for name in (name for name in ("method", "status") if name in result):
        columns[name] = result[name].values.ravel()[shown].tolist()
    lines = summary.aligned(columns)
    if names and "run" in result.dims:
        lines.append(f"Each number is the mean of {summary.counted_runs(result)}.")
    if any("branch" in result[name].dims for name in names):
        state = "stable state" if "stable" in result else "state, stable or not,"
        lines.append(f"The numbers are those of the {state} that is nearest to a source.")
    if len(shown) < status.size:
        lines.append(f"These are {len(shown)} of {status.size} points; `table` prints them all.")
    if len(headings) > _MOST_COLUMNS:
        lines.append(f"{len(headings) - _MOST_COLUMNS} more column(s) do not fit; see `table`.")
    for point in (points[i] for i in failed):
        where = ", ".join(f"{key} = {point[key].item()}" for key in keys)
        lines.append(f"Failed at {where}: {shorten(point['message'].item(), 200)}")
    counts = (f"{count} {word}" for word, count in Counter(status.tolist()).items())
    return "\n".join([*lines, f"Points: {', '.join(counts)}"])


def _names(result: xr.Dataset) -> list[str]:
    """Return the variables that the user kept, or else the call's main ones, that fit a row."""
    settings = stored_settings(result)
    call = settings.get("measured", settings["call"])
    names = settings["keep"] or summary.with_second_moment(_MAIN[call], result) + _OF_RECOVERY
    names = ["zero_share" if name == "zero_mass" else name for name in names]
    dims = {*swept_keys(result), *_INDICES, *_REDUCED}
    if "Q" not in result and "mse" not in result:
        dims.remove("branch")  # there is nothing to choose one by
    names = [name for name in dict.fromkeys(names) if name in result.data_vars and name != "stable"]
    return [name for name in names if {*result[name].dims} <= dims]


def _numbers(point: xr.Dataset, names: list[str], many: bool) -> dict[str, Any]:
    if point["status"] == "failed":
        return {}
    row: dict[str, Any] = {}
    for name in names:
        for mask in computed_masks(point, name):
            point = point.isel(dict.fromkeys(mask.dims, mask.values))
    if "time" in point.dims and any("time" in point[name].dims for name in names):
        point = point.isel(time=-1)
        row["time"] = point["time"].item()
    if "branch" in point.dims and "stable" in point:
        point = point.isel(branch=point["stable"].values)
        row["stable states"] = point.sizes["branch"]
    if any("branch" in point[name].dims for name in names):
        if point.sizes["branch"] == 0:
            return row
        nearness = nearness_if_stable(point).max("estimate")
        point = point.isel(branch=int(nearness.fillna(-np.inf).values.argmax()))
    for name in names:
        array = point[name].mean("run") if "run" in point[name].dims else point[name]
        if many and array.dims == ("estimate",) and not name.endswith("source"):
            columns = {f"min {name}": array.min(), f"max {name}": array.max()}
        elif name == "best_value":
            pairs = zip(array["key"].values.tolist(), array, strict=True)
            columns = {f"best {key}": value for key, value in pairs if key}
        else:
            columns = summary.entry_columns(array, None, many, _MOST_ENTRIES)
        row |= {heading: value.item() for heading, value in columns.items()}
    return row
