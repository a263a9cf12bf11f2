"""Figure 3: the vector fields behind Figure 2b."""

import meanfield_pde as mf
from validation.paper import checks, settings
from validation.paper.report import Exhibit, picture

TIMES = [0, 2700, 5000]


def exhibits(quick):
    problem = settings.load("2b")
    portrait = mf.phase_portrait(problem, TIMES)
    sgd = mf.simulate(problem, TIMES, n=1000, runs=6 if quick else 20, method="reduced")

    figure = mf.plot.phase_portrait(portrait)
    places = [(estimate, time) for estimate in (1, 2) for time in TIMES]
    for panel, (estimate, time) in zip(figure.axes, places, strict=True):
        runs = sgd.Q.sel(estimate=estimate, time=time).values
        panel.plot(*runs.T, "+", color="#009E73", markersize=5, zorder=1.9)

    # The second estimate's own rate of change, at the grid point nearest to where it is.
    second = portrait.sel(estimate=2, source=2)
    where = portrait.Q.sel(estimate=2)
    pull = second.velocity.sel(
        q1=where.sel(source=1, drop=True), q2=where.sel(source=2, drop=True), method="nearest"
    )
    slope = portrait.boundary_slope.sel(quadrant=1)
    found = [
        checks.near("Slope of the boundary between the basins", slope, 0.7447, 5e-5),
        checks.equal("Q₂₂ rises at t = 0 and 2700", (pull[:2] > 0).values.tolist(), [True, False]),
        *checks.agreement(mf.solve_overlap(problem, TIMES), sgd),
    ]
    used = [setting for setting in settings.from_file("2b") if setting.name != "times"]
    used += [settings.Setting("times", str(TIMES), False), *settings.from_simulation(sgd)]
    caption = (
        "The field of the first estimate (top) never changes. That of the second (bottom) turns "
        "from source 2 to source 1 as the first settles. The crosses are the runs of SGD."
    )
    yield Exhibit("3", caption, picture(figure), found, used)
