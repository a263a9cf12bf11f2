"""The paper's Figure 1, from start to end."""

from pathlib import Path

import click

import meanfield_pde as mf
from meanfield_pde.cli import options
from meanfield_pde.cli.init import TEMPLATE
from meanfield_pde.cli.outputs import (
    check_replaceable,
    make_folder,
    run_or_save_partial,
    write_outputs,
)
from meanfield_pde.cli.pictures import rendered, show_and_close
from meanfield_pde.cli.summary import summary

# The cost is runs × n² × t. The paper has n = 5000.
N, RUNS = 3000, 8
_BINS = {"limits": [-4.0, 4.0], "bins": 160}
_PICTURES = {"figure-1.png": "joint", "marginals.png": "marginals", "overlaps.png": "overlaps"}


@click.command()
@click.option(
    "-o",
    "--output",
    "folder",
    type=options.PATH,
    default="demo",
    show_default=True,
    help="The folder to write.",
)
@click.option("-n", "n", type=int, default=N, show_default=True, help="SGD's dimension.")
@click.option("--show", is_flag=True, help="Open the figure too, if there is a screen.")
def demo(folder: Path, n: int, show: bool) -> None:
    """Solve, simulate, compare and draw the paper's Figure 1."""
    from meanfield_pde.storage.netcdf import encoded

    make_folder(folder)
    for name in "pde.nc", "sgd.nc", *_PICTURES:
        check_replaceable(folder / name)
    problem = mf.load_problem(TEMPLATE).replace({f"output.{k}": v for k, v in _BINS.items()})

    click.echo("Two sparse components under an L1 penalty. The first run compiles the kernels.")
    click.echo(f"Simulating {RUNS} runs of SGD with n = {n} ...")
    sgd = run_or_save_partial(lambda: mf.simulate(problem, n=n, runs=RUNS), folder / "sgd.nc")
    click.echo("Solving the Fokker-Planck equation ...")
    try:
        pde = run_or_save_partial(lambda: mf.solve(problem), folder / "pde.nc")
    except (click.ClickException, KeyboardInterrupt):
        write_outputs({folder / "sgd.nc": encoded(sgd)})
        raise
    comparison = mf.compare(pde, sgd)

    title = f"n = {n}, {RUNS} runs: {comparison.attrs['verdict']}"
    first, *others = figures = [
        getattr(mf.plot, kind)(pde, sgd, title=title if kind == "joint" else None)
        for kind in _PICTURES.values()
    ]
    pictures = rendered({folder / name: f for name, f in zip(_PICTURES, figures, strict=True)})
    write_outputs({folder / "sgd.nc": encoded(sgd), folder / "pde.nc": encoded(pde)} | pictures)
    click.echo(summary(comparison))
    show_and_close(others, show=False)
    show_and_close([first], show)
