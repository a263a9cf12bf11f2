"""The command that says where each estimate ends, at one learning rate or at many."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.computing import FILE_HELP, checked_request
from meanfield_pde.cli.outputs import run_and_save
from meanfield_pde.cli.summary import aligned

if TYPE_CHECKING:
    import xarray as xr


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
    call, lines = (mf.staircase, _by_rate) if is_staircase else (mf.competition, _by_estimate)
    run_and_save(lambda: request.run(call, given), output, lambda result: "\n".join(lines(result)))


def _by_estimate(result: xr.Dataset) -> list[str]:
    sources, overlaps = result["final_source"].values, result["final_overlap"].values
    outcomes, held = [], []
    for source, row, runaway in zip(sources, overlaps, result["runaway"].values, strict=True):
        outcomes.append("runs away" if runaway else f"source {source}" if source else "no source")
        held.append(round(float(row[abs(row).argmax()]), 6))
    lines = aligned(
        {
            "estimate": result["estimate"].values.tolist(),
            "outcome": outcomes,
            "final_overlap": held,
            "arrival_time": result["arrival_time"].values.tolist(),
        }
    )
    lines.append(f"Recovered: {result['recovered'].item()} of {result.sizes['source']} source(s).")
    if "error" in result:
        lines.append(f"Error: {result['error'].item():.1e}, relative for the times.")
    return lines


def _by_rate(result: xr.Dataset) -> list[str]:
    columns = {name: result[name] for name in ("tau", "decoupled", "recovered")}
    if "error" in result:  # under a penalty
        columns["runaways"] = result["runaway"].sum("estimate")
    columns["last_arrival"] = result["arrival_time"].max("estimate")
    table = {name: column.values.tolist() for name, column in columns.items()}
    if "error" in result:
        table["error"] = [f"{error:.1e}" for error in result["error"].values]
    tau_max, error = result["tau_max"].item(), result["tau_max_error"].item()
    verdict = f"tau_max = {tau_max:.6g}" + (f" +/- {error:.1g}" if error > 0 else "")
    has_every_rate = result.sizes["tau"] == len(json.loads(result.attrs["settings"])["taus"])
    some_recover = (result["recovered"] == result.sizes["estimate"]).any()
    if tau_max != tau_max and (some_recover or not has_every_rate):
        verdict = "tau_max is not known yet."
    elif tau_max != tau_max:
        verdict = "No rate that was tried gives every estimate a source of its own."
    lines = aligned(table)
    if "tau_ratio" in result:
        ratios = ", ".join(f"{ratio:.6g}" for ratio in result["tau_ratio"].values)
        lines.append(f"The estimates' rates are tau times {ratios}.")
    return [*lines, verdict]
