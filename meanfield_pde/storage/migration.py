"""Results of earlier releases. No other module knows how their formats differ from today's.

`load` and `save` leave such a result as it is. A call that takes one works on its `migrated` form.

    Version 1 (release 0.1) lacks some variables and `method`, and let atoms stand in for a law.
    Version 2 (release 0.2) has the path of the user's samples, and only names a swept prior's file.
    Version 3 adds the key `rule` and the estimates' free second moment.
    Version 4 adds the law given u, and the equation's coefficients.
    Version 5 adds formulas, their parameters and tables of φ.
    Version 6 adds more rules, and the cumulative penalty with its `zero_mass`.
"""

from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.model.dotted import same
from meanfield_pde.model.priors import SMALLEST_ENTRY
from meanfield_pde.model.problem import (
    Problem,
    announce,
    assemble,
    keys_of,
    missing_functions,
    schedules_of,
    table_of,
)
from meanfield_pde.storage.coefficients import COEFFICIENT_PATHS
from meanfield_pde.storage.node_laws import LAW_VARIABLES
from meanfield_pde.storage.record import json_table, problem_from, to_json
from meanfield_pde.storage.schedule_paths import schedule_variables
from meanfield_pde.storage.swept_values import file_named

FORMAT_VERSION = 6

# An old result may lack these variables, and nothing in it can supply them.
MAY_BE_MISSING = (
    *("fine_marginal", "fine_x", "fine_edge", "density_error"),
    *("support_marginal", "support_counts", "support_rows"),
    *LAW_VARIABLES,
    *COEFFICIENT_PATHS,
)

# Version 1 did not record its resolution. This lies just below the coarsest refinement level, so
# every run that continues it makes new grids and assumes no accuracy of the start.
_UNKNOWN_RESOLUTION = 1.4
_KEYS_OF_A_LAW = ("kind", "sparsity", "supports", "matrix")
_ON_ATOMS = "start was computed on a few atoms in place of the prior's law, as release 0.1 did"


def migrated(result: xr.Dataset) -> xr.Dataset:
    """Return an old result in today's format, and any other dataset as it is."""
    version = result.attrs.get("format_version")
    if not isinstance(version, int | np.integer) or version >= FORMAT_VERSION:
        return result
    result = result.assign_attrs(format_version=FORMAT_VERSION)
    if "settings" in result.attrs:
        settings = json_table(result.attrs, "settings", _migrated_table)
        _migrated_table({"kind": result.attrs.get("kind"), "settings": settings})
        result.attrs["settings"] = to_json(settings)
    return _from_version_1(result) if version == 1 else result


def _migrated_table(table: dict[str, Any]) -> dict[str, Any]:
    """Migrate one table of the settings in place. An earlier stage may be of an earlier version."""
    if "marks" in table:  # a record of samples, whose path must not pass to new results
        table.pop("file", None)
    if isinstance(grid := table.get("grid"), dict) and "call" in table:
        for key, values in grid.items():  # with no matrix on record, the file is not read again
            grid[key] = [{"value": v, "priors": {}} if file_named(key, v) else v for v in values]
    if isinstance(settings := table.get("settings"), dict):
        # A stage in the list `earlier` has no `kind`, and has None for a setting that it lacks.
        lacks_method = settings.get("method", None if table.get("kind") == "solve" else "") is None
        settings |= {"method": "joint"} if lacks_method else {}
    return table


def _from_version_1(result: xr.Dataset) -> xr.Dataset:
    if "notes" in result.attrs and "prior" in result.attrs:
        notes = json_table(result.attrs, "notes")
        notes.pop("prior", None)  # it said that the law was reduced, which it no longer is
        result.attrs["notes"] = to_json(notes)
    if "u" in result:
        u = result["u"]
        result = result.assign(u_spread=0 * abs(u), support=1.0 * (abs(u) > SMALLEST_ENTRY))
    if "state_masses" in result:
        result = result.assign(state_resolution=_UNKNOWN_RESOLUTION)
    is_one_run = result.attrs.get("kind") in ("solve", "solve_overlap", "simulate")
    if is_one_run and result.sizes.get("path_time") and "estimate" in result.coords:
        problem, times = problem_from(result.attrs), result["path_time"].to_numpy()
        variables = schedule_variables(schedules_of(problem), times)
        paths = xr.Dataset(variables, {"estimate": np.arange(problem.k) + 1})
        result = result.assign(paths.sel(estimate=result["estimate"].to_numpy()).data_vars)
    return result


def is_outdated(result: xr.Dataset) -> bool:
    """Return whether a migrated result ran on atoms that stood in for its prior's law."""
    if "prior" not in result.attrs or "u_spread" not in result or result["u_spread"].any():
        return False
    prior = problem_from(result.attrs).prior
    ran_on_the_matrix = prior.matrix is not None and result.sizes.get("row") == len(prior.matrix)
    return prior.law is not None and not ran_on_the_matrix


def outdated_error() -> InputError:
    return InputError(
        f"{_ON_ATOMS}, so it is not continued: run it again from t = 0, with "
        "mf.load_problem(start) or by giving its file to a command, and continue that."
    )


def problem_to_solve_again(start: xr.Dataset, problem: Problem) -> Problem:
    """Return the problem that gives an outdated `start` afresh, for `problem` to continue."""
    first = problem_from(start.attrs)
    ours, theirs = table_of(problem, "prior"), table_of(first, "prior")
    has_same_law = all(same(ours.get(key), theirs.get(key)) for key in _KEYS_OF_A_LAW)
    is_first_stage = "start" not in json_table(start.attrs, "settings")
    if not (has_same_law and is_first_stage) or missing_functions(first):
        raise outdated_error()
    announce([f"{_ON_ATOMS}, so its problem is solved again from t = 0 first."])
    return assemble(dict(keys_of(first), prior=dict(ours)), problem.prior)
