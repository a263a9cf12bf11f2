"""A matrix from a binary .mat file: versions 4 to 7 by SciPy, and the HDF5 ones by h5py."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import matfile_version, varmats_from_mat
from scipy.sparse import csc_array

from meanfield_pde._support.limits import require_memory
from meanfield_pde.readers.variables import Variable, choose

_NUMBERS = ("double", "single", "logical", "sparse", "int", "uint")


def read_mat(name: str, path: Path, p: int, wanted: str | None) -> Any:
    """Return the variable `wanted`, or the only one that fits `p` sources. It may be sparse."""
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            variables = [_hdf5_variable(key, file[key]) for key in file if not key.startswith("#")]
            chosen = choose(name, variables, p, wanted)
            matrix = _hdf5_matrix(file[chosen.name], chosen.shape)
    else:
        listed = [(variable, part) for part in _parts(name, path) for variable in _listed(part)]
        chosen = choose(name, [v for v, _ in listed if not v.name.startswith("__")], p, wanted)
        part = dict(listed)[chosen]
        matrix = loadmat(part, variable_names=[chosen.name], spmatrix=False)[chosen.name]
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # a damaged index would be written outside the full matrix
    return matrix


def _parts(name: str, path: Path) -> list[Any]:
    """Return a file for each variable, since SciPy lists none if one of them is an object."""
    with path.open("rb") as file:
        if matfile_version(file)[0] == 0:  # version 4, which has no objects
            return [path]
        require_memory(2 * path.stat().st_size, f"Reading {name}", "save the matrix alone")
        return [part for _, part in varmats_from_mat(file)]


def _listed(part: Any) -> list[Variable]:
    try:
        return [_variable(key, kind, shape) for key, shape, kind in whosmat(part)]
    except TypeError:  # it has no shape, and before SciPy 1.18 no name
        return [Variable("an object", "such as a string, a table or a date", (), is_readable=False)]


def _variable(key: str, kind: str, shape: Any) -> Variable:
    is_numeric = kind.startswith(_NUMBERS)
    return Variable(key, kind, tuple(map(int, shape)) if is_numeric else (), is_numeric)


def _hdf5_variable(key: str, entry: Any) -> Variable:
    kind = np.bytes_(entry.attrs.get("MATLAB_class", "unknown")).decode()
    if "MATLAB_sparse" in entry.attrs:
        return _variable(key, "sparse", (entry.attrs["MATLAB_sparse"], len(entry["jc"]) - 1))
    if not isinstance(entry, h5py.Dataset):
        return Variable(key, kind, (), is_readable=False)
    if entry.attrs.get("MATLAB_empty"):  # its data are its sizes
        return _variable(key, kind, (0, 0))
    return _variable(key, kind, entry.shape[::-1])  # MATLAB writes columns first


def _hdf5_matrix(entry: Any, shape: tuple[int, ...]) -> Any:
    if isinstance(entry, h5py.Dataset):
        return entry[()].T
    if "data" not in entry:
        return np.zeros(shape)
    return csc_array((entry["data"][()], entry["ir"][()], entry["jc"][()]), shape)
