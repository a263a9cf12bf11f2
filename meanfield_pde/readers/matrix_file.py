"""Component matrices from .npy, .mat and text files."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import component_matrix, refusal, suggestion
from meanfield_pde._support.limits import MAX_MATRIX_FILE_BYTES, check_entries, require_memory
from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import as_path, first_bytes, read_text
from meanfield_pde.readers.matrix_text import parse_matrix

_FORMATS = "save the matrix as CSV, TSV, plain text, .npy or .mat"
_MATLAB_NUMBERS = ("double", "single", "logical", "sparse", "int", "uint")


def read_matrix(
    name: str, folder: Path, file: Path, p: int, variable: str | None, remarks: list[str]
) -> Floats:
    """The matrix in `file`, which should have `p` columns. Guesses are added to `remarks`."""
    path = folder / as_path("prior.file", file)
    start = first_bytes(name, path, MAX_MATRIX_FILE_BYTES)
    if start.startswith(b"MATLAB 7.3"):
        reader = _read_hdf5_mat
    elif path.suffix.lower() == ".mat" and (b"\0" in start or start.startswith(b"MATLAB")):
        reader = _read_mat
    elif variable is not None:
        raise refusal("prior.variable", variable, "remove it, since the file is no binary .mat")
    elif start.startswith(b"\x93NUMPY"):
        reader = _read_npy
    else:
        require_memory(10 * path.stat().st_size, f"Reading {name}", "save it as .npy")
        return parse_matrix(name, read_text(name, path, _FORMATS), p, remarks)
    try:
        matrix = reader(name, path, p, variable)
    except InputError:
        raise
    except Exception as error:  # these libraries raise errors of many kinds on a damaged file
        raise InputError(f"{name} holds no readable matrix ({error}): {_FORMATS}.") from None
    try:
        return component_matrix("matrix", matrix)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_npy(name: str, path: Path, p: int, variable: str | None) -> Any:
    return np.load(path, mmap_mode="r", allow_pickle=False)  # mapped, so its size is checked first


def _read_mat(name: str, path: Path, p: int, variable: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    shapes = {key: shape for key, shape, kind in whosmat(path) if kind.startswith(_MATLAB_NUMBERS)}
    chosen = _choose(name, shapes, p, variable)
    return loadmat(path, variable_names=[chosen])[chosen]


def _read_hdf5_mat(name: str, path: Path, p: int, variable: str | None) -> Any:
    import h5py

    with h5py.File(path, "r") as file:
        shapes = {
            key: entry.shape[::-1]  # MATLAB writes columns first
            for key, entry in file.items()
            if isinstance(entry, h5py.Dataset)
            and np.bytes_(entry.attrs.get("MATLAB_class", "")).decode().startswith(_MATLAB_NUMBERS)
        }
        return file[_choose(name, shapes, p, variable)][()].T


def _choose(name: str, shapes: dict[str, tuple[int, ...]], p: int, variable: str | None) -> str:
    """The variable that was asked for, or the only one that can be the components."""
    if not shapes:
        raise InputError(f"{name} holds no full numeric matrix: save one at its top level.")
    if variable is None:
        fitting = [
            key
            for key, shape in shapes.items()
            if len(shape) == 2 and p in shape and math.prod(shape) > p
        ] or list(shapes)
        if len(fitting) > 1:
            choices = ", ".join(fitting[:10])
            raise InputError(f"{name} holds the matrices {choices}: name one in prior.variable.")
        variable = fitting[0]
    if variable not in shapes:
        raise refusal("prior.variable", variable, suggestion(variable, shapes))
    check_entries(name, math.prod(map(int, shapes[variable])))
    return variable
