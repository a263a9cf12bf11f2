"""The joint densities by finite volumes: a `DensityMethod` with one tensor grid for each atom.

    ∂P_a/∂t = −Σ_i ∂_i F_i        F_i = (A x + B u_a − c ∘ φ(x))_i P_a − Σ_j D_ij ∂_j P_a

The unknowns are the masses of the cells, and each changes by the flux F through its faces.
`stencils` reconstructs P from them, `fluxes` forms F, `rosenbrock` takes a step, and `grading`
moves the cells as the density moves.
"""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.threads import ThreadPool
from meanfield_pde.algorithms.equation import Coefficients, Equation
from meanfield_pde.density.budget import Budget
from meanfield_pde.density.grid.binned_start import start_marginals, start_on_bins
from meanfield_pde.density.grid.grading import Grading
from meanfield_pde.density.grid.positivity import remove_undershoot
from meanfield_pde.density.grid.rosenbrock import Stepper
from meanfield_pde.density.grid.start import (
    blur_left,
    blur_lengths,
    first_state,
    initial_coefficients,
)
from meanfield_pde.density.grid.state import GridState, Law, Map, Patch, marginals_of
from meanfield_pde.density.grid.tableau import STAGES
from meanfield_pde.density.method import Binned
from meanfield_pde.density.stops import Unresolved

_THREADED_CELLS = 8_000  # in one atom; below this, threads cost more than they gain
OVERHEAD = 1500  # the fixed cost of one atom's stage, in cell updates
MOST_UNDERSHOOT = 0.05


class JointMethod:
    def __init__(
        self,
        equation: Equation,
        budget: Budget,
        pool: ThreadPool,
        resolution: float,
        importance: Floats | None = None,
    ) -> None:
        """`importance` (atom,) is the share of each in the error, by default its weight."""
        importance = equation.weights if importance is None else importance
        self.equation, self.resolution = equation, resolution
        self._budget, self._pool = budget, pool
        k = len(equation.initial.spread)
        self._stepper = Stepper(equation, importance)
        self._grading = Grading(equation, resolution, budget, importance)
        self._blur: Floats = np.zeros(k)

    def begin(self, first_time: float) -> GridState[Patch]:
        coefficients = initial_coefficients(self.equation)
        self._blur = blur_lengths(self.equation, coefficients, first_time, len(self._blur))
        return first_state(self._grading, coefficients, self._blur)

    def resume(self, state: GridState[Patch], same_resolution: bool) -> GridState[Patch]:
        def regrid(state: GridState[Patch], coefficients: Coefficients) -> GridState[Patch]:
            map_ = map_over(state, self._pool)
            return self._grading.follow(state, coefficients, self._blur, map_, afresh=True)

        return resumed(state, self.equation, same_resolution, regrid)

    def adapt(self, state: GridState[Patch], coefficients: Coefficients) -> GridState[Patch]:
        finest = blur_left(self._blur, self.equation, coefficients, state)
        return self._grading.follow(state, coefficients, finest, map_over(state, self._pool))

    def step(
        self,
        state: GridState[Patch],
        coefficients: Coefficients,
        time: float,
        trend: Coefficients | None = None,
    ) -> tuple[GridState[Patch], float]:
        self._grading.admit(cells := state.cells)
        self._budget.charge(STAGES * (cells + OVERHEAD * len(state.patches)))
        pool = self._pool if _pays(self._pool, state) else None
        return self._stepper.step(state, coefficients, time, trend, pool)

    def on_bins(self, state: GridState[Patch], edges: Floats) -> Binned:
        masses = np.empty((len(state.patches), *[len(edges) - 1] * len(self._blur)))

        def fill(atom: int) -> float:
            masses[atom] = state.patches[atom].on_bins(edges)
            return remove_undershoot(masses[atom])

        undershoot = list(map_over(state, self._pool)(fill, range(len(masses))))
        if max(undershoot) > MOST_UNDERSHOOT:
            raise Unresolved(f"the density had gone far below zero by t = {state.time:g}")
        by_atom = (
            marginals_of(patch, np.array([atom])) for atom, patch in enumerate(state.patches)
        )
        weights = self.equation.weights
        return Binned(
            masses, list(zip(*by_atom, strict=True)), weights, float(weights @ undershoot)
        )

    def start_on_bins(self, edges: Floats, tol: float) -> Binned:
        start, weights = self.equation.initial, self.equation.weights
        masses, error = start_on_bins(start, weights, edges, tol)
        undershoot = weights @ list(map(remove_undershoot, masses))
        return Binned(masses, start_marginals(start), weights, error + float(undershoot))

    def cruder(self) -> None:
        return None

    def review(self) -> float:
        return 0.0


def resumed(
    state: GridState[Law],
    equation: Equation,
    same_resolution: bool,
    regrid: Callable[[GridState[Law], Coefficients], GridState[Law]],
) -> GridState[Law]:
    """A state of an earlier run, on grids that suit this equation."""
    # New grids cost accuracy, and a long chain of short runs would pay that at every link.
    if same_resolution and (kept := state.under(equation)):
        return kept
    for _ in range(2):  # R is that of this equation's φ only once the grids are
        state = regrid(state, equation.coefficients(state.time, state.moments))
    return state


def map_over(state: GridState[Law], pool: ThreadPool) -> Map:
    """A map over the atoms, on threads if their grids are large."""
    return pool.map_for([patch.cells for patch in state.patches]) if _pays(pool, state) else map


def _pays(pool: ThreadPool, state: GridState[Law]) -> bool:
    return pool.workers > 1 and state.cells >= _THREADED_CELLS * len(state.patches)
