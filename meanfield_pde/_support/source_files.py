"""The package's source code, which lies in a folder or in an archive such as a zip or a wheel."""

import zipfile
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path


def on_disk(path: Path) -> Path:
    """Return the path itself, or the archive that holds it."""
    return next(place for place in (path, *path.parents) if place.exists())


def code_in(path: Path, *, recursive: bool = False) -> list[bytes]:
    """Return the contents of a module's file, or of the modules in a folder by their names."""
    if (archive := on_disk(path)) == path:
        return list(_contents(path, recursive))
    with zipfile.ZipFile(archive) as files:
        inside = zipfile.Path(files).joinpath(*path.relative_to(archive).parts)
        return list(_contents(inside, recursive))


def _contents(place: Traversable, recursive: bool) -> Iterator[bytes]:
    if place.is_file():
        yield place.read_bytes()
        return
    for entry in sorted(place.iterdir(), key=lambda entry: entry.name):
        is_module = entry.is_file() and entry.name.endswith((".py", ".pyc"))
        if is_module or (recursive and entry.is_dir() and entry.name != "__pycache__"):
            yield from _contents(entry, recursive)
