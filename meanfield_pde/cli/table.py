"""The command that gives a variable of a stored result as CSV."""

from pathlib import Path

import click

import meanfield_pde as mf
from meanfield_pde._support.files import misleading_ending, replacing
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_replaceable
from meanfield_pde.errors import InputError

_CSV = frozenset({"csv", "txt"})


@click.command()
@click.argument("file", metavar="RESULT.nc", type=options.PATH)
@click.option("--value", metavar="NAME", required=True, help="The variable, as Q or marginal.")
@click.option(
    "-o", "--output", type=options.PATH, metavar="OUT.csv", help="Write this file, not the screen."
)
@click.option(
    "--at",
    metavar="DIMENSION=LIST",
    multiple=True,
    callback=options.keyed(str),
    help="Keep only these rows, as time=100,200 or estimate=1. Repeatable.",
)
@click.option("--pooled", is_flag=True, help="Sum a density over the atoms, with their weights.")
def table(file: Path, value: str, output: Path | None, at: dict[str, str], pooled: bool) -> None:
    """Print or write a variable of a result as CSV.

    There is a column for each of its dimensions, and one for its values.
    """
    from meanfield_pde.cli.long_form import LongForm, csv_pieces

    if output is not None:
        output = check_replaceable(output, file, kind="table")
        if ending := misleading_ending(output, _CSV):
            raise InputError(
                f"-o = {output}: a table is CSV, not {ending}; give a name that ends in .csv."
            )
    pieces = csv_pieces(LongForm(mf.load(file), value, at, pooled), for_file=output is not None)
    if output is None:
        for piece in pieces:
            click.echo(piece, nl=False)
        return
    with replacing(output) as stream:
        stream.writelines(pieces)
    click.echo(f"Wrote {output}")
