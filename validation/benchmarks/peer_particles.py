"""The least time in which particles reach a tolerance, with hindsight.

The search is not charged, and neither is any estimate of the error, which `solve` has to make.
"""

import numpy as np

import meanfield_pde as mf
from validation.benchmarks.timing import Stopwatch
from validation.closure_references import axes
from validation.reference.density_fit import log_polynomial
from validation.reference.particles import run
from validation.reference.solution import Marginals

STEPS = (56, 40, 80)
COUNTS = np.round(2e5 * 2 ** (np.arange(2, 10) / 3)).astype(int)  # on `ten-l1`, fewer are far off
FITS = ((4, 3), (6, 3), (8, 4))  # the degree, and the terms for the cusp
PARTS = 4  # of a bin, in the histogram that is fitted


def attempt(
    problem: mf.Problem, exact: Marginals, tol: float, count: int, steps: int
) -> dict[str, float]:
    """One cloud, with the fastest fit that reaches `tol`, or else the closest."""
    times, edges = axes(problem)
    fine = np.linspace(edges[0], edges[-1], PARTS * (len(edges) - 1) + 1)
    with Stopwatch() as moving:
        cloud = run(problem, times, fine, count, steps)

    def error(mass: np.ndarray) -> float:
        binned = cloud._replace(mass=mass.reshape(*exact.mass.shape, PARTS).sum(-1))
        return binned.gaps(exact, problem.prior.weights).max()

    fits = []
    for degree, cusps in FITS:
        with Stopwatch() as fitting:
            mass = log_polynomial(cloud.mass, fine, degree, cusps)
        seconds = moving.seconds + fitting.seconds
        fits.append({"seconds": seconds, "error": error(mass), "degree": degree, "cusps": cusps})
    settings = {"count": int(count), "steps": steps, "histogram_error": error(cloud.mass)}
    return min(fits, key=lambda fit: (max(fit["error"], tol), fit["seconds"])) | settings


def cheapest(problem: mf.Problem, exact: Marginals, tol: float) -> dict[str, float]:
    """The figures of the attempt that reaches `tol` in the fewest particle steps."""
    best, least = None, np.inf
    for steps in STEPS:
        for count in COUNTS[COUNTS * steps < least]:
            figures = attempt(problem, exact, tol, count, steps)
            if figures["error"] <= tol:
                best, least = figures, count * steps
                break
    if best is None:
        raise RuntimeError(f"No setting of the particles reached {tol}.")
    return best
