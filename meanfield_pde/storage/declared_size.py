"""The memory that an HDF5 file would take, found before any of its arrays is read.

A small file can declare arrays that it does not store, of which a reader would fill every entry.
"""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from meanfield_pde.errors import InputError

_MOST_VARIABLES = 2_000  # a result has some dozens
_MOST_TEXTS = 1_000_000  # in a variable. A sweep has one for each point
_MOST_TEXTS_AN_ATTRIBUTE = 100
_BEST_COMPRESSION = 1_100  # zlib cannot pass 1032
_HARMLESS_BYTES = 50_000_000
_BYTES_A_TEXT, _BYTES_A_CHARACTER = 100, 4  # as a Python object, and then in a NumPy array


def declared_size(name: str, file: Path) -> int:
    """Return the bytes of the file's variables, unless it declares what no result holds."""
    stored = file.stat().st_size
    room, size = _HARMLESS_BYTES + _BEST_COMPRESSION * stored, 0
    with file.open("rb") as stream, h5py.File(stream, "r") as root:
        arrays = _arrays(name, root)
        for holder in root, *arrays.values():
            _check_attributes(name, holder)
        for key, entries in _entry_counts(arrays).items():
            array, is_text = arrays[key], h5py.check_string_dtype(arrays[key].dtype)
            if array.dtype.hasobject and not is_text:
                raise _refusal(name, f"holds {key!r}, which is neither numbers nor text")
            if is_text and entries > _MOST_TEXTS:
                raise _refusal(name, f"declares {entries:,} texts in {key!r}")
            size += entries * (array.dtype.itemsize + (_BYTES_A_TEXT if is_text else 0))
            if is_text and size <= room:
                longest = _longest_text(array, stored, (room - size) // entries)
                size += entries * longest * _BYTES_A_CHARACTER
            if size > room:
                raise _refusal(name, f"declares far more in {key!r} than its {stored:,} bytes hold")
    return size


def _refusal(name: str, fault: str) -> InputError:
    return InputError(f"{name} {fault}: give a result of meanfield_pde.")


def _arrays(name: str, root: h5py.File) -> dict[str, h5py.Dataset]:
    """Return the file's arrays. HDF5 can point into other files, and that is refused."""
    if len(root) > _MOST_VARIABLES:
        raise _refusal(name, f"holds {len(root):,} variables")
    arrays = {}
    for key in root:
        entry = root[key] if isinstance(root.get(key, getlink=True), h5py.HardLink) else None
        if not isinstance(entry, h5py.Dataset) or entry.external or entry.is_virtual:
            raise _refusal(name, f"holds {key!r}, a group or a link to another file")
        arrays[key] = entry
    return arrays


def _check_attributes(name: str, holder: Any) -> None:
    """Refuse an attribute of many texts, which may all point to one long one."""
    for key in holder.attrs:
        attribute = holder.attrs.get_id(key)
        count = math.prod(attribute.shape or ())
        if count > _MOST_TEXTS_AN_ATTRIBUTE and h5py.check_vlen_dtype(attribute.dtype):
            raise _refusal(name, f"declares {count:,} texts in the attribute {key!r}")


def _entry_counts(arrays: dict[str, h5py.Dataset]) -> dict[str, int]:
    """Return the entries that each array takes: netCDF pads it to the size of its dimensions."""
    axes = {
        key: [axis[0].name if len(axis) else f"/{key}" * (not i) for i, axis in enumerate(a.dims)]
        for key, a in arrays.items()
    }
    longest: dict[str, int] = {}
    for key, array in arrays.items():
        for axis, length in zip(axes[key], array.shape, strict=True):
            longest[axis] = max(length, longest.get(axis, 0)) if axis else 0
    counts = {}
    for key, array in arrays.items():
        # An empty axis does not excuse the others, which get labels. A chunk is unpacked whole.
        shape = [max(1, n, longest[axis]) for axis, n in zip(axes[key], array.shape, strict=True)]
        counts[key] = max(math.prod(shape), math.prod(array.chunks or ()))
    return counts


def _longest_text(array: h5py.Dataset, file_bytes: int, enough: int) -> int:
    """Return the longest text's length, or one above `enough`. A text may fill the whole file."""
    if array.dtype.kind == "S":
        return int(array.dtype.itemsize)
    if not array.shape:
        return len(array[()])
    longest = len(array.fillvalue or b"")
    at_once = max(1, _HARMLESS_BYTES // file_bytes)
    for row in np.ndindex(array.shape[:-1]):
        for first in range(0, array.shape[-1], at_once):
            if longest > enough:
                return longest
            longest = max(longest, *map(len, array[(*row, slice(first, first + at_once))]))
    return longest
