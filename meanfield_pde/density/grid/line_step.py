"""A time step for one estimate, of all atoms at once.

Each atom then has a single line of a few dozen cells, too little work for a call or for a tile of
lines. So the lines are laid end to end, with an empty cell after each. No stencil reaches past a
wall, so they form one banded system, which is factored once for all the stages of `tableau`.
"""

from collections.abc import Sequence
from itertools import pairwise
from operator import is_

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel, spliced
from meanfield_pde.density.grid.fluxes import join_at_kink
from meanfield_pde.density.grid.mesh import FACE, IS_KINK, PHI_ABOVE, PHI_BELOW, Grid
from meanfield_pde.density.grid.state import Patch
from meanfield_pde.density.grid.stencils import (
    DAMPING,
    REACH,
    SLOPE,
    VALUE,
    WIDTH,
    X_PHI,
    X_SQUARED,
    X,
)
from meanfield_pde.density.grid.stretching import stretch
from meanfield_pde.density.grid.tableau import ADVANCE, DEFECT, FEEDBACK, GAMMA, STAGES, TREND_TIMES

_EMPTY_CELL, _MARGIN = np.zeros(1), np.zeros(REACH)
_TREND_TIMES = np.array(TREND_TIMES)
_STRETCH = 1e-3  # relative, over which the flows' change with θ is taken


@spliced
def _fill_fluxes(
    A: float,
    b: Floats,
    D: float,
    c: float,
    starts: Integers,
    geometry: Floats,
    stencils: Floats,
    drift: Floats,
    out: Floats,
) -> None:
    """Fill `out` (WIDTH, face) with the stencils of the flux. `drift` (face,) is overwritten."""
    for atom in range(len(b)):
        for face in range(starts[atom], starts[atom + 1]):
            drift[face] = A * geometry[FACE, face] + b[atom] - c * geometry[PHI_BELOW, face]
    for m in range(WIDTH):
        value, damping, slope = stencils[VALUE, m], stencils[DAMPING, m], stencils[SLOPE, m]
        weights = out[m]
        for face in range(len(drift)):
            upwind = drift[face] * value[face] + abs(drift[face]) * damping[face]
            weights[face] = upwind - D * slope[face]
    for face in range(len(drift)):
        if geometry[IS_KINK, face]:
            above = drift[face] + c * (geometry[PHI_BELOW, face] - geometry[PHI_ABOVE, face])
            join_at_kink(geometry[FACE], stencils, face, drift[face], above, D, out)


@spliced
def _add_flows(fluxes: Floats, masses: Floats, weight: float, out: Floats) -> None:
    for face in range(len(out)):
        flow = 0.0
        for m in range(WIDTH - 1):
            flow += fluxes[m, face] * masses[face + m]
        out[face] += weight * flow


@spliced
def _factor(fluxes: Floats, s: float, factors: Floats) -> None:
    """Fill `factors` (REACH + cell, WIDTH) with L, 1/diagonal and U of I − s ∂rate/∂masses.

    As in `implicit` there is no pivoting. The first rows are a margin, and stay 0.
    """
    for cell in range(fluxes.shape[1] - 1):
        row = factors[REACH + cell]
        row[0] = -s * fluxes[0, cell]
        for m in range(1, WIDTH):
            row[m] = s * (fluxes[m - 1, cell + 1] - fluxes[m, cell])
        for m in range(REACH):
            for right in range(1, REACH + 1):
                row[m + right] -= row[m] * factors[cell + m, REACH + right]
        row[REACH] = 1 / (1 + row[REACH])
        for right in range(1, REACH + 1):
            row[REACH + right] *= row[REACH]


@spliced
def _substitute(factors: Floats, values: Floats) -> None:
    """Solve for `values` (cell,) in place. The last four unknowns are kept in registers."""
    a = b = c = d = 0.0
    for cell in range(len(values) - 1):
        row = factors[REACH + cell]
        known = (values[cell] - row[0] * a - row[1] * b - row[2] * c - row[3] * d) * row[4]
        a, b, c, d = b, c, d, known
        values[cell] = known
    a = b = c = d = 0.0
    for cell in range(len(values) - 2, -1, -1):
        row = factors[REACH + cell]
        known = values[cell] - row[8] * d - row[7] * c - row[6] * b - row[5] * a
        a, b, c, d = known, a, b, c
        values[cell] = known


@spliced
def _add_stages(weights: Floats, stages: Floats, count: int, out: Floats) -> None:
    for stage in range(count):
        weight, values = weights[stage], stages[stage]
        for cell in range(len(out)):
            out[cell] += weight * values[cell]


@spliced
def _fill_moments(starts: Integers, integrals: Floats, masses: Floats, out: Floats) -> None:
    for atom in range(len(out)):
        x = x_phi = x_squared = 0.0
        for cell in range(starts[atom], starts[atom + 1]):
            x += masses[cell] * integrals[X, cell]
            x_phi += masses[cell] * integrals[X_PHI, cell]
            x_squared += masses[cell] * integrals[X_SQUARED, cell]
        out[atom, 0, 0], out[atom, 0, 1], out[atom, 0, 2] = x, x_phi, x_squared


@kernel
def _advance(
    stage: int,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    moments: Floats,
    s: float,
    first: Floats,
    now: Floats,
    starts: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    fluxes: Floats,
    factors: Floats,
    stages: Floats,
    scratch: Floats,
    trend: Floats,
    defects: Floats,
    sizes: Floats,
) -> None:
    """Do one stage, which takes the masses `now` to those that start the next, and their `moments`.

    `first` has those at the step's beginning, and both have a margin of REACH cells at each end.
    s is γ h, and `trend` (face,) is h times a known part of the flows' rate of change. The last
    stage also fills in the moments and the size of each atom's error.
    """
    _fill_fluxes(A[0, 0], b[:, 0], D[0, 0], c[0], starts, geometry, stencils, scratch, fluxes)
    if stage == 0:
        _factor(fluxes, s, factors)
    values, masses = stages[stage], now[REACH : REACH + len(scratch)]
    for face in range(len(scratch)):
        scratch[face] = _TREND_TIMES[stage] * trend[face]
    _add_flows(fluxes, now, 1.0, scratch)
    for cell in range(len(values) - 1):
        values[cell] = s * (scratch[cell] - scratch[cell + 1])
    _add_stages(FEEDBACK[stage], stages, stage, values)
    _substitute(factors, values)
    for cell in range(len(now)):
        now[cell] = first[cell]
    _add_stages(ADVANCE[stage], stages, stage + 1, masses)
    _fill_moments(starts, integrals, masses, moments)
    if stage == STAGES - 1:
        for cell in range(len(scratch)):
            scratch[cell] = 0.0
        _add_stages(DEFECT, stages, STAGES, scratch)
        _fill_moments(starts, integrals, scratch, defects)
        for atom in range(len(sizes)):
            sizes[atom] = 0.0
            for cell in range(starts[atom], starts[atom + 1]):
                sizes[atom] += abs(scratch[cell])


@kernel
def _add_trend(
    weight: float,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    first: Floats,
    starts: Integers,
    geometry: Floats,
    stencils: Floats,
    fluxes: Floats,
    scratch: Floats,
    trend: Floats,
) -> None:
    """Add `weight` times the flows of the `first` masses to `trend`."""
    _fill_fluxes(A[0, 0], b[:, 0], D[0, 0], c[0], starts, geometry, stencils, scratch, fluxes)
    _add_flows(fluxes, first, weight, trend)


class LineStep:
    """The steps of all the patches, where each has one axis."""

    def __init__(self, defects: Floats) -> None:
        """Each step leaves the moments of each atom's error in `defects` (atom, 1, 3)."""
        self._defects, self._sizes = defects, np.empty(len(defects))
        self._grids: list[Grid] = []

    def begin(self, patches: Sequence[Patch], dt: float) -> None:
        grids = [patch.grid for patch in patches]
        if not (self._grids and all(map(is_, grids, self._grids))):
            self._allocate(grids)
        lines = [line for patch in patches for line in (patch.masses, _EMPTY_CELL)]
        first = np.concatenate([_MARGIN, *lines, _MARGIN])
        self._now = first.copy()
        self._arguments = GAMMA * dt, first, self._now, *self._tables, self._defects, self._sizes

    def _allocate(self, grids: list[Grid]) -> None:
        axes = [grid.axes[0] for grid in grids]
        starts = np.cumsum([0, *(len(axis.faces) for axis in axes)])
        size, self._grids = int(starts[-1]), grids
        self._cells = [slice(a, b - 1) for a, b in pairwise((REACH + starts).tolist())]
        self._geometry = np.concatenate([axis.geometry for axis in axes], axis=1)
        self._stencils = np.concatenate([axis.stencils[: SLOPE + 1] for axis in axes], axis=2)
        self._along_w: tuple[Floats, Floats] | None = None  # the faces and the stencils
        self._tables = (
            starts,
            self._geometry,
            self._stencils,
            np.concatenate([g.integrals[0, :, : g.shape[0] + 1] for g in grids], axis=1),
            np.empty((WIDTH, size)),
            np.zeros((REACH + size, WIDTH)),
            np.zeros((STAGES, size)),
            np.empty(size),
            np.zeros(size),
        )

    def stretch(self, threshold: float, A: Floats, c: Floats) -> Floats:
        """Make the tables those of z, for cells that lie along w. Return the weight of φ there."""
        if self._along_w is None:
            self._along_w = self._geometry[FACE].copy(), self._stencils.copy()
        stretch(*self._along_w, threshold, self._geometry[FACE], self._stencils)
        return np.asarray(c + threshold * A[0])  # A x − c φ is A z − (c + A θ) φ

    def foresee(
        self, threshold: float, gain: float, A: Floats, b: Floats, D: Floats, c: Floats
    ) -> None:
        """Give the step its term in ∂f/∂θ, where θ will `gain` so much.

        The masses of narrow cells grow with θ at once, and would lag without it.
        """
        starts, geometry, stencils, _, fluxes, _, _, scratch, trend = self._tables
        tables = self._arguments[1], starts, geometry, stencils, fluxes, scratch, trend
        trend[:], weight = 0, gain / (_STRETCH * threshold)
        _add_trend(weight, A, b, D, self.stretch((1 + _STRETCH) * threshold, A, c), *tables)
        _add_trend(-weight, A, b, D, self.stretch(threshold, A, c), *tables)

    def advance(self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats) -> Floats:
        """Do one stage, where b (atom, 1) = B u, and return each atom's moments."""
        moments = np.empty_like(self._defects)
        _advance(stage, A, b, D, c, moments, *self._arguments)
        return moments

    def finish(self) -> tuple[list[Patch], Floats]:
        """Return the patches after the step, and the size of each one's error."""
        pairs = zip(self._grids, self._cells, strict=True)
        return [Patch(grid, self._now[cells]) for grid, cells in pairs], self._sizes
