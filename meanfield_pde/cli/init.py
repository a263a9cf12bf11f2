"""A problem file to start from."""

from pathlib import Path

import click

from meanfield_pde.cli.options import PATH
from meanfield_pde.errors import InputError

TEMPLATE = Path(__file__).with_name("template.toml")


@click.command()
@click.argument("file", type=PATH)
def init(file: Path) -> None:
    """Write a commented problem file to edit. It never overwrites."""
    try:
        with file.open("xb") as new:
            new.write(TEMPLATE.read_bytes())
    except FileExistsError:
        raise InputError(f"{file} exists: give another name, or remove it first.") from None
    except OSError as error:
        raise InputError(f"{file} cannot be written ({error.strerror}): choose another.") from None
    click.echo(f"Wrote {file}. Edit it, then run: meanfield-pde solve {file} -o pde.nc")
