"""Users' files: their names, their size and their text encoding."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from meanfield_pde.errors import InputError
from meanfield_pde.model.checks import refusal

# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def as_path(name: str, value: Any) -> Path:
    """The argument `name` as a path, with ~ expanded."""
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise refusal(name, value, "give the name of a file")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's raises for an unknown user)


@contextmanager
def reading(name: str, path: Path) -> Iterator[None]:
    """Turn the system's refusals to read `path` into ours."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{name}: there is no file {path.absolute()}; check the name.") from None
    except OSError as error:
        mend = "check the name and the permissions"
        raise InputError(f"{name} cannot be read ({error.strerror}): {mend}.") from None


def first_bytes(name: str, path: Path, most: float = float("inf")) -> bytes:
    """The start of a regular file of at most `most` bytes, which tells its format."""
    with reading(name, path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name} is a folder or a device: give a file.")
        if status.st_size > most:
            size = f"{status.st_size / 1e6:,.0f} MB"
            raise InputError(f"{name} holds {size}: give a file of at most {most / 1e6:.0f} MB.")
        with path.open("rb") as file:
            return file.read(128)


def read_text(name: str, path: Path, mend: str) -> str:
    """The text of a file in UTF-8, 16 or 32 or in Windows-1252, with plain line ends."""
    with reading(name, path):
        data = path.read_bytes()
    try:
        text = data.decode(_encoding(data))
    except UnicodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{name} is not text: {mend}.")
    text = text.replace("\ufeff", "").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # In UTF-16 without a mark, every other byte of Latin text is zero.
    even, odd = data[0:200:2], data[1:200:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else "utf-8"
