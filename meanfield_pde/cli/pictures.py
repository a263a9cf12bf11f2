"""Figures as files, and in a window."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING

import click

from meanfield_pde.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ANIMATION_ENDINGS = (".gif", ".mp4")


def check_picture_ending(file: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # which needs LaTeX
    formats |= {ending[1:] for ending in ANIMATION_ENDINGS}
    if file.suffix[1:].lower() not in formats:
        endings = ", ".join(sorted(formats))
        raise InputError(f"-o = {file}: give a name that ends in one of {endings}.")


def rendered(figures: dict[Path, Figure]) -> dict[Path, memoryview]:
    """Each picture's bytes, in the format that its name ends in."""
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
