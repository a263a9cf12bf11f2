"""The verdict on two stored results."""

from pathlib import Path

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_output, run_and_save
from meanfield_pde.cli.summary import summary


@click.command()
@click.argument("pde", type=options.PATH)
@click.argument("sgd", type=options.PATH)
@options.output(required=False)
def compare(pde: Path, sgd: Path, output: Path | None) -> None:
    """Say whether a simulation agrees with the theory.

    PDE is a result of solve or overlap, and SGD one of simulate. The exit status is 0 for either
    verdict.
    """
    check_output(output, pde, sgd)
    run_and_save(lambda: mf.compare(mf.load(pde), mf.load(sgd)), output, summary)
