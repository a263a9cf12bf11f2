"""Pictures of stored results."""

from __future__ import annotations

import inspect
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import meanfield_pde as mf
from meanfield_pde._support.atomic_write import write_together
from meanfield_pde.cli import options
from meanfield_pde.cli.outputs import check_replaceable, make_folder
from meanfield_pde.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

# The default is the first that the results allow.
_OF_A_SWEEP = ("bifurcation", "phase-diagram", "curves", "overlay", "roc")
_OF_ONE_RUN = (
    "phase-portrait",
    "joint",
    "marginals",
    "overlaps",
    "staircase",
    "learnability",
    "roc",
)
_KINDS = sorted({*_OF_A_SWEEP, *_OF_ONE_RUN, "animation", "history", "learnable-region"})
_OF_TWO_FILES = ("joint", "marginals", "overlaps", "animation")
_OF_MANY_FILES = ("overlay", "roc")


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="A picture (.png, .pdf, .svg, .gif), or a folder for all the usual ones "
    "[default: named after the first file].",
)
@click.option("--kind", type=click.Choice(_KINDS), metavar="KIND", help=f"{', '.join(_KINDS)}.")
@options.times
@click.option("--estimate", type=int, metavar="I", help="The estimate to draw, counted from 1.")
@click.option("--by-atom", is_flag=True, default=None, help="Draw each atom's marginal.")
@click.option("--value", metavar="NAME", help="The variable of a sweep to draw.")
@click.option("--title", help="Shown as it is.")
@click.option("--show", is_flag=True, help="Open it in a window too, if there is a screen.")
def plot(
    files: tuple[Path, ...], output: Path | None, kind: str | None, show: bool, **given: Any
) -> None:
    """Draw one stored result, or the theory over the simulation."""
    given = {name: value for name, value in given.items() if value is not None}
    results = {file: mf.load(file) for file in files}
    if output is None:
        ending = f"-{kind}.gif" if kind == "animation" else f"-{kind}.png" if kind else ".png"
        output = files[0].with_name(files[0].stem + ending)
    is_folder = output.is_dir() or not output.suffix
    if not is_folder:
        check_replaceable(output, *files)
        _check_picture_ending(output)
    if kind == "animation" or (kind is None and output.suffix.lower() == ".gif"):
        if is_folder:
            raise InputError(f"-o = {output}: give a name that ends in .gif.")
        click.echo(f"Wrote {_draw('animation', results, given | {'path': output})}")
        return
    figures = _figures(kind, results, given, every=is_folder)
    if is_folder:
        make_folder(output)
    named = {output / f"{k}.png" if is_folder else output: f for k, f in figures.items()}
    for file in named:
        check_replaceable(file, *files)
    write_outputs(rendered(named))
    finish(list(figures.values()), show)


def _figures(
    kind: str | None, results: dict[Path, xr.Dataset], given: dict[str, Any], every: bool
) -> dict[str, Figure]:
    first = next(iter(results.values()))
    usual: tuple[str, ...] = _OF_A_SWEEP if first.attrs["kind"] == "sweep" else _OF_ONE_RUN
    if len(results) > 1:
        usual = _OF_TWO_FILES[:3] if len(results) == 2 else _OF_MANY_FILES
    figures, refusals = {}, []
    for name in [kind] if kind else usual:
        if name == "joint" and not kind and first.sizes.get("estimate") == 1:
            continue  # it would repeat the marginals
        try:
            figures[name] = _draw(name, results, given)
        except InputError as refusal:
            refusals.append(f"{name}: {refusal}")
        if figures and not every:
            break
    if not figures:
        raise InputError("\n".join(["Nothing can be drawn.", *refusals]))
    return figures


def _draw(kind: str, results: dict[Path, xr.Dataset], given: dict[str, Any]) -> Any:
    function, datasets = getattr(mf.plot, kind.replace("-", "_")), list(results.values())
    takes, keywords = inspect.signature(function).parameters, dict(given)
    if "time" in takes and len(given.get("times", ())) == 1:
        (keywords["time"],) = keywords.pop("times")
    if unknown := [name for name in keywords if name not in takes]:
        raise InputError(f"This picture does not take that --{unknown[0].replace('_', '-')}.")
    if any(result.sizes.get("branch") == 0 for result in datasets):
        raise InputError("This result has no steady state to draw.")
    if kind == "roc":
        datasets = [r if "auc" in r else mf.recovery(r) for r in datasets]
    if kind in _OF_MANY_FILES and len(datasets) > 1:
        stems = [file.stem for file in results]
        labels = stems if len(set(stems)) == len(stems) else map(str, results)
        return function(dict(zip(labels, datasets, strict=True)), **keywords)
    if len(datasets) > (most := 2 if kind in _OF_TWO_FILES else 1):
        raise InputError(f"This picture takes at most {most} file(s).")
    return function(*datasets, **keywords)


def _check_picture_ending(file: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # which needs LaTeX
    if file.suffix[1:].lower() not in formats | {"gif"}:
        endings = ", ".join(sorted(formats | {"gif"}))
        raise InputError(f"-o = {file}: give a name that ends in one of {endings}.")


def rendered(figures: dict[Path, Figure]) -> dict[Path, memoryview]:
    """Each picture's bytes, in the format that its name ends in."""
    contents = {}
    for file, figure in figures.items():
        if (ending := file.suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
            raise InputError(f"-o = {file}: only an animation can be a .{ending}; give a .png.")
        figure.savefig(buffer := io.BytesIO(), format=ending, dpi=200)
        contents[file] = buffer.getbuffer()
    return contents


def write_outputs(contents: dict[Path, memoryview]) -> None:
    write_together(contents)
    for file in contents:
        click.echo(f"Wrote {file}")


def finish(figures: list[Figure], show: bool) -> None:
    """Close the figures, after the user has seen them if there is a screen."""
    import matplotlib.pyplot as plt

    if show and figures[0].canvas.required_interactive_framework:
        click.echo("Close the window to finish.")
        plt.show()
    for figure in figures:
        plt.close(figure)
