"""Figures 7 and 8: the joint density without a penalty, and its marginals."""

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture


def exhibits(quick):
    problem = settings.load("7")
    pde, ode = mf.solve(problem, tol=1e-4), mf.solve_overlap(problem)
    sgd = mf.simulate(problem, n=1000, runs=8 if quick else 40)

    used = settings.from_file("7") + settings.from_simulation(sgd, n=1000)
    overlaps, joint, marginals = checks.agreement(pde, sgd)
    Q = ode.Q.sel(time=200).values
    final = [
        checks.near("Q₁₁ at t = 200, from the ODE", Q[0, 0], 0.995811, 5e-7),
        checks.near("Q₂₂ at t = 200, from the ODE", Q[1, 1], 0.920706, 5e-7),
        checks.at_most("|Q₁₂| + |Q₂₁| at t = 200", abs(Q[0, 1]) + abs(Q[1, 0]), 5e-7),
        checks.at_most("Largest gap in Q between PDE and ODE", abs(pde.Q - ode.Q).max(), 1e-5),
    ]
    caption = "Without a penalty the joint density is one Gaussian for each atom."
    figure = mf.plot.joint(pde, sgd)
    yield Exhibit("7", caption, picture(figure), [*final, overlaps, joint], used)
    caption = "The marginals of Figure 7."
    yield Exhibit("8", caption, picture(mf.plot.marginals(pde, sgd)), [marginals], used)
