"""Figure 2: the overlaps, from a diagonal start and from two that compete."""

import meanfield_pde as mf
from validation.paper import checks, settings, trajectories


def exhibits(quick):
    paper = {"runs": 20}
    size = {"n": 250, "runs": 8} if quick else {"n": 1000, "runs": 20}

    end = mf.competition(settings.load("2a"))
    expected = [checks.arrival(end, 1, 1, 611, 0.5), checks.arrival(end, 2, 2, 456, 0.5)]
    caption = "From a diagonal start each estimate learns its own source, and ignores the other."
    # This one is short, so it can afford a larger n.
    yield trajectories.exhibit("2a", caption, expected, n=5000, runs=size["runs"], paper=paper)

    end = mf.competition(settings.load("2b"))
    expected = [checks.arrival(end, 1, 2, 3640, 5), checks.arrival(end, 2, 1, 24_500, 50)]
    caption = "Both make for source 2. The first takes it, and the second has to start over."
    yield trajectories.exhibit("2b", caption, expected, **size, paper=paper)

    end = mf.competition(settings.load("2c"))
    expected = [
        checks.peak(end, 1, 1, 0.41, 0.005),
        checks.arrival(end, 1, 2, 3855, 1),  # the first row's own ODE gives 3854.42
        checks.arrival(end, 2, 1, 15_600, 50),
    ]
    caption = "With sources of similar kurtosis, the first estimate gains on both before it picks."
    yield trajectories.exhibit("2c", caption, expected, **size, paper=paper)
