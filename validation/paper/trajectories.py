"""The overlap ODE with its predicted spread, over the reduced chain: Figures 2 and 9."""

import warnings

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture


def exhibit(number, caption, expected, *, n, runs, paper):
    """`expected` are the checks of the theory alone, and `paper` the sizes that it states."""
    problem = settings.load(number)
    ode = mf.solve_overlap(problem)
    sgd = mf.simulate(problem, n=n, runs=runs, method="reduced")
    used = settings.from_file(number) + settings.from_simulation(sgd, **paper)
    with warnings.catch_warnings(action="ignore", category=mf.AccuracyWarning):  # the plot says it
        figure = mf.plot.overlaps(mf.fluctuations(problem, n=n), sgd)
    return Exhibit(number, caption, picture(figure), expected + checks.agreement(ode, sgd), used)
