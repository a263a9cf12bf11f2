"""Checking an output before the work, and writing it after, even if the work stops early."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import meanfield_pde as mf
from meanfield_pde._support.atomic_write import Unwritable, write_together
from meanfield_pde._support.endings import NETCDF, misleading_ending
from meanfield_pde._support.interrupts import hold, noting_signals
from meanfield_pde.errors import InputError, RunError

if TYPE_CHECKING:
    import xarray as xr


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse a name that will not do for a result."""
    if output is None:
        return
    check_replaceable(output, *inputs)
    if ending := misleading_ending(output, NETCDF):
        raise InputError(
            f"-o = {output}: a result is a netCDF file, not {ending}; give a name that ends in .nc."
        )


def check_replaceable(output: Path, *inputs: Path | None) -> None:
    from meanfield_pde.storage.netcdf import check_writable

    file = check_writable(output)
    for other in filter(None, inputs):
        same = False
        with suppress(OSError):
            same = file.samefile(other)
        if same:
            raise InputError(f"{output} is an input as well: give the output another name.")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be made ({error.strerror}): choose another."
        ) from None


def run_and_save(work: Callable[[], xr.Dataset], output: Path | None) -> xr.Dataset:
    with noting_signals():
        result = run_or_save_partial(work, output)
        hold()  # the work is done, so an interrupt could only lose it
        if output is not None:
            mf.save(result, output)
            click.echo(f"Wrote {output}")
    return result


def run_or_save_partial(work: Callable[[], xr.Dataset], output: Path | None) -> xr.Dataset:
    try:
        return work()
    except RunError as error:
        hold()
        message = str(error)
        if output is not None and error.partial is not None:
            beside = _unused_name_beside(output)
            try:
                mf.save(error.partial, beside)
            except InputError as refusal:
                raise InputError(f"{message}\n{refusal}") from None
            message += f"\nThe results so far are in {beside}."
        if isinstance(error.__cause__, Unwritable):  # a sweep's folder
            raise InputError(message) from None
        raise click.ClickException(message) from None


def _unused_name_beside(output: Path) -> Path:
    marks = itertools.chain(["partial"], (f"partial-{i}" for i in itertools.count(2)))
    names = (output.with_name(f"{output.stem}.{mark}{output.suffix}") for mark in marks)
    return next(name for name in names if not name.exists())


def write_outputs(contents: dict[Path, memoryview]) -> None:
    write_together(contents)
    for file in contents:
        click.echo(f"Wrote {file}")
