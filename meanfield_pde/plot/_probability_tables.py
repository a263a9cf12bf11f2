"""The probabilities of recovery that one or two results hold, on dimensions that they share."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.checks import finite_array, refusal, suggestion
from meanfield_pde.analysis.recovery.chance import probabilities
from meanfield_pde.analysis.recovery.recovery import OVERLAP, checked_overlap, overlap_sizes
from meanfield_pde.errors import InputError
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._names import name_of
from meanfield_pde.plot._results import require_variable
from meanfield_pde.plot._selection import at_time, shared_times
from meanfield_pde.storage.swept import open_keys

_CALLS = "ensemble, simulate or from_estimates, a sweep of one, or their recovery"
_VARIABLES = ["probability", "probability_low", "probability_high"]


class ProbabilityTable(NamedTuple):
    result: xr.Dataset
    table: xr.Dataset  # `_VARIABLES` along the axis, the other keys and `source`

    @property
    def run_count(self) -> int:
        """The number of runs, or 0 if it is unknown or differs between a sweep's points."""
        along = [self.result[name] for name in ("Q", "mse") if name in self.result]
        return 0 if "run" not in self.result.dims or not along else _count(along[0])


def _count(array: xr.DataArray) -> int:
    counts = np.setdiff1d(array.count("run"), 0)
    return int(counts[0]) if len(counts) == 1 else 0


def probability_tables(
    given: list[Any], along: str | None, sources: Any, time: float | None, overlap: float | None
) -> tuple[list[ProbabilityTable], str, str]:
    """Return the tables with the theory's first, the dimension along the axis, and the y label."""
    results = _in_order([result for result in given if result is not None])
    level = _overlap(results, overlap)
    keys = list(dict.fromkeys(key for result in results for key in open_keys(result)))
    along = _axis(results, keys, along, time)
    if along == "time" and time is not None:
        raise refusal("time", time, "time lies along the axis here, so leave it out")
    tables = [_table(result, level or overlap or OVERLAP, along == "time") for result in results]
    name = name_of("probability") if level is None else rf"probability of $|Q| \geq {level:g}$"
    if along != "time":
        tables, time = _at_time(tables, time)
        name += "" if time is None else f" at $t$ = {time:g}"
    pairs = zip(results, _of_sources(tables, sources), strict=True)
    return [ProbabilityTable(r, _along_keys(table, r, keys)) for r, table in pairs], along, name


def _has_overlaps(result: xr.Dataset) -> bool:
    return "Q" in result and "run" in result["Q"].dims


def _in_order(results: list[Any]) -> list[xr.Dataset]:
    if not results:
        raise InputError(f"There is nothing to plot: give a result of {_CALLS}.")
    for result in results:
        if not isinstance(result, xr.Dataset) or not _has_overlaps(result):
            for name in _VARIABLES:
                require_variable(result, name, _CALLS)
    if len(results) == 2 and sum(map(origin.is_ensemble, results)) != 1:
        raise InputError(
            "Give at most one result of ensemble, and one of simulate or from_estimates. For more, "
            "call again with the same ax, and a label."
        )
    return sorted(results, key=lambda result: not origin.is_ensemble(result))


def _overlap(results: list[xr.Dataset], overlap: float | None) -> float | None:
    """Return the |Q| that counts as recovered, or None if probabilities come with no record."""
    fixed = [result.attrs.get("overlap") for result in results if not _has_overlaps(result)]
    asked = None if overlap is None else checked_overlap(overlap)
    levels = {float(level) for level in (*fixed, asked) if level is not None}
    if len(levels) > 1:
        raise InputError(
            f"The chances are for different overlaps, {' and '.join(map(str, sorted(levels)))}: "
            "give each call of recovery the same, or plot the runs themselves."
        )
    if None in fixed:
        return None
    recorded = [result.attrs["overlap"] for result in results if "overlap" in result.attrs]
    return float([*levels, *recorded, OVERLAP][0])


def _axis(results: list[xr.Dataset], keys: list[str], along: str | None, time: float | None) -> str:
    def preference(key: str) -> tuple[bool, bool, int]:
        axis = next(result[key] for result in results if key in result.dims)
        return axis.size > 1, axis.dtype.kind == "f", axis.size

    if along is None:
        moves = time is None and any(_is_dense(r) or r.sizes.get("time", 0) > 1 for r in results)
        return max(keys, key=preference, default="time" if moves else "source")
    if not isinstance(along, str) or along not in (*keys, "time", "source"):
        raise refusal("along", along, suggestion(along, [*keys, "time", "source"]))
    return along


def _is_dense(result: xr.Dataset) -> bool:
    """Say whether the runs have more times along their paths than the result has outputs."""
    has_paths = _has_overlaps(result) and "Q_path" in result and "time" in result.dims
    return has_paths and result.sizes["path_time"] > result.sizes["time"]


def _table(result: xr.Dataset, overlap: float, in_time: bool) -> xr.Dataset:
    if not _has_overlaps(result):
        table = result[_VARIABLES]
    else:
        Q = result["Q"]
        if in_time and _is_dense(result):
            Q = result["Q_path"].drop_vars("time", errors="ignore").rename(path_time="time")
        Q = Q if "estimate" in Q.dims else Q.expand_dims("estimate")
        table = xr.Dataset(probabilities(overlap_sizes(result, Q), overlap))
    if "time" not in table.coords:
        raise InputError(f"This result has no times: give a result of {_CALLS}.")
    if in_time and table["time"].ndim > 1:
        raise InputError("The points of this sweep differ in their times: draw one at a time.")
    if table["probability"].isnull().all():
        raise InputError("No point of this sweep has runs: see its status and message.")
    return table.expand_dims([dim for dim in ("time", "source") if dim not in table.dims])


def _at_time(tables: list[xr.Dataset], time: float | None) -> tuple[list[xr.Dataset], float | None]:
    if all(table["time"].ndim == 1 for table in tables):
        at_time(tables[0], time)  # which refuses what is not one time
        (time,) = shared_times(tables, time, 1, "time")
        return [table.sel(time=time, drop=True) for table in tables], time
    if time is not None:
        raise refusal("time", time, "the points differ in their times, so leave it out")
    lasts = [(table["time"].count("time") - 1).clip(min=0).variable for table in tables]
    pairs = zip(tables, lasts, strict=True)
    return [table.drop_vars("time").isel(time=last) for table, last in pairs], None


def _of_sources(tables: list[xr.Dataset], sources: Any) -> list[xr.Dataset]:
    numbers = tables[0]["source"].values.tolist()
    if any(table["source"].values.tolist() != numbers for table in tables):
        raise InputError("The two results differ in their sources: give two of one problem.")
    if sources is None:
        return tables
    if not np.isin(wanted := finite_array("sources", sources, 1), numbers).all():
        raise refusal("sources", sources, f"give some of {numbers}")
    return [table.sel(source=np.unique(wanted).astype(int)) for table in tables]


def _along_keys(table: xr.Dataset, result: xr.Dataset, keys: list[str]) -> xr.Dataset:
    """Give the table a dimension for each key, even one that only the other result sweeps."""
    for key in (key for key in keys if key not in table.dims):
        if key == "n" and (n := origin.dimension(result)) is not None:
            table = table.assign_coords(n=float(n))
        if key not in table.coords:
            raise InputError(
                f"Only one of the results is swept over {key}: sweep both over it, if only over "
                "one value."
            )
        table = table.expand_dims(key)
    table = table.transpose(*keys, ...)
    return table.sortby([key for key in keys if table[key].dtype.kind == "f"] or "source")
