"""The command that runs a call over a grid."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_output, run_and_save
from meanfield_pde.errors import InputError

# The name of each call, by the name of its command.
_CALLS = {
    "solve": "solve",
    "simulate": "simulate",
    "ensemble": "ensemble",
    "fluctuations": "fluctuations",
    "overlap": "solve_overlap",
    "steady": "steady_states",
    "learnability": "learnability",
    "competition": "competition",
    "staircase": "staircase",
    "optimize": "optimize",
}
_CONNECTION_SECONDS = 10


def _grid(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    typed = options.keyed(str)(context, option, texts)
    grid = {key: options.values_of(text) for key, text in typed.items()}
    if options.is_range(typed.get("n", "")):
        grid["n"] = list(dict.fromkeys(map(round, grid["n"])))
    return grid


@click.command(epilog="FILE is a problem file, or a stored sweep to run again.")
@options.output(required=True)
@click.option(
    "--over",
    "grid",
    metavar="KEY=LIST",
    multiple=True,
    callback=_grid,
    help="A key or n, and its values, as tau=0.01,0.02 or tau=FIRST:LAST:COUNT[:log]. Repeatable.",
)
@click.option("--call", type=click.Choice(list(_CALLS)), help="What to run [default: solve].")
@click.option("--recovery", is_flag=True, help="Add the recovery measures at each point.")
@click.option("--keep", metavar="LIST", callback=options.listed, help="The variables to keep.")
@click.option("--folder", type=options.PATH, help="Keep finished points here, and reuse them.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask scheduler's cluster.")
@options.together(options.workers, options.problem, options.tol, options.times, options.bins)
@click.option("--method", metavar="NAME", help=f"{options.METHODS}. Of runs: full or reduced.")
@options.together(options.sgd, options.data, options.search("--bounds"))
def sweep(
    file: Path,
    changes: dict[str, Any],
    output: Path,
    grid: dict[str, Any],
    call: str | None,
    recovery: bool,
    keep: list[str] | None,
    folder: Path | None,
    scheduler: str | None,
    workers: int | None,
    **given: Any,
) -> None:
    """Run a call at every point of a grid of the problem's keys, and of n."""
    from meanfield_pde.cli.sweep_summary import sweep_summary
    from meanfield_pde.sweeps.rerun import files_read, sweep_keywords

    keywords = sweep_keywords(file, changes, grid, _CALLS.get(call or ""), recovery, keep, given)
    check_output(output, file, given["data"], *files_read(keywords["problem"], keywords["grid"]))
    with _cluster(scheduler) as executor:
        keywords |= {"executor": executor, "folder": folder, "workers": workers}
        run_and_save(lambda: mf.sweep(**keywords), output, sweep_summary)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs dask: pip install distributed") from None
    try:
        if not address.strip():  # dask would start a local cluster
            raise ValueError("it is empty")
        client = Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler = {address!r}: {error}. Give the address that `dask scheduler` prints."
        ) from None
    with client:
        if not client.nthreads():
            click.echo("Note: the cluster has no workers yet, so the sweep waits.", err=True)
        yield client
