"""Users' files: their names, their size and their text encoding."""

import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError

# Tried in this order where there is no byte-order mark. Latin-1 has a character for each byte, so a
# header in another code page costs no numbers, and bs4 never asks a detector that may be installed.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it complains of an empty file


def as_path(name: str, value: Any) -> Path:
    """Return the argument `name` as a path, with ~ expanded."""
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise refusal(name, value, "give the name of a file")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's raises for an unknown user)


@contextmanager
def _reading(name: str, path: Path) -> Iterator[None]:
    """Turn the system's refusals to read `path` into ours."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{name}: there is no file {path.absolute()}; check the name.") from None
    except OSError as error:
        remedy = "check the name and the permissions"
        raise InputError(f"{name} cannot be read ({error.strerror}): {remedy}.") from None


def first_bytes(name: str, path: Path, most: float = float("inf")) -> bytes:
    """Return the start of a regular file of at most `most` bytes, which tells its format."""
    with _reading(name, path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name} is a folder or a device: give a file.")
        if status.st_size > most:
            size = f"{status.st_size / 1e6:,.0f} MB"
            raise InputError(f"{name} holds {size}: give a file of at most {most / 1e6:.0f} MB.")
        with path.open("rb") as file:
            return file.read(128)


def read_text(name: str, path: Path, remedy: str) -> str:
    """Return the text of a file, with plain line ends."""
    from bs4 import UnicodeDammit  # it is slow to import

    with _reading(name, path):
        text = UnicodeDammit(path.read_bytes(), user_encodings=_ENCODINGS).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{name} is not text, or is UTF-16 without a byte-order mark: {remedy}.")
    text = text.replace("\ufeff", "").rstrip("\x1a")  # from joined files, and DOS's end of a file
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
