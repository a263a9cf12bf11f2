"""One patch's share of a time step: the stages of `tableau`, for given coefficients."""

import threading

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde.density.grid.fluxes import add_rate, fill_axial
from meanfield_pde.density.grid.implicit import fill_band, fill_drift, new_strip, solve_along
from meanfield_pde.density.grid.mesh import Grid
from meanfield_pde.density.grid.moments import fill_moments
from meanfield_pde.density.grid.products import l1_norm
from meanfield_pde.density.grid.state import Patch
from meanfield_pde.density.grid.stencils import DERIVATIVE, WIDTH
from meanfield_pde.density.grid.tableau import (
    ADVANCE,
    DEFECT,
    FEEDBACK,
    GAMMA,
    STAGES,
    combine,
)

_SCRATCH = 3  # in units of the grid's size
_STATES = 6  # copies of the masses that are alive at once
BYTES_PER_CELL = 8 * (STAGES + _SCRATCH + _STATES)


@lean_kernel
def _explicit_part(
    stage: int,
    feedback: Floats,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    masses: Floats,
    scratch: Floats,
    s: float,
    mean: Floats,
    spread: Floats,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    axial: Floats,
    cross: Floats,
    stages: Floats,
    bands: Floats,
    drifts: Floats,
) -> None:
    """Put the right-hand side of a stage's linear system into its row of `stages` (STAGES, cell).

    The stage starts from `masses`, and s is γ h. The first also fills `bands` (k, WIDTH, face) and
    `drifts` (k, line) with s W. The other arguments are those of `fill_axial` and `add_rate`.
    """
    fill_axial(shape, geometry, stencils, A, b, D, c, mean, spread, axial)
    for i in range(len(shape) if stage == 0 else 0):
        fill_band(axial[i], s, bands[i])
        fill_drift(shape, geometry, A, mean, s, i, drifts[i])
    values = stages[stage]
    combine(0.0, masses, feedback, stages, stage, values)
    add_rate(shape, stencils, axial, A, D, mean, masses, s, values, cross, scratch)


@lean_kernel
def _implicit_part(
    stage: int,
    advance: Floats,
    strip: Floats,
    scratch: Floats,
    start: Floats,
    out: Floats,
    shape: Integers,
    stencils: Floats,
    stages: Floats,
    bands: Floats,
    drifts: Floats,
) -> None:
    """Solve a stage's system in place, and fill `out` with the masses that start the next stage.

    `start` holds those at the step's beginning, `advance` the stages' weights, and `strip` is from
    `new_strip`. Between two axes' solves, the values lie in `out` or in `scratch`.
    """
    values = solution = stages[stage]
    for i in range(len(shape)):
        turned = solution if i == len(shape) - 1 else scratch[: len(out)] if i else out
        drift = drifts[i][: len(out) // shape[i]]
        solve_along(bands[i], stencils[i, DERIVATIVE], drift, values, turned, strip)
        values = turned
    combine(1.0, start, advance, stages, stage + 1, out)


class Workspace(threading.local):
    """Scratch that the patches on one thread share, so that it stays in the cache."""

    _scratch, _strip = np.empty(0), new_strip(0)

    def scratch(self, cells: int) -> Floats:
        if len(self._scratch) < _SCRATCH * cells:
            self._scratch = np.empty(_SCRATCH * (cells + cells // 4))
        return self._scratch

    def strip(self, cells: int) -> Floats:
        if len(self._strip) < 3 * cells:
            self._strip = new_strip(2 * cells)
        return self._strip


class PatchStep:
    """One patch's share of each step. Patches meet only through the coefficients."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._grid: Grid | None = None
        self._pages = np.empty(0)  # kept between grids, since fresh ones cost more than the sums

    def begin(self, patch: Patch, mean: Floats, spread: Floats, dt: float) -> None:
        """Begin a step. `mean` and `spread` (k,) are the atom's mean and standard deviation."""
        if (grid := patch.grid) is not self._grid:
            self._allocate(grid, patch.masses.size)
        self._s = s = GAMMA * dt
        self._shape = patch.masses.shape
        self._start = self._now = patch.masses.ravel()
        self._end = np.empty_like(self._start)
        # The arguments that each kernel has in all the stages.
        self._of_explicit = s, mean, spread, *self._tables, *self._fluxes, *self._system
        self._of_implicit = self._start, self._end, grid.shape, grid.stencils, *self._system

    def _allocate(self, grid: Grid, cells: int) -> None:
        if len(self._pages) < (size := STAGES * cells):
            self._pages = np.empty(size + size // 4)
        k, _, self._faces = grid.geometry.shape
        self._grid, self._tables = grid, (grid.shape, grid.geometry, grid.stencils)
        self._integrals = grid.shape, grid.integrals
        self._stages = self._pages[:size].reshape(STAGES, cells)
        tables = np.empty((2 * k + 1, WIDTH, self._faces))
        self._fluxes = tables[:k], tables[-1]
        self._system = self._stages, tables[k:-1], np.empty((k, cells // min(grid.shape.tolist())))

    @property
    def masses(self) -> Floats:
        """The masses that the next stage starts from."""
        return self._now.reshape(self._shape)

    def explicit_part(self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats) -> None:
        """Form a stage's right-hand side, where b = B u. The first stage also fixes W."""
        scratch = self._workspace.scratch(len(self._now))
        _explicit_part(stage, FEEDBACK[stage], A, b, D, c, self._now, scratch, *self._of_explicit)

    def add_source(self, stage: int, rate: Floats) -> None:
        """Add a further term to the rate, between the two parts of a stage."""
        self._stages[stage] += self._s * rate

    def implicit_part(self, stage: int) -> None:
        strip, scratch = self._workspace.strip(self._faces), self._workspace.scratch(len(self._now))
        _implicit_part(stage, ADVANCE[stage], strip, scratch, *self._of_implicit)
        self._now = self._end

    def moments(self, out: Floats) -> None:
        fill_moments(*self._integrals, self._now, self._workspace.scratch(len(self._now)), out)

    def finish(self, moments: Floats | None = None) -> tuple[Patch, float]:
        """Return the patch after the step and the size of its error, whose `moments` it fills."""
        scratch, cells = self._workspace.scratch(len(self._now)), len(self._now)
        combine(0.0, self._start, DEFECT, self._stages, STAGES, scratch[:cells])
        if moments is not None:
            fill_moments(*self._integrals, scratch[:cells], scratch[cells:], moments)
        assert self._grid is not None
        return Patch(self._grid, self.masses), l1_norm(scratch[:cells])
