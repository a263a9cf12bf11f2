"""Samples in a .npy file, which is mapped into memory and never read whole."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import first_bytes
from meanfield_pde.readers.signatures import foreign_format, is_mat, is_npy

_REMEDY = "write the samples with numpy.save, as one array of numbers with a sample in each row"


def map_samples(name: str, path: Path) -> NDArray[Any]:
    """Return the array in the file, read-only. Its first bytes tell its format, not its name."""
    start = first_bytes(name, path)
    if not is_npy(start):
        kind = "a MATLAB file" if is_mat(start) else "not a .npy file"
        if foreign := foreign_format(start):
            kind, _ = foreign
        raise InputError(f"{name} is {kind}: {_REMEDY}.")
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except OSError as error:
        remedy = "check the file, and any limit on the address space (ulimit -v)"
        raise InputError(f"{name} cannot be mapped ({error.strerror}): {remedy}.") from None
    except Exception as error:  # NumPy raises errors of many kinds on a damaged header
        fault = f"is cut short, damaged or holds objects ({str(error)[:200]})"
        raise InputError(f"{name} {fault}: {_REMEDY}.") from None
