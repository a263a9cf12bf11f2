"""Figure 9: competition under another score, and under other orthogonalizations."""

import meanfield_pde as mf
from validation.paper import checks, settings, trajectories


def exhibits(quick):
    paper = {"n": 1000, "runs": 10}
    size = {"n": 200, "runs": 8} if quick else paper

    end = mf.competition(settings.load("9a"))
    expected = [checks.arrival(end, 1, 2, 2830, 5), checks.arrival(end, 2, 1, 41_000, 500)]
    caption = "The score tanh shows the competition of Figure 2b too."
    yield trajectories.exhibit("9a", caption, expected, **size, paper=paper)

    end = mf.competition(settings.load("9b"))
    householder, gram_schmidt = (mf.solve_overlap(settings.load(f)).Q_path for f in ("9b", "2b"))
    expected = [
        checks.at_most("Largest gap to Gram–Schmidt", abs(householder - gram_schmidt).max(), 1e-12),
        checks.arrival(end, 1, 2, 3640, 5),
        checks.arrival(end, 2, 1, 24_500, 50),
    ]
    caption = (
        "Householder's QR, with the diagonal of R made positive, is Gram–Schmidt. The simulator "
        "takes the same step for both, and its tests hold that step to LAPACK's QR."
    )
    yield trajectories.exhibit("9b", caption, expected, **size, paper=paper)

    end = mf.competition(settings.load("9c"))
    expected = [
        checks.arrival(end, 2, 2, 2392, 0.5),
        checks.peak(end, 1, 2, 0.52, 0.005),
        checks.arrival(end, 1, 1, 21_300, 50),
    ]
    caption = "Under Löwdin the better start wins. The paper has no theory for these lines."
    yield trajectories.exhibit("9c", caption, expected, **size, paper=paper)
