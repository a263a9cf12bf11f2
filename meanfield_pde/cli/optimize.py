"""The command that finds the best schedules."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.computing import checked_request
from meanfield_pde.cli.outputs import run_and_save

if TYPE_CHECKING:
    import xarray as xr


@click.command(epilog="FILE is a problem file, or a stored result whose schedules to go on from.")
@options.together(options.output(required=False), options.search("--bounds", "--over"))
@options.together(options.times, options.method, options.tol, options.bins)
@options.together(options.problem, options.workers)
def optimize(file: Path, changes: dict[str, Any], output: Path | None, **given: Any) -> None:
    """Find the best schedules of tau and the penalty's strength."""
    request = checked_request(file, changes, output)
    run_and_save(lambda: request.run(mf.optimize, given), output, _as_keys)


def _as_keys(best: xr.Dataset) -> str:
    """Return the best values, with each key as a problem file or --set takes it."""
    keys, settings = json.loads(best.attrs["problem"]), json.loads(best.attrs["settings"])
    name = settings["objective"]
    constants = [f"The best constants give {name} = {best['constant_objective'].item():.6g}:"]
    schedules = [f"The best schedules give {name} = {best['objective'].item():.6g}:"]
    for key in settings["over"]:
        *table, last = key.split(".")
        values, entry = best[f"constant_{last}"].values.tolist(), keys[table[0]] if table else keys
        constants.append(f"{key} = {_toml(values if len(set(values)) > 1 else values[0])}")
        schedules.append(f"{key} = {_toml(entry[last])}")
    return "\n".join([*constants, "", *schedules, "", best.attrs["note"]])


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {json.dumps(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)
