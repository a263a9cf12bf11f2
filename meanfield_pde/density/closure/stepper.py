"""One time step of a closure. The lines and the pairs' grids go through each stage together."""

from collections import defaultdict

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.closure.doubt import CRUDE_INTERACTION
from meanfield_pde.density.closure.law import Pair, ReducedLaw, split
from meanfield_pde.density.closure.lines import (
    DAMPING,
    MEAN,
    OFFSET,
    SPREAD,
    line_rates,
    regress,
    solve_lines,
    tabulate,
)
from meanfield_pde.density.closure.pairs import PROFILES, closed_flow, pair_coefficients, read_pair
from meanfield_pde.density.grid.fluxes import add_stencil, own_fluxes
from meanfield_pde.density.grid.implicit import factorize
from meanfield_pde.density.grid.mesh import around
from meanfield_pde.density.grid.rosenbrock import PatchStep, through_stages
from meanfield_pde.density.grid.state import GridState, Map, Patch
from meanfield_pde.density.grid.stencils import DERIVATIVE, WIDTH, X_SQUARED
from meanfield_pde.density.grid.tableau import ADVANCE, DEFECT, FEEDBACK, GAMMA, STAGES, combine
from meanfield_pde.equations.protocol import Coefficients, Equation

# W may overstate a rate of decay, but a long step is unstable if it understates one.
_OVERSTATED = 1.5


class _PairStep(PatchStep):
    def prepare(self, pair: Pair, patch: Patch, size: int) -> None:
        """`size` is that of the atom's lines."""
        self._pair, grid = pair, patch.grid
        self._tables = grid.geometry, grid.stencils, grid.integrals
        self._profiles, self._own = np.empty((2, PROFILES, size)), np.empty((6, 2))
        self._means, self._slopes = np.empty((2, 2, 2, size))

    def read(self, stage: int, lines: Floats, spreads: Floats) -> None:
        read_pair(*self._pair, *self._tables, self.masses(stage), lines, spreads, self._profiles)

    def advance_pair(self, stage: int, of_atom: tuple[Floats, ...], interaction: float) -> None:
        """`of_atom` are the arguments of `pair_coefficients` from A to `spreads`."""
        own, masses = self._own, self.masses(stage)
        pair_coefficients(*self._pair, *of_atom, interaction, own, self._means, self._slopes)
        flow, rate = np.empty(masses.shape), np.zeros(masses.shape)
        for r in range(2 if len(of_atom[0]) > 2 else 0):
            closed_flow(r, self._profiles, self._means, self._slopes, masses, flow)
            add_stencil(self._tables[1][r, DERIVATIVE], around(flow, r), around(rate, r))
        self.advance(stage, own[:2], own[2], own[3:5], own[5], rate.ravel())


class _AtomStep:
    """One atom's share of each step."""

    def __init__(self) -> None:
        self._pairs = defaultdict[Pair, _PairStep](_PairStep)

    def begin(self, law: ReducedLaw, mean: Floats, spread: Floats, dt: float) -> None:
        self._law, self._s, self._felt = law, GAMMA * dt, law.felt()
        k, _, size = law.padded_lines.shape
        self._evolves = law.has_no_grid() | np.eye(k, dtype=bool)
        self._start, self._now = law.values.copy(), np.empty(len(law.values))
        self._stages, self._linear = np.empty((STAGES, len(law.values))), np.empty((k, size))
        self._factors, self._spreads = np.empty((k, WIDTH * size)), np.ones((k, k, size))
        self._table, self._vectors = np.empty((k, 1 + 2 * k)), np.empty((4, k))
        for pair in self._pairs.keys() - law.pairs.keys():
            del self._pairs[pair]
        for pair, patch in law.pairs.items():
            self._pairs[pair].begin(patch, mean[list(pair)], spread[list(pair)], dt)
            self._pairs[pair].prepare(pair, patch, size)
        self._read(0, self._start)

    def _read(self, stage: int, values: Floats) -> None:
        """Make `values` those that the stage starts from, with the bends of the pairs' grids."""
        self._lines, self._S = split(values, len(self._table))
        for step in self._pairs.values():
            step.read(stage, self._lines, self._spreads)
        grid = self._law.grid
        tabulate(
            grid.stencils,
            grid.integrals,
            self._felt,
            self._lines,
            self._S,
            self._linear,
            self._table,
        )

    def advance(self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats) -> Floats:
        of_atom = A, b, D, c, self._table, self._felt, self._lines, self._S, self._spreads
        for step in self._pairs.values():
            step.advance_pair(stage, of_atom, CRUDE_INTERACTION if self._law.doubt else 1.0)
        rate, own = self._rate(A, b, D, c)
        grid, stages = self._law.grid, self._stages
        if stage == 0:
            tables, mean = (grid.shape, grid.geometry, grid.stencils, own), self._vectors[MEAN]
            for i, factors in enumerate(self._factors):
                factorize(*(table[i : i + 1] for table in tables), A, mean, self._s, 0, factors)
            self._decay = (
                _OVERSTATED * self._s * np.maximum(self._vectors[DAMPING] - A.diagonal(), 0)
            )
        combine(self._s, rate, FEEDBACK[stage], stages, stage, stages[stage])
        step_of = split(stages[stage], len(A))
        solve_lines(grid.shape, grid.integrals, self._factors, self._decay, self._linear, *step_of)
        combine(1.0, self._start, ADVANCE[stage], stages, stage + 1, self._now)
        self._read(stage + 1, self._now)
        return self._table

    def _rate(self, A: Floats, b: Floats, D: Floats, c: Floats) -> tuple[Floats, Floats]:
        """That of the values, and the stencils of L's flux."""
        grid, now, vectors = self._law.grid, (self._lines, self._S), self._vectors
        rate, regressed, pressures = np.zeros(len(self._now)), np.empty(A.shape), np.empty(A.shape)
        of_lines, of_S = split(rate, len(A))
        regress(A, b, D, c, grid.integrals, self._table, *now, regressed, vectors, pressures, of_S)
        tables = grid.shape, grid.geometry, grid.stencils
        own = own_fluxes(*tables, regressed, vectors[OFFSET], D, c, vectors[MEAN], vectors[SPREAD])
        rules = grid.integrals, self._felt, self._evolves
        line_rates(A, c, vectors, pressures, own, *tables, *rules, *now, self._linear, of_lines)
        return rate, own

    def finish(self) -> tuple[ReducedLaw, Floats]:
        """The law after the step, and three tables (i, l) of the two orders' difference.

        They hold its L1 norm in each marginal, bend or pair, its size in units of correlation, and
        its signed part in E[x xᵀ].
        """
        law, difference, pairs = self._law, np.empty(len(self._now)), {}
        combine(0.0, self._start, DEFECT, self._stages, STAGES, difference)
        (lines, gaps), spread = split(difference, len(self._S)), self._vectors[SPREAD]
        norms, in_correlation = (
            abs(lines).sum(axis=2) / spread,
            abs(gaps) / np.outer(spread, spread),
        )
        np.fill_diagonal(norms, norms.diagonal() * spread)
        np.fill_diagonal(gaps, np.einsum("iic,ic->i", lines, law.grid.integrals[:, X_SQUARED]))
        for pair in law.pairs:
            pairs[pair], norms[pair], _ = self._pairs[pair].finish()
        return law._replace(values=self._now, pairs=pairs), np.array([norms, in_correlation, gaps])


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
        for atom, *now in zip(atoms, state.patches, *state.mean_and_spread(), strict=True):
            atom.begin(*now, time - state.time)
        if (reached := through_stages(equation, state.time, time, coefficients, advance)) is None:
            return state, np.inf
        laws, tables = zip(*map_(_AtomStep.finish, atoms), strict=True)
        sizes = np.array(tables)
        of_laws = np.einsum("a,a...", self._importance, sizes[:, :2])
        of_second = np.einsum("a,a...", equation.weights, sizes[:, 2])
        error = np.max([of_laws.max(), abs(of_second).max()])
        return GridState(time, laws, *reached), float(np.nan_to_num(error, nan=np.inf))
