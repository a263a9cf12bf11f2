"""The overlap ODE over the reduced chain, which Figures 2 and 9 share."""

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture


def exhibit(number, caption, expected, *, n, runs, paper):
    """`expected` are the checks of the theory alone, and `paper` the sizes that it states."""
    problem = settings.load(number)
    ode = mf.solve_overlap(problem)
    sgd = mf.simulate(problem, n=n, runs=runs, method="reduced")
    used = settings.from_file(number) + settings.from_simulation(sgd, **paper)
    figure = mf.plot.overlaps(ode, sgd)
    return Exhibit(number, caption, picture(figure), expected + checks.agreement(ode, sgd), used)
