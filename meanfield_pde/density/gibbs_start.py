"""A run of one estimate that begins at a Gibbs density, given exactly on its own atoms or nodes."""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.cumulative import sum_of_steps
from meanfield_pde.algorithms.equation import LEAST_GRID_WIDTH
from meanfield_pde.density.closure.law import ReducedLaw
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import GridState, Patch
from meanfield_pde.density.method import DensityMethod, WrappedMethod
from meanfield_pde.density.mixture.method import NodeState
from meanfield_pde.equilibrium.stored import GibbsDensity, GibbsForm

_ROUNDS = 3  # in which the cells are planned, each from the density on the cells before


class FromGibbs(WrappedMethod):
    def __init__(self, method: DensityMethod[Any], form: GibbsForm) -> None:
        super().__init__(method)
        # A point mass is widened to what a grid can hold.
        scale = 1 / max(1.0, -form.a * LEAST_GRID_WIDTH**2)
        self._form = form._replace(a=scale * form.a, b=scale * form.b, t=scale * form.t)

    def begin(self, first_time: float) -> Any:
        state = self.method.begin(0.0)  # for its type and its nodes; at time 0 nothing is blurred
        densities = [GibbsDensity(self._form, u) for u in self.equation.atoms]
        grids = [Grid([Axis(each.even_faces(), kinks=self._form.kinks)]) for each in densities]
        for _ in range(_ROUNDS):
            state = self.method.resume(self._filled(state, densities, grids), False)
            grids = [law.grid for law in _on_grids(state).patches]
        return self._filled(state, densities, grids)

    def start_on_bins(self, edges: Floats, tol: float) -> None:
        return None

    def _filled(self, like: Any, densities: list[GibbsDensity], grids: list[Grid]) -> Any:
        """Return a state of the form of `like`, with the exact masses on these grids."""
        laws: list[Any] = []
        phi = grids[0].axes[0].phi
        threshold = like.threshold if phi and phi.is_cumulative else 0.0
        for density, grid, old in zip(densities, grids, _on_grids(like).patches, strict=True):
            faces = grid.axes[0].faces
            masses = density.masses(sum_of_steps(faces, threshold) if threshold else faces)
            laws.append(patch := Patch(grid, masses / masses.sum()))
            if isinstance(old, ReducedLaw):
                mean, *_, square = patch.moments()[0]
                variance = np.full((1, 1), square - mean**2)
                laws[-1] = ReducedLaw.of(grid, [patch.masses[None]], variance, {})
        state = GridState.of(0.0, laws, self.equation)._replace(threshold=threshold)
        return NodeState(like.nodes, state) if isinstance(like, NodeState) else state


def _on_grids(state: Any) -> GridState[Any]:
    return state.grids if isinstance(state, NodeState) else state
