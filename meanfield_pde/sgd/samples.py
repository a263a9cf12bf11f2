"""The user's own samples: the forms that they come in, and the rows that each run takes."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import as_path
from meanfield_pde.readers.sample_file import map_samples

_FORM = "give an array of real numbers with a sample in each row, or the name of its .npy file"
_NUMBERS_A_BLOCK = 2**18  # read at a time; they stay in the cache until the kernel has used them


@dataclass(frozen=True, eq=False)
class Samples:
    """Y (sample, n), of any real type and order. It may be far larger than the memory."""

    Y: NDArray[Any]
    file: Path | None = None

    @property
    def n(self) -> int:
        return int(self.Y.shape[1])

    @property
    def rows_a_block(self) -> int:
        return max(1, _NUMBERS_A_BLOCK // self.n)

    def rows(self, first: int, last: int) -> Floats:
        """A read-only block in double precision, which is a copy only if it has to be."""
        block = np.require(self.Y[first:last], float, ["C", "A"]).view()
        block.flags.writeable = False
        return block

    def record(self) -> dict[str, Any]:
        """What a result keeps. `marks` are checksums of rows 0, 1, 3, 7, …, to know them again."""
        ends = [2**power for power in range(len(self.Y).bit_length())]
        marks = [zlib.crc32(self.rows(end - 1, end).data) for end in ends]
        return {"file": self.file and str(self.file), "rows": len(self.Y), "marks": marks}

    def first_fault(self, first: int, last: int) -> str | None:
        """Words for the first entry in these rows that is not finite."""
        for start in range(first, last, self.rows_a_block):
            finite = np.isfinite(self.Y[start : min(start + self.rows_a_block, last)])
            if not finite.all():
                row, column = np.argwhere(~finite)[0] + (start, 0)
                return (
                    f"data has {self.Y[row, column]} in row {row}, column {column} (counted from "
                    "0): remove that sample, or fill it in."
                )
        return None

    def require_finite(self, first: int, last: int) -> None:
        if fault := self.first_fault(first, last):
            raise InputError(fault)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process maps the file for itself. Its date tells a sweep's folder of any edit."""
        if self.file is None:
            return Samples, (self.Y,)
        return as_samples, (self.record() | {"modified": self.file.stat().st_mtime_ns},)


def as_samples(data: Any) -> Samples:
    """From an array, the name of a file, or the record of one in a result's settings."""
    if isinstance(data, Samples):
        return data
    if isinstance(data, Mapping) and "marks" in data:
        return _recorded(data)
    if isinstance(data, str | os.PathLike):
        name, path = f"data = {str(data)!r}", as_path("data", data)
        return Samples(_checked(name, map_samples(name, path)), path.absolute())
    if np.ma.is_masked(data):
        raise InputError("data has masked entries: remove those samples, or fill them in.")
    if isinstance(data, Mapping) or hasattr(data, "toarray"):
        raise InputError(f"data is of type {type(data).__name__}: {_FORM}.")
    try:
        Y = np.asarray(data)
    except (ValueError, TypeError):
        raise refusal("data", data, _FORM) from None
    return Samples(_checked("data", Y))


def _checked(name: str, Y: NDArray[Any]) -> NDArray[Any]:
    if Y.ndim != 2 or Y.dtype.kind not in "iuf" or not Y.size:
        raise InputError(f"{name} has the shape {Y.shape} and the type {Y.dtype}: {_FORM}.")
    return Y


def _recorded(record: Mapping[str, Any]) -> Samples:
    remedy = "give the samples as data, or in a command with --data FILE.npy"
    if not (file := record.get("file")):
        raise InputError(f"This result ran on an array of samples, which it lacks: {remedy}.")
    if not os.path.isfile(file := str(file)):  # noqa: PTH113 (Path's raises for some names)
        raise InputError(f"This result ran on the samples in {file}, which is gone: {remedy}.")
    samples = as_samples(file)
    if any(samples.record()[key] != record.get(key) for key in ("rows", "marks")):
        raise InputError(f"This result ran on {file}, which has changed since: {remedy}.")
    return samples


class SampleSplit(NamedTuple):
    """Each run has an equal stretch of the samples to itself, and takes them in order."""

    samples: Samples
    runs: int
    origin: int  # the step that takes the first row of a stretch

    @property
    def length(self) -> int:
        return len(self.samples.Y) // self.runs

    def row(self, run: int, step: int) -> int:
        """The sample that takes this run from `step` to the next."""
        return run * self.length + step - self.origin

    def record(self) -> dict[str, Any]:
        return self.samples.record() | {"origin": self.origin}
