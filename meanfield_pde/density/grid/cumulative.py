"""The cells under the cumulative penalty, which lie along w: see `algorithms.cumulative`.

They move with the threshold: those beyond it keep their x, and those within it stretch. So a step
is that of any penalty, with scaled stencils. They are planned along z, where P is smooth.
"""

from copy import copy
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.features import NO_FEATURES
from meanfield_pde.algorithms.cumulative import CUMULATIVE_PHI, coordinate, sum_of_steps
from meanfield_pde.algorithms.equation import Coefficients, Equation, squared_length
from meanfield_pde.density.grid.grading import Grading
from meanfield_pde.density.grid.mesh import Axis, Grid, around
from meanfield_pde.density.grid.state import GridState, Law, Map, Patch
from meanfield_pde.density.ladder import ORDER

_LEAST_THRESHOLD, _ROUNDING = 1e-4, 1e-10  # at resolution 1, and at any
_KINK_SPACING = 1.5  # in units of D / |drift|
_SIDES = np.array([-1.0, 1.0])


def least_threshold(resolution: float) -> float:
    """Return the θ that stands for any smaller one, so that the cells within it have a width."""
    return max(_LEAST_THRESHOLD * resolution**-ORDER, _ROUNDING)


def threshold_on_grids(equation: Equation, resolution: float, time: float) -> float:
    """Return the θ of a run's cells, or 0 if the penalty is not cumulative."""
    if not (equation.phi and equation.phi.is_cumulative):
        return 0.0
    return max(equation.threshold(time), least_threshold(resolution))


def along_z(law: Law, threshold: float) -> Law:
    """Return a law on cells of w, on those of z."""
    (axis,) = law.grid.axes
    return law.on_grid(Grid.of_cells([(sum_of_steps(axis.faces, threshold), axis.breaks)]))


def along_w(law: Law, threshold: float) -> Law:
    """Return a law on cells of z, which have a face at each kink that they cover, on those of w."""
    return law.on_grid(Grid([Axis(coordinate(law.grid.axes[0].faces, threshold), CUMULATIVE_PHI)]))


def without_phi(grading: Grading) -> Grading:
    """Return the grading of the same run without a penalty, which plans the start along z."""
    equation = copy(grading.equation)
    equation.phi = None
    given = grading.resolution, grading.budget, grading.importance, grading.fineness
    return Grading(equation, *given)


class CumulativeGrading(Grading):
    """A `Grading` that takes cells along w or along z, and gives them along w."""

    def _at_kinks(self, coefficients: Coefficients) -> Floats:
        """Return the spacing (atom, kink) that the flux through each moving kink needs."""
        _, (B,), ((D,),), (c,) = coefficients
        speeds = abs((self.equation.atoms @ B)[:, None] - c * _SIDES) + 1e-100
        is_still = max(D**0.5, c) * self.equation.time_scale < self.tail
        return np.asarray((np.inf if is_still else _KINK_SPACING * D) / speeds)

    def follow(
        self,
        state: GridState[Patch],
        coefficients: Coefficients,
        finest: Floats,
        map_: Map,
        *,
        afresh: bool = False,
    ) -> GridState[Patch]:
        threshold = threshold_on_grids(self.equation, self.resolution, state.time)
        self._kinks, cusps = threshold * _SIDES, self._at_kinks(coefficients)
        weights = self.importance / squared_length(self.equation, state.moments)
        weights = weights / (1 + threshold**2)  # of z², which stands for x²
        patches = list(state.patches)
        for atom, (grid, masses) in enumerate(state.patches):
            axis = grid.axes[0].stretched(state.threshold) if state.threshold else grid.axes[0]
            wanted: Any = weights[atom], cusps[atom], NO_FEATURES, finest[0]
            anew = afresh or not state.threshold
            faces = self.plan_axis(atom, axis, around(masses, 0), *wanted, afresh=anew)
            if faces is not None:
                self.admit(len(faces))
                new = Axis(coordinate(faces, threshold), self.equation.phi)
                patches[atom] = Patch(Grid([new]), axis.rebin(masses, 0, faces))
        moved = state.with_patches(patches, self.equation)
        return state if moved is state else moved._replace(threshold=threshold)
