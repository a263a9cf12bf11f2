"""One time step of the densities on tensor grids, by the W-method of `tableau`."""

from collections.abc import Callable
from functools import partial
from math import isfinite, nextafter

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.fluxes import add_rate, own_fluxes
from meanfield_pde.density.grid.implicit import factorize, substitute
from meanfield_pde.density.grid.moments import atom_moments, pooled
from meanfield_pde.density.grid.state import GridState, Map, Patch
from meanfield_pde.density.grid.stencils import WIDTH
from meanfield_pde.density.grid.tableau import (
    ADVANCE,
    DEFECT,
    FEEDBACK,
    GAMMA,
    STAGE_TIMES,
    STAGES,
    combine,
)
from meanfield_pde.equations.protocol import Coefficients, Equation, Moments

# A step's memory has rows of the grid's size: the masses, the stages, scratch, and the LU factors.
_SCRATCH = 3
_FACTORS = 1 + STAGES + _SCRATCH
_STATES = 6  # copies of the masses that are alive at once, outside a step
_NO_SOURCE = np.zeros(0)


def _rows_of_memory(axes: int) -> int:
    return _FACTORS + axes * WIDTH


def bytes_per_cell(axes: int) -> int:
    return 8 * (_rows_of_memory(axes) + _STATES)


@kernel
def _advance(
    stage: int,
    s: float,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
    source: Floats,
    mean: Floats,
    spread: Floats,
    start: Floats,
    shape: Integers,
    geometry: Floats,
    stencils: Floats,
    integrals: Floats,
    memory: Floats,
    lines: Integers,
) -> Floats:
    """Do one stage, and return the moments of the masses that the next one starts from.

    Parameters
    ----------
    stage
        From 0. The first one factorizes I − s W, and the last leaves the step's result.
    s
        γ h.
    A, b, D, c : (k, k), (k,), (k, k), (k,)
        The coefficients at this stage, with b = B u.
    source : (cell,) or (0,)
        A further part of the rate.
    mean, spread : (k,)
        The atom's mean and standard deviation when the step began.
    start : (cell,)
        Its masses then.
    shape, geometry, stencils, integrals
        Those of its `Grid`.
    memory : (row, cell)
        Kept between the stages: the current masses, the stages, scratch, and the LU factors.
    lines : (k,)
        Kept too: how many sets of factors each axis has.
    """
    cells = len(start)
    masses, stages = memory[0], memory[1 : 1 + STAGES]
    scratch = memory[1 + STAGES : _FACTORS].reshape(_SCRATCH * cells)
    factors = memory[_FACTORS:].reshape(len(shape), WIDTH * cells)
    own = own_fluxes(shape, geometry, stencils, A, b, D, c, mean, spread)
    combine(0.0, start, FEEDBACK[stage], stages, stage, stages[stage])
    for cell in range(len(source)):
        stages[stage, cell] += s * source[cell]
    add_rate(
        shape, stencils, own, A, D, mean, masses if stage else start, s, stages[stage], scratch
    )
    for i in range(len(shape)):
        if stage == 0:
            lines[i] = factorize(shape, geometry, stencils, own, A, mean, s, i, factors[i])
        band = factors[i][: shape[i] * WIDTH * lines[i]].reshape(shape[i], WIDTH, lines[i])
        substitute(band, stages[stage], scratch)
    combine(1.0, start, ADVANCE[stage], stages, stage + 1, masses)
    return atom_moments(shape, integrals, masses)


@kernel
def _defect(
    start: Floats, shape: Integers, integrals: Floats, memory: Floats
) -> tuple[float, Floats]:
    """The size and the moments of the difference between the two orders.

    The arguments are those of `_advance`, after its last stage.
    """
    difference, size = memory[1 + STAGES], 0.0
    combine(0.0, start, DEFECT, memory[1 : 1 + STAGES], len(DEFECT), difference)
    for cell in range(len(difference)):
        size += abs(difference[cell])
    return size, atom_moments(shape, integrals, difference)


class PatchStep:
    """One patch's share of each step. Patches meet only through the coefficients."""

    def __init__(self) -> None:
        self._pages = np.empty(0)  # kept between steps, since fresh ones cost more than the sums

    def begin(self, patch: Patch, mean: Floats, spread: Floats, dt: float) -> None:
        self._grid, self._start = grid, start = patch.grid, patch.masses.ravel()
        self._shape = patch.masses.shape
        if len(self._pages) < (size := len(start) * _rows_of_memory(len(mean))):
            self._pages = np.empty(size + size // 4)
        self._memory, self._s = self._pages[:size].reshape(-1, len(start)), GAMMA * dt
        tables = grid.shape, grid.geometry, grid.stencils, grid.integrals
        self._fixed = mean, spread, start, *tables, self._memory, np.empty_like(grid.shape)

    def masses(self, stage: int) -> Floats:
        """Those that the stage starts from."""
        masses: Floats = self._memory[0] if stage else self._start
        return masses.reshape(self._shape)

    def advance(
        self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats, source: Floats = _NO_SOURCE
    ) -> Floats:
        return _advance(stage, self._s, A, b, D, c, source, *self._fixed)

    def finish(self) -> tuple[Patch, float, Floats]:
        """The patch after the step, and the size and the moments of its error."""
        grid = self._grid
        patch = Patch(grid, self._memory[0].reshape(self._shape).copy())
        return patch, *_defect(self._start, grid.shape, grid.integrals, self._memory)


def through_stages(
    equation: Equation,
    start: float,
    end: float,
    coefficients: Coefficients,
    advance: Callable[[int, Coefficients], Floats],
) -> tuple[Moments, Floats] | None:
    """The pooled moments and each atom's after a step, or None if it blew up.

    `advance` does one stage for all atoms, and returns their moments.
    """
    last = nextafter(end, -np.inf)  # at a breakpoint, the coefficients are the next step's
    for stage in range(STAGES):
        moments = pooled(equation, by_atom := advance(stage, coefficients))
        if not (isfinite(moments.second.sum()) and equation.invariant_error(moments) < 1):
            return None
        if stage + 1 < STAGES:
            time = min(start + STAGE_TIMES[stage + 1] * (end - start), last)
            coefficients = equation.coefficients(time, moments)
    return moments, by_atom


class Stepper:
    def __init__(self, equation: Equation, importance: Floats | None = None) -> None:
        """`importance` (atom,) is the share of each in a step's error, by default its weight."""
        self._equation = equation
        self._importance = equation.weights if importance is None else importance
        self._patches = [PatchStep() for _ in equation.weights]

    def step(
        self, state: GridState[Patch], coefficients: Coefficients, time: float, map_: Map = map
    ) -> tuple[GridState[Patch], float]:
        """As `DensityMethod.step`."""
        equation, dt = self._equation, time - state.time
        means, spreads = state.mean_and_spread()
        for atom, patch in enumerate(self._patches):
            patch.begin(state.patches[atom], means[atom], spreads[atom], dt)
        stage = partial(self._stage, map_=map_)
        if (reached := through_stages(equation, state.time, time, coefficients, stage)) is None:
            return state, np.inf
        patches, sizes, tables = zip(*map_(PatchStep.finish, self._patches), strict=True)
        error = max(self._importance @ sizes, abs(pooled(equation, np.array(tables)).second).max())
        return GridState(time, patches, *reached), error

    def _stage(self, stage: int, coefficients: Coefficients, map_: Map) -> Floats:
        A, B, D, c = coefficients
        b = self._equation.atoms @ B.T

        def advance(atom: int) -> Floats:
            return self._patches[atom].advance(stage, A, b[atom], D, c)

        return np.array(list(map_(advance, range(len(b)))))
