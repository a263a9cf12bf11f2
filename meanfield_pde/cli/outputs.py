"""Checking an output before the work, and writing it after, even if the work stops early."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import meanfield_pde as mf
from meanfield_pde.errors import InputError, RunError

if TYPE_CHECKING:
    import xarray as xr


def check_output(output: Path | None, *inputs: Path | None) -> None:
    from meanfield_pde.storage.netcdf import check_writable

    if output is None:
        return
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
    try:
        result = work()
    except RunError as error:
        message = str(error)
        if output is not None and error.partial is not None:
            beside = _unused_name_beside(output)
            _save(error.partial, beside)
            message += f"\nThe results so far are in {beside}."
        raise click.ClickException(message) from None
    if output is not None:
        _save(result, output)
        click.echo(f"Wrote {output}")
    return result


def _save(result: xr.Dataset, file: Path) -> None:
    try:
        mf.save(result, file)
    except InputError as error:  # the input was good when the work began
        raise click.ClickException(str(error)) from None


def _unused_name_beside(output: Path) -> Path:
    marks = itertools.chain(["partial"], (f"partial-{i}" for i in itertools.count(2)))
    names = (output.with_name(f"{output.stem}.{mark}{output.suffix}") for mark in marks)
    return next(name for name in names if not name.exists())
