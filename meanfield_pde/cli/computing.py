"""The commands that run one call on one problem."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_output, run_and_save
from meanfield_pde.cli.summary import summary

if TYPE_CHECKING:
    from meanfield_pde.storage.rerun import Request

FILE_HELP = "FILE is a problem file, or a stored result to run again with its own settings."


def checked_request(
    file: Path, changes: dict[str, Any], output: Path | None, *inputs: Path | None
) -> Request:
    """Return what FILE and --set ask for, if `output` replaces none of the files that they read."""
    from meanfield_pde.model.problem import files_of
    from meanfield_pde.storage.rerun import Request

    request = Request.read(file, changes)
    check_output(output, file, *files_of(request.problem), *inputs)
    return request


def _compute(
    name: str, file: Path, changes: dict[str, Any], output: Path | None, **given: Any
) -> None:
    request = checked_request(file, changes, output, given.get("start"), given.get("data"))
    run_and_save(lambda: request.run(getattr(mf, name), given), output, summary)


@click.command(epilog=FILE_HELP)
@options.output(required=True)
@options.together(options.method, options.tol, options.times, options.bins)
@options.together(options.problem, options.start, options.workers)
def solve(**given: Any) -> None:
    """Solve the Fokker-Planck equation for the density."""
    _compute("solve", **given)


@click.command(epilog=FILE_HELP)
@options.output(required=True)
@options.together(options.sgd, options.chain, options.times, options.bins)
@options.together(options.problem, options.start, options.workers, options.data)
def simulate(**given: Any) -> None:
    """Run the SGD that the equation describes."""
    _compute("simulate", **given)


@click.command(epilog=FILE_HELP)
@options.output(required=False)
@options.together(options.sgd, options.chain, options.times, options.bins)
@click.option("--tol", type=float, metavar="X", help="The steps' bias, over one run's spread.")
@options.together(options.problem, options.start, options.workers)
def ensemble(**given: Any) -> None:
    """Predict SGD's runs at a finite n, by long steps."""
    _compute("ensemble", **given)


@click.command(epilog=FILE_HELP)
@options.together(options.output(required=False), options.times, options.problem)
@click.option("--portrait", is_flag=True, help="Add the vector field and the basins' boundary.")
def overlap(portrait: bool, **given: Any) -> None:
    """Solve the ODE for the overlaps. With a penalty, only --portrait works."""
    _compute("phase_portrait" if portrait else "solve_overlap", **given)


@click.command(epilog=FILE_HELP)
@options.together(options.output(required=False), options.problem)
@click.option("--staircase", is_flag=True, help="Count the recovered components against tau.")
def learnability(staircase: bool, **given: Any) -> None:
    """Find each source's critical learning rate and overlaps."""
    _compute("staircase" if staircase else "learnability", **given)


@click.command(epilog=FILE_HELP)
@options.output(required=False)
@click.option("--method", metavar="NAME", help=f"For several estimates: {options.METHODS}.")
@options.together(options.tol, options.bins, options.problem)
def steady(**given: Any) -> None:
    """Find the steady states and their stability."""
    _compute("steady_states", **given)
