"""Results in netCDF files."""

import os
import tomllib
from pathlib import Path

import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem


def check_writable(path: str | os.PathLike[str]) -> Path:
    if not os.access(Path(path).parent, os.W_OK):
        raise InputError(f"{path} cannot be written: choose another folder.")
    return Path(path)


def save(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    draft = check_writable(path).with_suffix(".part")
    result.to_netcdf(draft, engine="h5netcdf")
    draft.replace(path)


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    return xr.load_dataset(path, engine="h5netcdf")


def load_problem(path: str | os.PathLike[str]) -> Problem:
    return Problem(**tomllib.loads(Path(path).read_text(encoding="utf-8")))
