"""A problem file to start from."""

from importlib import resources
from pathlib import Path

import click

from meanfield_pde._support.files import misleading_ending, unwritable
from meanfield_pde.cli.options import PATH
from meanfield_pde.errors import InputError

TEMPLATE = resources.files("meanfield_pde.cli") / "template.toml"
_ENDINGS = frozenset({"toml", "txt", "text"})


@click.command()
@click.argument("file", type=PATH)
def init(file: Path) -> None:
    """Write a commented problem file to edit. It never overwrites."""
    if ending := misleading_ending(file, _ENDINGS):
        raise InputError(f"{file}: a problem file is TOML, not {ending}; end its name in .toml.")
    try:
        _create(file, TEMPLATE.read_bytes())
    except FileExistsError:
        raise InputError(f"{file} exists: give another name, or remove it first.") from None
    except OSError as error:
        raise unwritable(file, error) from None
    click.echo(f"Wrote {file}. Edit it, then run: meanfield-pde solve {file} -o pde.nc")


def _create(file: Path, content: bytes) -> None:
    new = file.open("xb")
    try:
        with new:
            new.write(content)
    except OSError:
        file.unlink()  # a part of it would pass for a problem, and block the next try
        raise
