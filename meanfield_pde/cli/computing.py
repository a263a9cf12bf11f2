"""The commands that make one call, and print its summary."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_output, run_and_save
from meanfield_pde.cli.summary import (
    competition_summary,
    optimize_summary,
    staircase_summary,
    summary,
)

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


@click.command(epilog=FILE_HELP)
@options.output(required=False)
@click.option(
    "--taus",
    metavar="LIST",
    callback=options.listed,
    help="Give the staircase over these rates, as 0.001:0.1:9:log, and tau_max.",
)
@click.option("--level", type=float, metavar="X", help="The overlap that counts as arriving.")
@click.option("--method", metavar="NAME", help=f"Under a penalty: {options.METHODS}.")
@options.together(options.tol, options.problem, options.workers)
def competition(file: Path, changes: dict[str, Any], output: Path | None, **given: Any) -> None:
    """Find where each estimate ends, and when it arrives."""
    request = checked_request(file, changes, output)
    is_staircase = given["taus"] is not None or request.kind == "staircase"
    call = mf.staircase if is_staircase else mf.competition
    describe = staircase_summary if is_staircase else competition_summary
    run_and_save(lambda: request.run(call, given), output, describe)


@click.command(epilog="FILE is a problem file, or a stored result whose schedules to go on from.")
@options.together(options.output(required=False), options.search("--bounds", "--over"))
@options.together(options.times, options.method, options.tol, options.bins)
@options.together(options.problem, options.workers)
def optimize(file: Path, changes: dict[str, Any], output: Path | None, **given: Any) -> None:
    """Find the best schedules of tau and the penalty's strength."""
    request = checked_request(file, changes, output)
    run_and_save(lambda: request.run(mf.optimize, given), output, optimize_summary)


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
