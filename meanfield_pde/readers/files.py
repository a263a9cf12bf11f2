"""Users' files: their names, their size and their text encoding."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError

# By preference. Latin-1 has a character for each byte, so a header in another code page costs no
# numbers. UTF-16 comes last, since any even count of bytes may pass for Chinese in it.
_ENCODINGS = {
    "utf_8": 0,
    "cp1252": 1,
    "latin_1": 2,
    **dict.fromkeys(["utf_16", "utf_16_le", "utf_16_be", "utf_32"], 3),
}


def as_path(name: str, value: Any) -> Path:
    """The argument `name` as a path, with ~ expanded."""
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
    """The start of a regular file of at most `most` bytes, which tells its format."""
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
    """The text of a file in UTF-8, 16 or 32 or in Windows-1252, with plain line ends."""
    with _reading(name, path):
        data = path.read_bytes()
    # The library's own measure is made for prose: it finds "−x³" odd, and prefers "âˆ’xÂ³".
    matches = charset_normalizer.from_bytes(data, cp_isolation=list(_ENCODINGS), threshold=5)
    # It files readings of equal hash under one match, and Latin-1 can hash like UTF-16.
    readings = [reading for match in matches for reading in (match, *match.submatch)]
    best = min(
        readings, key=lambda r: ("\0" in str(r), _ENCODINGS.get(r.encoding, 3), r), default=None
    )
    if best is None or "\0" in (text := str(best)):
        raise InputError(f"{name} is not text: {remedy}.")
    text = text.replace("\ufeff", "").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
