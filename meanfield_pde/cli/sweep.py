"""The command that runs a call over a grid."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_output, run_and_save
from meanfield_pde.cli.requests import Request
from meanfield_pde.cli.tables import summary
from meanfield_pde.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# Each call by the name of its command, and by its own.
_MEASURABLE = {
    "solve": "solve",
    "simulate": "simulate",
    "overlap": "solve_overlap",
    "steady": "steady_states",
}
_CALLS = _MEASURABLE | {name: name for name in ("learnability", "competition", "staircase")}
_CONNECTION_SECONDS = 10


@click.command(epilog="FILE is a problem file, or a stored sweep to run again.")
@options.output(required=True)
@click.option(
    "--over",
    "grid",
    metavar="KEY=LIST",
    multiple=True,
    callback=options.keyed(options.values_of),
    help="A key and its values, as tau=0.01,0.02 or tau=FIRST:LAST:COUNT[:log]. Repeatable.",
)
@click.option("--call", type=click.Choice(list(_CALLS)), help="What to run [default: solve].")
@click.option("--recovery", is_flag=True, help="Add the recovery measures at each point.")
@click.option("--keep", metavar="LIST", callback=options.listed, help="The variables to keep.")
@click.option("--folder", type=options.PATH, help="Keep finished points here, and reuse them.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this dask scheduler's cluster.")
@options.together(options.workers, options.problem, options.tol, options.times, options.bins)
@options.sgd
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
    """Run a call at every point of a grid of the problem's keys."""
    check_output(output, file)
    request = Request.read(file, changes)
    if request.kind == "sweep":
        stored = request.settings
        request.kind = stored.get("measured", stored["call"])
        if call is None:
            recovery, keep = recovery or "measured" in stored, keep or stored["keep"]
            if request.kind not in _CALLS.values():
                raise InputError(f"{file} is a sweep of {request.kind}: choose one with --call.")
        grid = {key: values for key, values in stored["grid"].items() if key not in changes} | grid
    if not grid:
        raise InputError("Nothing varies: give a key and its values, as --over tau=0.01,0.02.")
    name = (
        _CALLS[call] if call else next((n for n in _CALLS.values() if n == request.kind), "solve")
    )
    keywords, function = request.keywords(name, given), getattr(mf, name)
    if recovery:
        if name not in _MEASURABLE.values():
            raise InputError(f"--recovery measures {', '.join(_MEASURABLE)}, and not {name}.")
        function, keywords = with_recovery, keywords | {"measured": name}
        if name == "simulate":
            keywords.setdefault("seed", 0)
    keywords |= {"keep": keep, "workers": workers}
    with _cluster(scheduler) as executor:
        result = run_and_save(
            lambda: mf.sweep(function, request.problem, grid, executor, folder, **keywords), output
        )
    click.echo(summary(result))


def with_recovery(
    problem: mf.Problem, *, measured: str, bins: Any = None, workers: int = 1, **keywords: Any
) -> xr.Dataset:
    call = getattr(mf, measured)
    takes = inspect.signature(call).parameters
    optional = {"bins": bins, "workers": workers, "progress": False}
    keywords |= {name: value for name, value in optional.items() if name in takes}
    result: xr.Dataset = call(problem, **keywords)
    return result.assign(mf.recovery(result).data_vars) if result.Q.size else result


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
        if not address.strip():  # dask would start a cluster of its own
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
