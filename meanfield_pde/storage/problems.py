"""Problems from problem files, and from results."""

import os

import xarray as xr

from meanfield_pde._support.callers import users_level
from meanfield_pde.model.problem import Problem, announce, missing_functions, read_problem
from meanfield_pde.readers.files import as_path
from meanfield_pde.storage.layout import require_result, stored_problem
from meanfield_pde.storage.netcdf import load, names_a_result
from meanfield_pde.storage.swept import as_point


def load_problem(source: str | os.PathLike[str] | xr.Dataset) -> Problem:
    """The problem in a TOML file, or the one that gave a result.

    Parameters
    ----------
    source : str, path or xarray.Dataset
        A problem file, a result, or a result's netCDF file. One point of a sweep gives its own
        problem, and a whole sweep the one that it began with.

    Warns
    -----
    InputWarning
        If a problem file was adjusted, or if a result's problem had a Python function, which must
        be given again with `Problem.replace`.
    """
    if not isinstance(source, xr.Dataset):
        path = as_path("source", source)
        if not names_a_result(path):
            problem = read_problem(path)
            announce(problem.notes, stacklevel=users_level())
            return problem
        source = load(path)
    problem = stored_problem(as_point(require_result(source, None, "source")))
    missing = [function.remedy for function in missing_functions(problem)]
    announce(missing, stacklevel=users_level())
    return problem
