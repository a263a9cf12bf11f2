"""Where an output may go: to a new file, or over an older one of the same kind that is no input.

A file's kind is told by its content, whatever its name and the links that lead to it. Only a file
that holds nothing recognizable, such as the stump of a failed copy, is judged by its ending.
"""

import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from meanfield_pde._support.files import NETCDF, unwritable
from meanfield_pde.errors import InputError
from meanfield_pde.readers.files import as_path

Kind = Literal["result", "table", "picture"]  # an animation is a picture

NETCDF4, NETCDF3 = b"\x89HDF", (b"CDF\x01", b"CDF\x02")

_BYTES_TO_READ = 2**16
_PICTURES = re.compile(rb"\x89PNG|GIF8|%PDF|%!PS|(<\?xml.{0,999})?<svg", re.DOTALL)
_ARRAYS = (b"\x93NUMPY", b"PK\x03\x04", b"MATLAB", b"CDF")
# The header of a table begins with a result's dimension, or with a key that was swept.
_FIRST_COLUMNS = re.compile(
    r"(\w+_)?(time|edge|source|tau)|run|estimate|atom|row|branch|knot|key|n|score|rule|sources|prior"
    r"|regularizer|initial|output|noise|gradient|orthogonalization|\w+\.[\w.]+"
)


def check_writable(
    path: str | os.PathLike[str], kind: Kind | None = None, inputs: Iterable[Path] = ()
) -> Path:
    """Return the file, unless it cannot be written or holds what an output must not replace.

    Nothing there is changed. Without a `kind`, any content may go.
    """
    file = as_path("path", path)
    try:
        target = file.resolve()
        if not target.parent.is_dir():
            raise InputError(f"{path}: there is no folder {target.parent}; create it first.")
        if str(path).endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise InputError(f"{path} is a folder or a device: give the name of a file.")
        if any(_is_same_file(target, as_path("path", other)) for other in inputs):
            raise InputError(f"{path} is an input as well: give the output another name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{path} is read-only: choose another name, or allow writing.")
        if kind and target.exists() and not _may_give_way(target, kind, file.suffix):
            raise InputError(
                f"{path} exists, and is no {kind} of meanfield_pde, so it is not replaced: "
                "give another name, or remove it first."
            )
        with tempfile.TemporaryFile(dir=target.parent) as probe:
            probe.write(b"?")  # a full disk still takes an empty file
    except (OSError, RuntimeError) as error:  # the latter is a loop of links
        raise unwritable(path, error) from None
    return file


def _is_same_file(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False


def _may_give_way(file: Path, kind: Kind, new_ending: str) -> bool:
    with file.open("rb") as stream:
        start = stream.read(_BYTES_TO_READ)
    if not start or (content := _content(file, start)) == kind:
        return True
    endings = {"result": NETCDF, "table": {"csv"}, "picture": {new_ending[1:].lower()}}
    return content is None and file.suffix[1:].lower() in endings[kind]


def _content(file: Path, start: bytes) -> Kind | Literal["other data"] | None:
    if start.startswith(NETCDF4):
        import h5py

        with suppress(Exception), file.open("rb") as stream, h5py.File(stream, "r") as root:
            return "result" if "format_version" in root.attrs else "other data"
        return None  # it is damaged
    if start.startswith(NETCDF3) and b"format_version" in start:
        return "result"
    if _PICTURES.match(start):
        return "picture"
    if start.startswith(_ARRAYS):
        return "other data"
    is_wide_text = start.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16 is full of zeros
    if b"\0" in start:
        return "other data" if is_wide_text else None
    header, *rows = start.decode("utf-8-sig", "replace").replace('"', "").splitlines() or [""]
    first, *others = header.split(",")
    if others:
        return "table" if _FIRST_COLUMNS.fullmatch(first) else "other data"
    if len(rows) == 1 and first.isidentifier():  # a variable that is one value
        return "table"
    return "other data" if rows else None
