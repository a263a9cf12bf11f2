"""One time step of a closure. The atoms meet only through the coefficients."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients, Equation, squared_length
from meanfield_pde.density.closure.atom_step import AtomStep
from meanfield_pde.density.closure.law import ReducedLaw
from meanfield_pde.density.grid.patch_step import Workspace
from meanfield_pde.density.grid.rosenbrock import through_stages
from meanfield_pde.density.grid.state import GridState, Map


class ClosureStepper:
    def __init__(self, equation: Equation, importance: Floats) -> None:
        self._equation, self._importance = equation, importance
        workspace = Workspace()
        self._atoms = [AtomStep(workspace) for _ in importance]

    def step(
        self,
        state: GridState[ReducedLaw],
        coefficients: Coefficients,
        time: float,
        map_: Map,
        trend: Coefficients | None = None,
    ) -> tuple[GridState[ReducedLaw], float]:
        """As `DensityMethod.step`."""

        def advance(stage: int, coefficients: Coefficients) -> Floats:
            A, B, D, c = coefficients
            b = equation.atoms @ B.T
            tables = map_(lambda a: atoms[a].advance(stage, A, b[a], D, c), range(len(b)))
            return np.array(list(tables))

        equation, atoms = self._equation, self._atoms
        means, spreads = state.mean_and_spread()
        for a, law in enumerate(state.patches):
            atoms[a].begin(law, means[a], spreads[a], time - state.time)
        reached = through_stages(equation, state.time, time, coefficients, advance, trend)
        if reached is None:
            return state, np.inf
        laws, tables = zip(*map_(AtomStep.finish, atoms), strict=True)
        sizes = np.array(tables)
        of_laws = np.einsum("a,a...", self._importance, sizes[:, :2])
        of_second = np.einsum("a,a...", equation.weights, sizes[:, 2])
        error = np.max(
            [of_laws.max(), abs(of_second).max() / squared_length(equation, state.moments)]
        )
        return GridState(time, laws, *reached), float(np.nan_to_num(error, nan=np.inf))
