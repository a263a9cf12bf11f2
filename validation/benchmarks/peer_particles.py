"""The least time in which particles reach a tolerance, with hindsight.

The search is not charged, and neither is any estimate of the error, which `solve` has to make.
"""

import time

import numpy as np

import meanfield_pde as mf
from validation.closure_references import axes
from validation.reference.density_fit import log_polynomial
from validation.reference.particles import run
from validation.reference.solution import Marginals

STEPS = (56, 40, 80)
COUNTS = np.round(2e5 * 2 ** (np.arange(2, 10) / 3)).astype(int)  # on `ten-l1`, fewer are far off
FITS = ((4, 3), (6, 3), (8, 4))  # the degree, and the terms for the cusp
PARTS = 4  # of a bin, in the histogram that is fitted


def attempt(problem: mf.Problem, exact: Marginals, count: int, steps: int) -> dict[str, float]:
    """One cloud, with the fit that suits it best. The errors are in the measure of `tol`."""
    times, edges = axes(problem)
    fine = np.linspace(edges[0], edges[-1], PARTS * (len(edges) - 1) + 1)
    began = time.process_time()
    cloud = run(problem, times, fine, count, steps)
    moving = time.process_time() - began

    def error(mass: np.ndarray) -> float:
        binned = cloud._replace(mass=mass.reshape(*exact.mass.shape, PARTS).sum(-1))
        return binned.gaps(exact, problem.prior.weights).max()

    fits = []
    for degree, cusps in FITS:
        began = time.process_time()
        mass = log_polynomial(cloud.mass, fine, degree, cusps)
        seconds = moving + time.process_time() - began
        fits.append({"seconds": seconds, "error": error(mass), "degree": degree, "cusps": cusps})
    settings = {"count": int(count), "steps": steps, "histogram_error": error(cloud.mass)}
    return min(fits, key=lambda fit: fit["error"]) | settings


def cheapest(problem: mf.Problem, exact: Marginals, tol: float) -> dict[str, float]:
    """The figures of the attempt that reaches `tol` in the fewest particle steps."""
    run(problem, *axes(problem), 1000, max(STEPS))  # compiles
    best, least = None, np.inf
    for steps in STEPS:
        for count in COUNTS[COUNTS * steps < least]:
            figures = attempt(problem, exact, count, steps)
            if figures["error"] <= tol:
                best, least = figures, count * steps
                break
    if best is None:
        raise RuntimeError(f"No setting of the particles reached {tol}.")
    return best
