"""The command that gives variables of a stored result as CSV."""

from pathlib import Path
from typing import Any

import click

import meanfield_pde as mf
from meanfield_pde._support.files import misleading_ending, replacing
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_replaceable
from meanfield_pde.errors import InputError

_CSV = frozenset({"csv", "txt"})


def _names(_: click.Context, __: click.Parameter, text: str) -> list[Any]:
    """Split at commas only, since a variable of a user-defined call may have spaces in its name."""
    return [options.value_of(name.strip()) for name in text.split(",")]


@click.command()
@click.argument("file", metavar="RESULT.nc", type=options.PATH)
@click.option(
    "--value",
    metavar="LIST",
    required=True,
    callback=_names,
    help="The variables, as Q or mse,entropy. Those of recovery and information are computed.",
)
@click.option(
    "-o", "--output", type=options.PATH, metavar="OUT.csv", help="A file, or - for the screen."
)
@click.option(
    "--at",
    metavar="DIMENSION=LIST",
    multiple=True,
    callback=options.keyed(str),
    help="Keep only these rows, as time=100,200 or estimate=1. Repeatable.",
)
@click.option("--pooled", is_flag=True, help="Sum a density over the atoms, with their weights.")
def table(
    file: Path, value: list[Any], output: Path | None, at: dict[str, str], pooled: bool
) -> None:
    """Print or write variables of a result as CSV.

    There is a column for each of their dimensions, and then one for each variable.
    """
    from meanfield_pde.cli.long_form import LongForm, csv_pieces

    if output == options.STANDARD_OUTPUT:
        output = None
    if output is not None:
        output = check_replaceable(output, file, kind="table")
        if ending := misleading_ending(output, _CSV):
            raise InputError(
                f"-o = {output}: a table is CSV, not {ending}; give a name that ends in .csv."
            )
    rows = LongForm(mf.load(file), [*map(str, value)], at, pooled)
    pieces = csv_pieces(rows, for_file=output is not None)
    if output is None:
        for piece in pieces:
            click.echo(piece, nl=False)
        return
    with replacing(output) as stream:
        stream.writelines(pieces)
    click.echo(f"Wrote {output}")
