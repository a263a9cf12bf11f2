"""The commands: parse, call, print.

Nothing here imports NumPy or anything heavier until a command runs, so `--help` is instant.
"""

import click

from meanfield_pde.cli import computing, first_steps, plot, table
from meanfield_pde.cli.failures import Commands

__all__ = ["main"]


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="meanfield-pde", message="%(package)s %(version)s")
def main() -> None:
    """Solve the mean-field Fokker-Planck equation of online learning, and simulate its SGD.

    Start with `demo`, then `init` a problem file to edit. The exit status is 0 on success, 2 for
    bad input and 1 for a failed run.
    """


for command in (
    first_steps.demo,
    first_steps.init,
    computing.solve,
    computing.simulate,
    computing.ensemble,
    computing.compare,
    plot.plot,
    table.table,
    computing.overlap,
    computing.learnability,
    computing.competition,
    computing.steady,
    computing.optimize,
    computing.limit,
    computing.sweep,
):
    main.add_command(command)
