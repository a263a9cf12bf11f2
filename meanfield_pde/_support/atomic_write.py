"""Writing files whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from meanfield_pde.errors import InputError


class Unwritable(InputError, OSError):
    """The system refused an output."""


def unwritable(file: str | os.PathLike[str], error: Exception) -> Unwritable:
    cause = getattr(error, "strerror", None) or error
    return Unwritable(f"{file} cannot be written ({cause}): choose another folder or name.")


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """A draft beside `file`, which takes its place only if the block ends well."""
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
    except Unwritable:  # another file's
        raise
    except OSError as error:
        raise unwritable(file, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_together(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Replace no file until all the drafts are on the disk."""
    with ExitStack() as drafts:
        for file, content in contents.items():
            draft = drafts.enter_context(replacing(file))
            draft.write(content)
            _sync(draft)


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
