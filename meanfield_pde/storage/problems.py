"""Problems from problem files, and from results."""

import os
from pathlib import Path

import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, announce, assemble, missing_functions
from meanfield_pde.model.schema import validated
from meanfield_pde.readers.files import as_path
from meanfield_pde.readers.problem_file import read_keys
from meanfield_pde.storage.layout import require_result, stored_problem, stored_settings
from meanfield_pde.storage.netcdf import load, names_a_result


def load_problem(source: str | os.PathLike[str] | xr.Dataset) -> Problem:
    """The problem in a TOML file, or the one that gave a result.

    Parameters
    ----------
    source : str, path or xarray.Dataset
        A problem file, a result, or a result's netCDF file.

    Warns
    -----
    InputWarning
        If a problem file was adjusted, or if a result's problem had a Python function, which must
        be given again with `Problem.replace`. So must the keys selected from a sweep.
    """
    if not isinstance(source, xr.Dataset):
        path = as_path("source", source)
        if not names_a_result(path):
            problem = _read_problem(path)
            announce(problem.notes, stacklevel=2)
            return problem
        source = load(path)
    problem = stored_problem(require_result(source, None, "source"))
    missing = [function.remedy for function in missing_functions(problem)]
    announce([*missing, *unapplied_keys(source)], stacklevel=2)
    return problem


def unapplied_keys(result: xr.Dataset) -> list[str]:
    """A note for each key that was selected from a sweep, whose stored problem knows none of it."""
    settings = stored_settings(result) if result.attrs["kind"] == "sweep" else {}
    is_optimized = settings.get("measured", settings.get("call")) == "optimize"
    schedules = ", and the best schedules from tau_path and strength_path" * is_optimized
    return [
        f"This result is a sweep's selection at {key} = {result[key].item()}, but its problem is "
        f"the one that the sweep began with: set {key} again{schedules}."
        for key in settings.get("grid", ())
        if key in result.coords and result[key].ndim == 0
    ]


def _read_problem(path: Path) -> Problem:
    """A prior's file is looked for beside the problem file."""
    keys = read_keys(path)
    try:
        return assemble(validated(keys), folder=path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
