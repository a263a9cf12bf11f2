"""The start x = Q₀ u + S z on the solver's grids."""

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.fokker_planck.fourier import BlurredStart
from meanfield_pde.fokker_planck.grading import Grading
from meanfield_pde.fokker_planck.grid import Axis, Grid
from meanfield_pde.fokker_planck.state import Patch, State
from meanfield_pde.model.problem import Problem
from meanfield_pde.theory.coefficients import Coefficients

# In units of the start's width, for one, two and three estimates. A smaller blur would need too
# many cells or, for Laplace's long tails, too many Fourier modes.
_LEAST_BLUR = {
    "gaussian": (1e-3, 0.03, 0.15),
    "uniform": (1e-3, 0.03, 0.15),
    "laplace": (1e-2, 0.1, 0.3),
}
_MOST_BLUR = 0.2
_MODES_PER_CELL = 20  # that take the same memory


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
    least = _LEAST_BLUR[problem.initial.shape][problem.k - 1]
    return np.asarray(np.maximum(np.minimum(diffused, _MOST_BLUR * widths), least * widths))


def first_state(grading: Grading, coefficients: Coefficients, blur: Floats) -> State:
    """The start on grids that suit it, each planned from the start on the grid before."""
    start, prior = grading.problem.initial, grading.problem.prior
    law = BlurredStart(start, blur / grading.resolution, grading.tail)
    grading.budget.admit(law.modes // _MODES_PER_CELL)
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
