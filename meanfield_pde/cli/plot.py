"""Pictures of stored results."""

from __future__ import annotations

import inspect
import io
import math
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
_OF_A_SWEEP = ("bifurcation", "phase-diagram", "curves", "overlay", "overlaps", "roc", "schedule")
_OF_ONE_RUN = (
    "phase-portrait",
    "joint",
    "marginals",
    "overlaps",
    "staircase",
    "competition",
    "learnability",
    "roc",
    "schedule",
)
_OF_MANY_ESTIMATES = ("marginals", "overlaps", "overlap-matrix", "joint", "roc", "schedule")
_KINDS = sorted(
    {*_OF_A_SWEEP, *_OF_ONE_RUN, *_OF_MANY_ESTIMATES}
    | {"animation", "history", "learnable-region", "probability"}
)
_OF_TWO_FILES = ("joint", "marginals", "overlaps", "overlap-matrix", "animation", "probability")
_OF_MANY_FILES = ("overlay", "roc", "overlaps", "schedule")
_MOST_JOINT = 3  # the estimates that one picture of the joint density shows in full
_FILMS = (".gif", ".mp4")
_INCHES = click.FloatRange(1, 40)


def _limits(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    return text if text in (None, "shared") else options.values_of(text)


def _levels(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """A lone whole number is a count."""
    if text is None:
        return None
    return int(text) if text.isdecimal() else options.values_of(text)


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="A picture (.png, .pdf, .svg), an animation (.gif, .mp4), or a folder for all the "
    "usual pictures [default: named after the first file].",
)
@click.option("--kind", type=click.Choice(_KINDS), metavar="KIND", help=f"{', '.join(_KINDS)}.")
@click.option(
    "--at",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.keyed(str),
    help="Choose this value of a sweep's key, as tau=0.02. Repeatable.",
)
@options.times
@click.option("--estimate", type=int, metavar="I", help="The estimate to draw, counted from 1.")
@click.option(
    "--estimates",
    metavar="LIST",
    callback=options.listed,
    help="Those to draw, as 1,3. The joint density also takes pairs, as [1,3],[2,5].",
)
@click.option("--entries", metavar="PAIRS", callback=options.listed, help="Of Q, as [1,1],[2,2].")
@click.option("--by-atom", is_flag=True, default=None, help="Draw each atom's marginal.")
@click.option("--by-support", is_flag=True, default=None, help="Split each marginal by support.")
@click.option("--log", is_flag=True, default=None, help="Use a logarithmic scale.")
@click.option("--spread", metavar="std|quantiles|runs", help="How SGD's overlaps are drawn.")
@click.option(
    "--limits", metavar="LOW,HIGH|shared", callback=_limits, help="Of the joint density's axes."
)
@click.option("--levels", metavar="COUNT|LIST", callback=_levels, help="The joint's contours.")
@click.option("--cmap", metavar="NAME", help="The joint density's colour map.")
@click.option("--value", metavar="NAME", help="The variable of a sweep to draw.")
@click.option("--optimum", metavar="auto|min|max|none", help="The point of a sweep to star.")
@click.option("--along", metavar="KEY|time|source", help="What the probability is drawn against.")
@click.option("--sources", metavar="LIST", callback=options.listed, help="Of the probability.")
@click.option("--overlap", type=float, metavar="X", help="The |Q| that counts as recovered.")
@click.option("--label", help="The curves' name in the legend.")
@click.option("--size", type=(_INCHES, _INCHES), metavar="W H", help="In inches.")
@click.option("--title", help="Shown as it is.")
@click.option("--show", is_flag=True, help="Open it in a window too, if there is a screen.")
def plot(
    files: tuple[Path, ...],
    output: Path | None,
    kind: str | None,
    at: dict[str, str],
    show: bool,
    **given: Any,
) -> None:
    """Draw one stored result, or the theory over the simulation."""
    given = {name: value for name, value in given.items() if value is not None}
    if any(map(math.isnan, given.get("size", ()))):
        raise InputError("--size: give a width and a height in inches.")
    results = _points({file: mf.load(file) for file in files}, at)
    if output is None:
        ending = f"-{kind}.gif" if kind == "animation" else f"-{kind}.png" if kind else ".png"
        output = files[0].with_name(files[0].stem + ending)
    is_folder = output.is_dir() or not output.suffix
    if not is_folder:
        check_replaceable(output, *files)
        _check_picture_ending(output)
    if kind == "animation" or (kind is None and output.suffix.lower() in _FILMS):
        if is_folder:
            raise InputError(f"-o = {output}: give a name that ends in .gif or .mp4.")
        click.echo(f"Wrote {_draw('animation', results, given | {'path': output})}")
        return
    size = given.pop("size", None)
    figures = _figures(kind, results, given, every=is_folder)
    for figure in figures.values() if size else ():
        figure.set_size_inches(size)
    if is_folder:
        make_folder(output)
    named = {output / f"{k}.png" if is_folder else output: f for k, f in figures.items()}
    for file in named:
        check_replaceable(file, *files)
    write_outputs(rendered(named))
    finish(list(figures.values()), show)


def _points(results: dict[Path, xr.Dataset], at: dict[str, str]) -> dict[Path, xr.Dataset]:
    """Each result at the chosen values of those keys that it has."""
    keys = {file: _open_keys(result) for file, result in results.items()}
    known = list(dict.fromkeys(key for some in keys.values() for key in some))
    for key in at:
        if key not in known:
            remedy = f"give one of the keys {', '.join(known)}" if known else "give a sweep's file"
            raise InputError(f"--at {key}: {remedy}.")
    return {
        file: result.isel({key: _index(result[key], at[key]) for key in at if key in keys[file]})
        for file, result in results.items()
    }


def _index(key: xr.DataArray, text: str) -> int:
    from meanfield_pde.cli.labels import named_labels

    (places,) = named_labels(key.values, str(key.name), text).nonzero()
    if len(places) != 1:
        raise InputError(f"--at {key.name}={text}: give one value.")
    return int(places[0])


def _open_keys(result: xr.Dataset) -> list[str]:
    from meanfield_pde.storage.swept import open_keys

    return open_keys(result)


def _runs_from(result: xr.Dataset) -> str | None:
    from meanfield_pde.storage.swept import runs_from

    return runs_from(result)


def _figures(
    kind: str | None, results: dict[Path, xr.Dataset], given: dict[str, Any], every: bool
) -> dict[str, Figure]:
    first = next(iter(results.values()))
    usual: tuple[str, ...] = _OF_A_SWEEP if _open_keys(first) else _OF_ONE_RUN
    if len(results) > 1:
        usual = _OF_TWO_FILES[:3] if len(results) == 2 else _OF_MANY_FILES
    if first.sizes.get("estimate", 0) > _MOST_JOINT and "joint" in usual and "Q" in first:
        usual = _OF_MANY_ESTIMATES if len(results) == 1 else _OF_MANY_ESTIMATES[:4]
    if len(results) == 1 and first.attrs["kind"] == "optimize":
        usual = ("schedule", *(name for name in usual if name != "schedule"))
    elif not any(map(_has_a_schedule, results.values())):
        usual = tuple(name for name in usual if name != "schedule")
    if "ensemble" in map(_runs_from, results.values()):
        usual = ("probability", *usual) if _open_keys(first) else (*usual, "probability")
    elif all("probability" in result for result in results.values()):
        usual = (*usual, "probability")
    figures, refusals = {}, []
    for name in [kind] if kind else usual:
        if name == "joint" and not kind and first.sizes.get("estimate") == 1:
            continue  # it would repeat the marginals
        try:
            figures[name] = _draw(name, results, given)
        except InputError as error:
            refusals.append(f"{name}: {error}")
        if figures and not every:
            break
    if not figures:
        if any(".isel(" in text for text in refusals):
            refusals.append("Here, --at KEY=VALUE chooses a value of a sweep's key.")
        raise InputError("\n".join(["Nothing can be drawn.", *refusals]))
    return figures


def _has_a_schedule(result: xr.Dataset) -> bool:
    """Whether τ or λ changes with time. Constants are worth no picture unless it is asked for."""
    paths = [result[name] for name in ("tau_path", "strength_path") if name in result]
    return any(
        (abs(path.diff("path_time")) > 0).any() for path in paths if "path_time" in path.dims
    )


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
    is_pair = kind in _OF_TWO_FILES and _are_theory_and_runs(datasets)
    if kind in _OF_MANY_FILES and len(datasets) > 1 and not is_pair:
        stems = [file.stem for file in results]
        labels = stems if len(set(stems)) == len(stems) else map(str, results)
        return function(dict(zip(labels, datasets, strict=True)), **keywords)
    if len(datasets) > (most := 2 if kind in _OF_TWO_FILES else 1):
        raise InputError(f"This picture takes at most {most} file(s).")
    return function(*datasets, **keywords)


def _are_theory_and_runs(results: list[xr.Dataset]) -> bool:
    of_runs = sorted("run" in result.dims for result in results)
    ensembles = [_runs_from(result) for result in results].count("ensemble")
    return of_runs == [False, True] or (of_runs == [True, True] and ensembles == 1)


def _check_picture_ending(file: Path) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}  # which needs LaTeX
    formats |= {ending[1:] for ending in _FILMS}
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
