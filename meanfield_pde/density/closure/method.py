"""A closure on finite volumes: a `DensityMethod` whose cost grows like a power of k.

For each atom it keeps every coordinate's marginal and the bends of the conditional means (`lines`),
and a grid for the pairs (`pairs`) that need one (`selection`).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import comb
from operator import is_
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Coefficients, squared_length
from meanfield_pde.density.closure.atom_step import AtomStep
from meanfield_pde.density.closure.law import MARGIN_WITHOUT_GRIDS, Pair, ReducedLaw, Weakening
from meanfield_pde.density.closure.pair_laws import (
    Copulas,
    Dependence,
    pair_laws,
    pair_laws_at_start,
)
from meanfield_pde.density.closure.selection import OF_A_PAIR, pairs_with_grids
from meanfield_pde.density.closure.start import ReducedStart
from meanfield_pde.density.grid.grading import cross_speeds
from meanfield_pde.density.grid.marginals import marginals_on_bins
from meanfield_pde.density.grid.mesh import Axis, around
from meanfield_pde.density.grid.method import GridMethod
from meanfield_pde.density.grid.patch_step import Workspace
from meanfield_pde.density.grid.start import blur_lengths, initial_coefficients
from meanfield_pde.density.grid.start_masses import start_marginals
from meanfield_pde.density.grid.state import GridState
from meanfield_pde.density.grid.tableau import STAGES
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.method import Binned

ClosureState = GridState[ReducedLaw]

_CHEAP_GRIDS = 300  # pairs over all atoms; with fewer, the allowance is less in proportion
_NOISE = 1e-3  # the cost that the cells' error gives the bends, at resolution 1
_SMEARING = 0.05  # the life of the briefest feature that cells follow, in time scales
_DAMPED = 100  # times D / speed: a length up to which diffusion leaves no waves to fear
_RIDGE = 0.4  # a correlation from which a pair's law asks for finer cells than its marginals do


@dataclass(frozen=True, eq=False)
class Closure:
    """What a closure keeps and gives, at any resolution."""

    allowance: float  # for the pairs that have no grid; if it is infinite, none has one
    pair_edges: Floats | None = None  # from −∞ to ∞, if the pairs' laws are wanted
    is_exact: bool = False  # as for a normal law; the cruder run then shows only the cells' error
    is_crude: bool = False

    @property
    def margin(self) -> float:
        """The error, in units of the distance to the cruder closure."""
        return 1.0 if np.isfinite(self.allowance) else MARGIN_WITHOUT_GRIDS

    def cruder(self) -> "Closure":
        return replace(self, is_crude=True)


class ClosureMethod(GridMethod[ReducedLaw]):
    def __init__(self, closure: Closure, *arguments: Any) -> None:
        """The other `arguments` are those of `GridMethod`."""
        super().__init__(*arguments)
        atoms, k, workspace = len(self._importance), len(self._blur), Workspace()
        self._closure, self._atoms = closure, [AtomStep(workspace, k) for _ in range(atoms)]
        share = min(atoms * comb(k, 2) / _CHEAP_GRIDS, 1) if k > 1 else np.inf
        self._starts: dict[float, ClosureState] = {}  # by the first time; `cruder` shares them
        self._allowance = max(share * closure.allowance, _NOISE * self.resolution**-ORDER)

    @property
    def copula_error(self) -> float:
        """The most that a pair's law may be off by when it gets its grid, from a copula."""
        return OF_A_PAIR * self._allowance if np.isfinite(self._allowance) else 0.0

    def begin(self, first_time: float) -> ClosureState:
        equation, coefficients = self.equation, initial_coefficients(self.equation)
        axes = 2 if np.isfinite(self._allowance) else 1
        self._blur = blur_lengths(equation, coefficients, first_time, axes)
        if first_time not in self._starts:
            self._starts[first_time] = self._start(coefficients)
        return self._as_closed(self._starts[first_time])

    def _start(self, coefficients: Coefficients) -> ClosureState:
        start = ReducedStart(self._grading, self._blur)
        state = GridState.of(0.0, start.laws(coefficients), self.equation)
        exactly = partial(partial, start.pair_masses)
        if (state := self._select(state, coefficients, exactly)).pair_grids:
            state = self._follow(state, coefficients, self._blur, afresh=False)  # to suit the pairs
            state = self._select(state, coefficients, exactly, anew=True)
        return state

    def resume(self, state: ClosureState, same_resolution: bool) -> ClosureState:
        return self._as_closed(super().resume(state, same_resolution))

    def adapt(self, state: ClosureState, coefficients: Coefficients) -> ClosureState:
        state = self._select(state, coefficients, lambda _, law: Copulas(law).on_cells)
        return super().adapt(state, coefficients)

    def step(
        self,
        state: ClosureState,
        coefficients: Coefficients,
        time: float,
        trend: Coefficients | None = None,
    ) -> tuple[ClosureState, float]:
        self._charge_step(state.cells, state.pair_grids + len(self._atoms) * len(self._blur))
        equation, atoms, map_ = self.equation, self._atoms, self._map(state)
        (means, spreads), finished = state.mean_and_spread(), dict[int, tuple[ReducedLaw, Floats]]()

        def advance(stage: int, coefficients: Coefficients) -> Floats:
            A, B, D, c = coefficients  # the atoms meet only through these
            b = equation.atoms @ B.T

            def of_atom(a: int) -> Floats:  # it begins and finishes here, while it is in the cache
                if stage == 0:
                    atoms[a].begin(state.patches[a], means[a], spreads[a], time - state.time)
                table = atoms[a].advance(stage, A, b[a], D, c)
                if stage == STAGES - 1:
                    finished[a] = atoms[a].finish()
                return table

            return np.array(list(map_(of_atom, range(len(b)))))

        reached = self._through_stages(state.time, time, coefficients, advance, trend)
        if reached is None:
            return state, np.inf
        laws, tables = zip(*(finished[a] for a in range(len(atoms))), strict=True)
        sizes = np.array(tables)
        of_laws = np.einsum("a,a...", self._importance, sizes[:, :2]).max()
        of_second = abs(np.einsum("a,a...", equation.weights, sizes[:, 2])).max()
        error = np.maximum(of_laws, of_second / squared_length(equation, state.moments))
        return GridState(time, laws, *reached), float(np.nan_to_num(error, nan=np.inf))

    def on_bins(self, state: ClosureState, edges: Floats) -> Binned:
        marginals, weights, pairs = state.marginals(), self.equation.weights, None
        _, undershoot = marginals_on_bins(marginals, edges, weights)
        self._check_undershoot(undershoot, state.time)
        if (pair_edges := self._closure.pair_edges) is not None:
            atoms = [Dependence.of(law, pair_edges, self.copula_error) for law in state.patches]
            pairs = partial(pair_laws, atoms, marginals, weights, pair_edges)
        return Binned(np.zeros((len(weights), 0)), marginals, weights, undershoot, 0.0, pairs)

    def start_on_bins(self, edges: Floats, tol: float) -> Binned:
        start, weights, pairs = self.equation.initial, self.equation.weights, None
        marginals = start_marginals(start)
        if (pair_edges := self._closure.pair_edges) is not None:
            pairs = partial(pair_laws_at_start, start, marginals, weights, pair_edges, tol)
        return Binned(np.zeros((len(weights), 0)), marginals, weights, 0.0, 0.0, pairs)

    def cruder(self) -> "ClosureMethod | None":
        if len(self._blur) == 1:
            return None
        given = self.equation, self._budget, self._pool, self.resolution, self._importance
        other = ClosureMethod(self._closure.cruder(), *given)
        other._starts = self._starts
        return other

    def _as_closed(self, state: ClosureState) -> ClosureState:
        closure, is_rough = self._closure, self.equation.initial.shape != "gaussian"
        weakening = Weakening(closure.margin, is_rough) if closure.is_crude else None
        laws = [law._replace(weakening=weakening) for law in state.patches]
        return GridState.of(state.time, laws, self.equation)

    def _select(
        self,
        state: ClosureState,
        coefficients: Coefficients,
        masses_of: Callable[[int, ReducedLaw], Callable[[Pair], Floats]],
        *,
        anew: bool = False,
    ) -> ClosureState:
        """Return the state with grids for the pairs that need them now, all new if `anew`."""
        if np.isinf(self._allowance) and not any(law.pairs for law in state.patches):
            return state
        given = self.equation, state, coefficients, self._importance, self._allowance
        chosen = pairs_with_grids(*given, for_their_laws=self._closure.pair_edges is not None)
        laws, cells = list(state.patches), state.cells
        for atom, (law, pairs) in enumerate(zip(state.patches, chosen, strict=True)):
            kept = {} if anew else {pair: law.pairs[pair] for pair in law.pairs if pair in pairs}
            if len(kept) < len(law.pairs):
                laws[atom] = law._replace(pairs=kept)
            if new := pairs.difference(kept):
                self._grading.admit(cells := cells + law.grid.shape[list(new),].prod(axis=1).sum())
                masses = masses_of(atom, law)
                laws[atom] = laws[atom].with_pairs({pair: masses(pair) for pair in new})
        return state if all(map(is_, laws, state.patches)) else state._replace(patches=laws)

    def _follow(
        self, state: ClosureState, coefficients: Coefficients, finest: Floats, afresh: bool
    ) -> ClosureState:
        grading = self._grading
        means, spreads = state.mean_and_spread()
        cusps = grading.cusps(coefficients, means, spreads)
        # The other estimates smear out what is narrower, where the lines would carry it as waves.
        # An estimate's own diffusion damps those, unless it is far slower than the others.
        speeds = cross_speeds(coefficients.A, spreads) + 1e-100
        damped = _DAMPED * coefficients.D.diagonal() / speeds
        least = np.maximum(finest, _SMEARING * self.equation.time_scale * speeds - damped)
        features = grading.features(coefficients)
        weights = self._importance / squared_length(self.equation, state.moments)

        def move(atom: int) -> ReducedLaw:
            law, new = state.patches[atom], {}
            for i, (axis, masses) in enumerate(zip(law.grid.axes, _sharpest(law), strict=True)):
                wanted = weights[atom], cusps[atom, i], features[i], least[atom, i]
                faces = grading.plan_axis(atom, axis, masses, *wanted, afresh=afresh)
                if faces is not None:
                    new[i] = Axis(faces, self.equation.phi)
            return law.on_axes(new) if new else law

        return state.with_patches(list(self._map(state)(move, range(len(cusps)))), self.equation)


def _sharpest(law: ReducedLaw) -> list[Floats]:
    """Return for each axis the masses (outer, cell, inner) that ask for its finest cells."""
    S, lines = law.covariance, law.padded_lines
    out = [lines[i, i, None, :n, None] for i, n in enumerate(law.grid.shape.tolist())]
    ridges = [(S[i, j] ** 2 / (S[i, i] * S[j, j]), i, j) for i, j in law.pairs]
    for square, i, j in sorted(ridges):
        if square > _RIDGE**2:
            out[i], out[j] = (around(law.pairs[i, j].masses, side) for side in (0, 1))
    return out
