"""Component matrices from files: each goes to the reader that its header calls for."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import component_matrix, refusal
from meanfield_pde._support.limits import MAX_MATRIX_FILE_BYTES, require_memory
from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import first_bytes, read_text
from meanfield_pde.readers.matrix_market import is_matrix_market, read_matrix_market
from meanfield_pde.readers.matrix_text import parse_matrix
from meanfield_pde.readers.octave_text import is_octave_text, read_octave_text
from meanfield_pde.readers.signatures import foreign_format, is_mat, is_npy

_FORMATS = "save the matrix as CSV, TSV, plain text, .npy or .mat"
_CONTROL_BYTES = re.compile(rb"[\x01-\x08\x0e-\x11\x14-\x19\x1c-\x1f]")


def read_matrix(
    name: str,
    path: Path,
    p: int,
    remarks: list[str],
    variable: str | None = None,
    header: bool | None = None,
) -> Floats:
    """Return the matrix in a file, which should have `p` columns. Guesses go into `remarks`."""
    checked = partial(_checked, name, header)
    start = first_bytes(name, path, MAX_MATRIX_FILE_BYTES)
    if is_npy(start):
        _refuse_variable(variable)
        # Mapped, so that its size is checked first.
        return checked(".npy", lambda: np.load(path, mmap_mode="r", allow_pickle=False))
    if foreign := foreign_format(start):
        kind, remedy = foreign
        raise InputError(f"{name} is {kind}: {remedy}.")
    if is_mat(start):
        from meanfield_pde.readers.matlab import read_mat  # h5py and SciPy are slow to load

        return checked(".mat", lambda: read_mat(name, path, p, variable))
    require_memory(10 * path.stat().st_size, f"Reading {name}", "save it as .npy")
    text = read_text(name, path, _FORMATS)
    if is_octave_text(text):
        return checked("Octave", lambda: read_octave_text(name, text, p, variable))
    _refuse_variable(variable)
    if is_matrix_market(text):
        return checked("Matrix Market", lambda: read_matrix_market(name, text))
    try:
        return parse_matrix(name, text, p, remarks, header)
    except InputError:
        # Any bytes are text in some encoding, but a fault in a line of theirs would only puzzle.
        if _CONTROL_BYTES.search(start) and not re.search(r"[0-9][,;.\s]+-?[0-9].*\n", text[:1000]):
            raise InputError(f"{name} is not text, nor of a known format: {_FORMATS}.") from None
        raise


def _refuse_variable(variable: str | None) -> None:
    if variable is not None:
        remedy = "remove it, since only MATLAB's and Octave's files hold variables"
        raise refusal("prior.variable", variable, remedy)


def _checked(name: str, header: bool | None, kind: str, read: Callable[[], Any]) -> Floats:
    """Return what `read` finds in a file of that kind, as a full matrix of finite real numbers."""
    if header:
        raise refusal("prior.header", header, f"remove it, since the {kind} format has none")
    try:
        matrix = read()
    except InputError:
        raise
    except Exception as error:  # the libraries raise errors of many kinds on a damaged file
        fault = f"holds no readable matrix in the {kind} format ({str(error)[:200]})"
        raise InputError(f"{name} {fault}: {_FORMATS}.") from None
    if matrix.dtype.kind == "c" or matrix.dtype.names == ("real", "imag"):
        raise InputError(f"{name} holds complex numbers: give rows of numbers that are real.")
    try:
        return component_matrix("matrix", matrix)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
