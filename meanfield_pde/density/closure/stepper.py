"""One time step of a closure. The lines and the pairs' grids go through each stage together."""

from collections import defaultdict

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.closure.lines import advance_lines, defect_sizes, tabulate
from meanfield_pde.density.closure.pairs import pair_terms, read_bends
from meanfield_pde.density.grid.rosenbrock import PatchStep, through_stages
from meanfield_pde.density.grid.state import GridState, Map
from meanfield_pde.density.grid.stencils import WIDTH
from meanfield_pde.density.grid.tableau import GAMMA, STAGES
from meanfield_pde.equations.protocol import Coefficients, Equation


class _AtomStep:
    """One atom's share of each step."""

    def __init__(self) -> None:
        self._pairs = defaultdict[Pair, PatchStep](PatchStep)

    def begin(self, law: ReducedLaw, table: Floats, dt: float) -> None:
        self._law, self._table, self._s = law, table, GAMMA * dt
        grid, k = law.grid, len(table)
        self._memory = np.empty((1 + STAGES, len(law.values)))
        self._felt = law.felt()
        self._fixed = (
            law.values,
            self._felt,
            law.has_no_grid(),
            *(grid.shape, grid.geometry, grid.stencils, grid.integrals),
            *(self._memory, np.empty((k, WIDTH * grid.geometry.shape[2])), np.empty(k)),
        )
        for pair in self._pairs.keys() - law.pairs.keys():
            del self._pairs[pair]
        spread = np.sqrt(law.covariance.diagonal())
        for pair, patch in law.pairs.items():
            self._pairs[pair].begin(patch, table[pair, 0], spread[list(pair)], dt)

    def advance(self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats) -> Floats:
        law, after = self._law, self._memory[0]
        given = A, b, D, c, self._table
        for pair, patch in law.pairs.items():
            step = self._pairs[pair]
            now = (
                self._felt,
                after if stage else law.values,
                patch.grid.stencils,
                step.masses(stage),
            )
            step.advance(
                stage,
                *pair_terms(
                    *pair, *given, *now, law.doubt is None or not law.doubt.drops_additive_term
                ),
            )
        advance_lines(stage, self._s, *given, *self._fixed)
        for pair, (grid, _) in law.pairs.items():
            masses = self._pairs[pair].masses(stage + 1)
            read_bends(*pair, len(A), grid.stencils, grid.integrals, masses, after)
        self._table = tabulate(law.grid.stencils, law.grid.integrals, self._felt, after)
        return self._table

    def finish(self) -> tuple[ReducedLaw, Floats]:
        """The law after the step, and the tables of `defect_sizes`."""
        grid, pairs = self._law.grid, {}
        sizes = defect_sizes(grid.integrals, self._memory)
        for pair in self._law.pairs:
            pairs[pair], sizes[0][pair], _ = self._pairs[pair].finish()
        return self._law._replace(values=self._memory[0].copy(), pairs=pairs), sizes


class ClosureStepper:
    def __init__(self, equation: Equation, importance: Floats) -> None:
        self._equation, self._importance = equation, importance
        self._atoms = [_AtomStep() for _ in importance]

    def step(
        self, state: GridState[ReducedLaw], coefficients: Coefficients, time: float, map_: Map
    ) -> tuple[GridState[ReducedLaw], float]:
        """As `DensityMethod.step`."""

        def advance(stage: int, coefficients: Coefficients) -> Floats:
            A, B, D, c = coefficients
            b = equation.atoms @ B.T
            tables = map_(lambda a: atoms[a].advance(stage, A, b[a], D, c), range(len(b)))
            return np.array(list(tables))

        equation, atoms = self._equation, self._atoms
        for atom, law, table in zip(atoms, state.patches, state.by_atom, strict=True):
            atom.begin(law, table, time - state.time)
        if (reached := through_stages(equation, state.time, time, coefficients, advance)) is None:
            return state, np.inf
        laws, tables = zip(*map_(_AtomStep.finish, atoms), strict=True)
        sizes = np.array(tables)
        of_laws = np.einsum("a,a...", self._importance, sizes[:, :2])
        of_second = np.einsum("a,a...", equation.weights, sizes[:, 2])
        error = np.max([of_laws.max(), abs(of_second).max()])
        return GridState(time, laws, *reached), float(np.nan_to_num(error, nan=np.inf))
