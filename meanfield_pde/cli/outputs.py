"""Results and pictures as files: checked before the work, and written even if it stops early."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import meanfield_pde as mf
from meanfield_pde._support.files import NETCDF, Unwritable, misleading_ending, write_together
from meanfield_pde._support.interrupts import hold, noting_signals
from meanfield_pde.errors import InputError, RunError

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from meanfield_pde.storage.output_files import Kind

    Describe = Callable[[xr.Dataset], str]

ANIMATION_ENDINGS = (".gif", ".mp4")


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse a name that will not do for a result."""
    if output is None:
        return
    check_replaceable(output, *inputs, kind="result")
    if ending := misleading_ending(output, NETCDF):
        raise InputError(
            f"-o = {output}: a result is a netCDF file, not {ending}; give a name that ends in .nc."
        )


def check_replaceable(output: Path, *inputs: Path | None, kind: Kind = "picture") -> Path:
    """Return the file, unless it is unwritable, one of the inputs, or of another kind."""
    from meanfield_pde.storage.output_files import check_writable

    return check_writable(output, kind, filter(None, inputs))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be made ({error.strerror}): choose another."
        ) from None


def run_and_save(work: Callable[[], xr.Dataset], output: Path | None, describe: Describe) -> None:
    """Do the work, and save and describe its result. One that stops early is kept too."""
    with noting_signals():
        result = run_or_save_partial(work, output, describe)
        hold()  # the work is done, so an interrupt could only lose it
        if output is not None:
            mf.save(result, output)
            click.echo(f"Wrote {output}")
    click.echo(describe(result))


def run_or_save_partial(
    work: Callable[[], xr.Dataset], output: Path | None, describe: Describe | None = None
) -> xr.Dataset:
    """Return the result. If the work stops early, save what it has beside `output` and print it."""
    with noting_signals():
        try:
            return work()
        except RunError as error:
            hold()
            message, is_unwritable = str(error), isinstance(error.__cause__, Unwritable)
            if output is not None and error.partial is not None:
                beside = _unused_name_beside(output)
                try:
                    mf.save(error.partial, beside)
                    message += f"\nThe results so far are in {beside}."
                except InputError as refusal:
                    message, is_unwritable = f"{message}\n{refusal}", True
            if describe and error.partial is not None:
                with suppress(OSError):  # the terminal may be gone
                    click.echo(f"So far:\n{describe(error.partial)}")
            raise (InputError if is_unwritable else click.ClickException)(message) from None


def _unused_name_beside(output: Path) -> Path:
    marks = itertools.chain(["partial"], (f"partial-{i}" for i in itertools.count(2)))
    names = (output.with_name(f"{output.stem}.{mark}{output.suffix}") for mark in marks)
    return next(name for name in names if not os.path.lexists(name))


def write_outputs(contents: dict[Path, memoryview]) -> None:
    write_together(contents)
    for file in contents:
        click.echo(f"Wrote {file}")


def check_picture_ending(file: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # which needs LaTeX
    formats |= {ending[1:] for ending in ANIMATION_ENDINGS}
    if file.suffix[1:].lower() not in formats:
        endings = ", ".join(sorted(formats))
        raise InputError(f"-o = {file}: give a name that ends in one of {endings}.")


def rendered(figures: dict[Path, Figure]) -> dict[Path, memoryview]:
    """Return each picture's bytes, in the format that its name ends in."""
    contents = {}
    for file, figure in figures.items():
        if (ending := file.suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
            raise InputError(f"-o = {file}: only an animation can be a .{ending}; give a .png.")
        figure.savefig(buffer := io.BytesIO(), format=ending, dpi=200)
        contents[file] = memoryview(buffer.getvalue())  # a view of the buffer would outlive it
    return contents


def show_and_close(figures: list[Figure], show: bool) -> None:
    """Close the figures, after the user has seen them if there is a screen."""
    import matplotlib.pyplot as plt

    if show and figures[0].canvas.required_interactive_framework:
        click.echo("Close the window to finish.")
        plt.show()
    for figure in figures:
        plt.close(figure)
