"""Results in netCDF files."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.callers import warn
from meanfield_pde._support.files import NETCDF, Unwritable, misleading_ending, write_together
from meanfield_pde._support.limits import require_memory
from meanfield_pde.errors import InputError, InputWarning
from meanfield_pde.readers.files import as_path, first_bytes
from meanfield_pde.storage.layout import check_result, in_memory, stored_settings
from meanfield_pde.storage.output_files import NETCDF3, NETCDF4, check_writable

_MOSTLY_ZEROS = {"pair_density", "counts", "law_faces", "law_masses"}  # or padding, and large
_HDF5_READER: dict[str, Any] = {"engine": "h5netcdf", "phony_dims": "sort"}


def save(result: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write a result to a netCDF-4 file, which `xarray.open_dataset` can read too.

    The file is replaced in one step: if saving fails or is killed, an old file stays as it was.
    A kill may leave a hidden `.part` file beside it, which can be deleted.

    Parameters
    ----------
    result : xarray.Dataset
        From any computing call, or a selection from such a result.
    path : str or path
        A new file in an existing folder, or an earlier result's file.

    Raises
    ------
    InputError
        If the file cannot be written, or holds other data than a result. If `result` holds
        anything but numbers and text, or 1.5 times its size is not free in memory.

    Warns
    -----
    InputWarning
        If the name has the ending of another format, such as `.csv`.
    """
    check_result(result, None, "result")
    file = check_writable(path, "result")
    try:
        write_together({file: encoded(in_memory(result))})
    except Unwritable as error:  # under the name that users know
        raise InputError(str(error)) from None
    if ending := misleading_ending(file, NETCDF):  # a refusal now could cost a script its result
        message = f"{path} was written as netCDF, not as {ending}: give a name that ends in .nc."
        warn(message, InputWarning)


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a saved result into memory. This runs no code and reads no other file.

    Parameters
    ----------
    path : str or path
        A file from `save`, or from a result's `to_netcdf`, of this release or an earlier one.

    Returns
    -------
    xarray.Dataset
        The result as it was saved. One of an earlier format is converted by the call that takes it.

    Raises
    ------
    InputError
        If the file is missing, damaged, no result or of a newer format, or if twice its arrays'
        size is not free in memory. `xarray.open_dataset` opens a larger one lazily.
    """
    from meanfield_pde.storage.declared_size import declared_size  # h5py is slow to import

    file, name = as_path("path", path), str(path)
    start = first_bytes(name, file)
    if not start.startswith((NETCDF4, *NETCDF3)):
        raise InputError(f"{name} is not a netCDF file: give a result that was saved as one.")
    try:
        is_hdf5 = start.startswith(NETCDF4)
        size = declared_size(name, file) if is_hdf5 else file.stat().st_size
        require_memory(2 * size, f"Loading {name}", "open it lazily with xarray.open_dataset")
        reader = _HDF5_READER if is_hdf5 else {"engine": "scipy"}
        with file.open("rb") as stream:
            result = xr.load_dataset(stream, decode_times=False, decode_timedelta=False, **reader)
    except InputError:
        raise
    except Exception as error:  # the readers raise errors of many kinds on a damaged file
        fault = f"is truncated or damaged ({str(error)[:150]})"
        raise InputError(f"{name} {fault}: copy it again, or repeat the run.") from None
    check_result(result, None, name)
    stored_settings(result)  # which refuses damaged ones
    return result.drop_encoding()


def names_a_result(file: Path) -> bool:
    """Return whether the file is meant as a stored result, as opposed to a problem file."""
    start = first_bytes(str(file), file)
    return file.suffix.lower() == ".nc" or start.startswith((NETCDF4, *NETCDF3))


def encoded(result: xr.Dataset) -> memoryview:
    """Return the file's bytes. HDF5 writes to memory, as it cannot recover from a full disk."""
    require_memory(1.5 * result.nbytes, "Saving the result", "save a selection of its times")
    encoding: dict[Any, dict[str, Any]] = {
        name: {"fletcher32": True}
        for name, variable in result.variables.items()
        if variable.dtype.kind in "fiub" and variable.ndim and variable.size
    }
    for name in encoding.keys() & _MOSTLY_ZEROS:
        shape = result[name].shape
        planes = (*[1] * len(shape[:-2]), *shape[-2:])
        encoding[name] |= {"zlib": True, "complevel": 1, "chunksizes": planes}
    # Coordinates go first, or h5netcdf would detach each from its variables and attach it again.
    plain, buffer = _in_unicode(result).drop_encoding(), io.BytesIO()
    plain = plain.drop_vars(plain.data_vars).assign(plain.data_vars.variables)
    try:
        plain.to_netcdf(buffer, engine="h5netcdf", encoding=encoding)
    except (TypeError, ValueError, NotImplementedError) as error:
        remedy = "keep only numbers and text in its variables and attributes"
        raise InputError(f"result cannot be stored as netCDF ({error}): {remedy}.") from None
    return memoryview(buffer.getvalue())


def _in_unicode(result: xr.Dataset) -> xr.Dataset:
    """Return the result with escapes for what the locale could not decode in a file's name."""

    def escaped(value: Any) -> Any:
        return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value

    texts = {}
    for name, variable in result.variables.items():
        old = variable.values.ravel().tolist() if variable.dtype.kind in "OU" else []
        if any(isinstance(entry, str) and escaped(entry) != entry for entry in old):
            new = np.array([escaped(entry) for entry in old], object).reshape(variable.shape)
            texts[name] = xr.Variable(variable.dims, new, variable.attrs)
    return result.assign(texts).assign_attrs({k: escaped(v) for k, v in result.attrs.items()})
