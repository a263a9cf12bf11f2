"""Figures 1 and 6: the joint density under an L1 penalty, and its marginals."""

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture


def exhibits(quick):
    problem = settings.load("1")
    pde = mf.solve(problem, tol=1e-4)
    sgd = mf.simulate(problem, n=1500 if quick else 5000, runs=8)

    used = settings.from_file("1") + settings.from_simulation(sgd, n=5000)
    overlaps, joint, marginals = checks.agreement(pde, sgd)
    Q = pde.Q.sel(time=200).values
    final = [
        checks.near("Q₁₁ at t = 200", Q[0, 0], 0.996416, 1e-5),
        checks.near("Q₂₂ at t = 200", Q[1, 1], 0.928338, 1e-5),
        checks.at_most("|Q₁₂| + |Q₂₁| at t = 200", abs(Q[0, 1]) + abs(Q[1, 0]), 1e-5),
    ]
    caption = "Under L1 the joint density gathers at the three atoms, and along the two axes."
    figure = mf.plot.joint(pde, sgd)
    yield Exhibit("1", caption, picture(figure), [*final, overlaps, joint], used)
    caption = "The marginals of Figure 1. The penalty leaves a cusp at zero."
    yield Exhibit("6", caption, picture(mf.plot.marginals(pde, sgd)), [marginals], used)
