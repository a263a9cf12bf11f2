"""One time step, by the W-method ROS34PW2 of Rang and Angermann (BIT 45, 2005).

For the masses y with the rate f(t, y), a step of length h has the stages

    (I − γ h W) k_i = h f(t + α_i h, y + Σ_j<i α_ij k_j) + h W Σ_j<i γ_ij k_j

and ends at y + Σ b_i k_i. It keeps its order (three here, with an embedded two) whatever matrix W
stands in for the Jacobian. So the stiff flow along each axis is implicit, while the cross diffusion
and the dependence on t, Q and R, which are taken afresh at every stage, need no Jacobian at all.
"""

from math import isfinite, nextafter

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.fluxes import add_rate, own_fluxes
from meanfield_pde.density.grid.implicit import factorize, substitute
from meanfield_pde.density.grid.moments import atom_moments, pooled
from meanfield_pde.density.grid.state import GridState, Map, Patch
from meanfield_pde.density.grid.stencils import WIDTH
from meanfield_pde.equations.protocol import Coefficients, Equation

STAGES = 4
# A step's memory has rows of the grid's size: the masses, the stages, scratch, and the LU factors.
_SCRATCH = 3
_FACTORS = 1 + STAGES + _SCRATCH
_STATES = 6  # copies of the masses that are alive at once, outside a step

_GAMMA = 0.435866521508459
_ALPHA = [
    [0.87173304301691801, 0, 0, 0],
    [0.84457060015369423, -0.11299064236484185, 0, 0],
    [0, 0, 1, 0],
]
_GAMMAS = [
    [_GAMMA, 0, 0, 0],
    [-0.87173304301691801, _GAMMA, 0, 0],
    [-0.90338057013044082, 0.054180672388095326, _GAMMA, 0],
    [0.24212380706095346, -1.2232505839045147, 0.54526025533510214, _GAMMA],
]
_THIRD_ORDER = [0.24212380706095346, -1.2232505839045147, 1.5452602553351020, _GAMMA]
_SECOND_ORDER = [0.37810903145369372, -0.096042292212423178, 0.5, 0.2179332607542295]

_STAGE_TIMES = [0.0, *np.array(_ALPHA).sum(axis=1).tolist()]

# The usual change of variables, after which no stage multiplies by the Jacobian.
_INVERSE = np.linalg.inv(_GAMMAS)
_FEEDBACK = -_GAMMA * _INVERSE
_ADVANCE = np.array([*_ALPHA, _THIRD_ORDER]) @ _INVERSE
_DEFECT = np.subtract(_THIRD_ORDER, _SECOND_ORDER) @ _INVERSE


def _rows_of_memory(axes: int) -> int:
    return _FACTORS + axes * WIDTH


def bytes_per_cell(axes: int) -> int:
    return 8 * (_rows_of_memory(axes) + _STATES)


@kernel
def _combine(
    share: float, start: Floats, weights: Floats, stages: Floats, count: int, out: Floats
) -> None:
    """out = share · start + the weighted sum of the first `count` stages."""
    for cell in range(len(out)):
        out[cell] = share * start[cell]
    for stage in range(count):
        weight = weights[stage]
        for cell in range(len(out)):
            out[cell] += weight * stages[stage, cell]


@kernel
def _advance(
    stage: int,
    s: float,
    A: Floats,
    b: Floats,
    D: Floats,
    c: Floats,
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
    _combine(0.0, start, _FEEDBACK[stage], stages, stage, stages[stage])
    add_rate(
        shape, stencils, own, A, D, mean, masses if stage else start, s, stages[stage], scratch
    )
    for i in range(len(shape)):
        if stage == 0:
            lines[i] = factorize(shape, geometry, stencils, own, A, mean, s, i, factors[i])
        band = factors[i][: shape[i] * WIDTH * lines[i]].reshape(shape[i], WIDTH, lines[i])
        substitute(band, stages[stage], scratch)
    _combine(1.0, start, _ADVANCE[stage], stages, stage + 1, masses)
    return atom_moments(shape, integrals, masses)


@kernel
def _defect(
    start: Floats, shape: Integers, integrals: Floats, memory: Floats
) -> tuple[float, Floats]:
    """The size and the moments of the difference between the two orders.

    The arguments are those of `_advance`, after its last stage.
    """
    difference, size = memory[1 + STAGES], 0.0
    _combine(0.0, start, _DEFECT, memory[1 : 1 + STAGES], len(_DEFECT), difference)
    for cell in range(len(difference)):
        size += abs(difference[cell])
    return size, atom_moments(shape, integrals, difference)


class PatchStep:
    """One patch's share of each step. Patches meet only through the coefficients."""

    def __init__(self) -> None:
        self._pages = np.empty(0)  # kept between steps, since fresh ones cost more than the sums

    def begin(self, patch: Patch, mean: Floats, spread: Floats, dt: float) -> None:
        self._grid, self._start = grid, start = patch.grid, patch.masses.ravel()
        if len(self._pages) < (size := len(start) * _rows_of_memory(len(mean))):
            self._pages = np.empty(size + size // 4)
        self._memory, self._s = self._pages[:size].reshape(-1, len(start)), _GAMMA * dt
        tables = grid.shape, grid.geometry, grid.stencils, grid.integrals
        self._fixed = mean, spread, start, *tables, self._memory, np.empty_like(grid.shape)

    def advance(self, stage: int, A: Floats, b: Floats, D: Floats, c: Floats) -> Floats:
        return _advance(stage, self._s, A, b, D, c, *self._fixed)

    def finish(self) -> tuple[Patch, float, Floats]:
        """The patch after the step, and the size and the moments of its error."""
        grid = self._grid
        patch = Patch(grid, self._memory[0].reshape(grid.shape).copy())
        return patch, *_defect(self._start, grid.shape, grid.integrals, self._memory)


class Stepper:
    def __init__(self, equation: Equation, importance: Floats | None = None) -> None:
        """`importance` (atom,) is the share of each in a step's error, by default its weight."""
        self._equation = equation
        self._importance = equation.weights if importance is None else importance
        self._patches = [PatchStep() for _ in equation.weights]

    def step(
        self, state: GridState, coefficients: Coefficients, time: float, map_: Map = map
    ) -> tuple[GridState, float]:
        """As `DensityMethod.step`."""
        equation, moments, dt = self._equation, state.moments, time - state.time
        means, spreads = state.mean_and_spread()
        for atom, patch in enumerate(self._patches):
            patch.begin(state.patches[atom], means[atom], spreads[atom], dt)
        last = nextafter(time, -np.inf)  # at a breakpoint, the coefficients are the next step's
        for stage, share in enumerate(_STAGE_TIMES):
            if stage:
                coefficients = equation.coefficients(min(state.time + share * dt, last), moments)
            by_atom = self._stage(stage, coefficients, map_)
            moments = pooled(equation, by_atom)
            if not (isfinite(moments.second[0, 0]) and equation.invariant_error(moments) < 1):
                return state, np.inf
        patches, sizes, tables = zip(*map_(PatchStep.finish, self._patches), strict=True)
        error = max(self._importance @ sizes, abs(pooled(equation, np.array(tables)).second).max())
        return GridState(time, patches, moments, by_atom), error

    def _stage(self, stage: int, coefficients: Coefficients, map_: Map) -> Floats:
        A, B, D, c = coefficients
        b = self._equation.atoms @ B.T

        def advance(atom: int) -> Floats:
            return self._patches[atom].advance(stage, A, b[atom], D, c)

        return np.array(list(map_(advance, range(len(b)))))
