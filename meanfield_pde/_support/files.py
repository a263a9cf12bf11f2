"""Output files: writing them whole or not at all, their endings, and paths kept out of them."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from meanfield_pde.errors import InputError

NETCDF = frozenset({"nc", "nc4", "cdf", "netcdf", "h5", "hdf5"})

# Only these endings promise a format: a name such as run-0.1 or sparse.l1 promises nothing.
_KNOWN = NETCDF | {
    ending
    for family in (
        "csv tsv tab txt text md rst tex log html htm xml json jsonl ndjson yaml yml toml",
        "npy npz mat mtx pkl pickle joblib pt pth safetensors rds rda rdata jld jld2 zarr",
        "xls xlsx xlsm ods parquet pq feather arrow orc avro dta sav db sqlite sqlite3 sql",
        "fits grib grib2 vtk vtu msgpack",
        "png jpg jpeg gif bmp tif tiff webp avif svg svgz pdf ps eps pgf fig mp4 mov avi mkv webm",
        "zip gz tgz bz2 xz zst tar 7z rar doc docx odt rtf ppt pptx py ipynb jl sh",
    )
    for ending in family.split()
}

# Folders run from a root to the last separator. "1/2", "(a)/b" and "https://a/b" are no paths.
_ROOT = r"(?:/|[A-Za-z]:[\\/]|\\\\)"
_QUOTED = re.compile(rf"""(?<=['"]){_ROOT}[^'"\n]*(?<=[\\/])(?=[^'"\n]+['"])""")
_BARE = re.compile(rf"""(?:^|(?<=[\s(\[=,])){_ROOT}(?!\s)[^\s'"]*(?<=[\\/])(?=[^\s\\/])""")


class Unwritable(InputError, OSError):
    """The system refused an output."""


def unwritable(file: str | os.PathLike[str], error: Exception) -> Unwritable:
    cause = getattr(error, "strerror", None) or error
    return Unwritable(f"{file} cannot be written ({cause}): choose another folder or name.")


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """Yield a draft beside `file`, which takes its place only if the block ends well."""
    target = file.resolve()  # so that a link keeps pointing at it
    draft = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:12]}.part")
    try:
        stream = draft.open("xb")
        try:
            with suppress(OSError):  # there is no old file, or its system has no permissions
                shutil.copymode(target, draft)
            yield stream
            _sync(stream)
            stream.close()
        finally:
            with suppress(OSError):  # it would fail as the writing did, and hide that error
                stream.close()
        draft.replace(target)
    except Unwritable:  # about another file, written inside the block
        raise
    except OSError as error:
        raise unwritable(file, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_together(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Write several files, and replace none until all the drafts are on the disk."""
    with ExitStack() as drafts:
        for file, content in contents.items():
            draft = drafts.enter_context(replacing(file))
            draft.write(content)
            _sync(draft)


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())


def misleading_ending(file: Path, fitting: frozenset[str]) -> str | None:
    """Return the name's ending, if it promises a format that is not among the `fitting` ones."""
    _, dot, ending = file.name.rstrip(". ").rpartition(".")
    return dot + ending if dot and ending.lower() in _KNOWN - fitting else None


def without_folders(text: str) -> str:
    """Return the text with each absolute path cut to its last name."""
    # Outside quotes, only a known folder shows that a space does not end the path.
    for folder in str(Path.cwd()), str(Path("~").expanduser()):
        text = text.replace(folder, folder.replace(" ", "_"))
    return _BARE.sub("", _QUOTED.sub("", text))
