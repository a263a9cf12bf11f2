"""The start x = Q₀ u + S z, on the solver's grids and on the output bins."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.fokker_planck.fourier import BlurredStart
from meanfield_pde.fokker_planck.grading import Grading
from meanfield_pde.fokker_planck.grid import Axis, Grid
from meanfield_pde.fokker_planck.state import Patch, State
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.shapes import SHAPES
from meanfield_pde.theory.coefficients import Coefficients

_LEAST_BLUR = {1: 1e-3, 2: 0.03, 3: 0.15}  # of the start's width, by the number of estimates
_MOST_BLUR = 0.2
_MOST_MODES = 2e7


class BinnedStart(NamedTuple):
    masses: Floats  # (atom, bin, ...)
    error: float


def require_density(problem: Problem) -> None:
    largest = np.linalg.norm(problem.initial.overlap, 2)
    if largest > 1 - 1e-12:
        raise InputError(
            f"initial.overlap has the singular value {largest:.6g}, so the start lies on a point or"
            " a line and has no density: scale it by 0.9999, or use solve_overlap or simulate."
        )


def blur_lengths(problem: Problem, coefficients: Coefficients, first_time: float) -> Floats:
    """Along each axis, a length that diffusion wipes out before anything else happens.

    A uniform or Laplace start, or a thin ridge between correlated estimates, is not smooth on any
    grid. Blurring it by a fraction of this length restores the scheme's order, in the manner of
    Kreiss, Thomée and Widlund (1970).
    """
    soon = min(first_time, 0.5 / max(problem.tau, abs(coefficients.A).max()))
    widths = np.linalg.norm(problem.initial.spread, axis=1)
    diffused = np.sqrt(coefficients.D.diagonal() * soon / 2)
    return np.asarray(np.clip(diffused, _LEAST_BLUR[problem.k] * widths, _MOST_BLUR * widths))


def first_state(grading: Grading, coefficients: Coefficients, blur: Floats) -> State:
    """The start on grids that suit it, each planned from the start on the grid before."""
    start, prior = grading.problem.initial, grading.problem.prior
    law = BlurredStart(start, blur / grading.resolution)
    grading.budget.admit(law.modes // 8)
    means = prior.atoms @ start.overlap.T
    spread = np.broadcast_to(np.linalg.norm(start.spread, axis=1), means.shape)
    cusps, patches, cells = grading.cusps(coefficients, means, spread), [], 0
    for mean, weight, cusp in zip(means, prior.weights, cusps, strict=True):
        faces = [m + r * np.linspace(-1, 1, 41) for m, r in zip(mean, law.reach, strict=True)]
        patch = Patch(Grid([Axis(f) for f in faces]), law.masses(faces, mean))
        for _ in range(2):
            faces = list(grading.plan(patch, weight, cusp, blur, afresh=True).values())
            axes = [Axis(f, grading.problem.regularizer) for f in faces]
            patch = Patch(Grid(axes), law.masses(faces, mean))
        patches.append(patch)
        grading.budget.admit(cells := cells + patch.masses.size)
    return State.of(0.0, patches, prior)


def start_on_bins(problem: Problem, edges: Floats, tol: float) -> BinnedStart:
    """The start itself, with no blur left that shows at `tol`."""
    start, S = problem.initial, problem.initial.spread
    means = problem.prior.atoms @ start.overlap.T
    widths = np.linalg.norm(S, axis=1)
    if np.allclose(S / widths[:, None], np.eye(problem.k), rtol=0, atol=1e-10):
        below = SHAPES[start.shape].distribution((edges - means[..., None]) / widths[:, None])
        return BinnedStart(
            np.array([reduce(np.multiply.outer, np.diff(each)) for each in below]), 0.0
        )
    blur, error, masses = _MOST_BLUR * 2 * widths, np.inf, None
    while error > tol / 2 and (law := BlurredStart(start, blur)).modes < _MOST_MODES:
        sharper = np.array([law.masses([edges] * problem.k, mean) for mean in means])
        if masses is not None:
            error = problem.prior.weights @ abs(sharper - masses).reshape(len(means), -1).sum(1)
        blur, masses = blur / 2, sharper
    assert masses is not None  # the first blur needs under 300 modes an axis
    return BinnedStart(masses, error)
