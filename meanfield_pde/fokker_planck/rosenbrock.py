"""One time step, by the W-method ROS34PW2 of Rang and Angermann (BIT 45, 2005).

A W-method keeps its order (three here, with an embedded two) whatever matrix stands in for the
Jacobian. So the stiff flow along each axis is implicit, while the cross diffusion and the
dependence on Q and R, which are taken afresh at every stage, need no Jacobian at all.
"""

from operator import methodcaller

import numpy as np

from meanfield_pde._arrays import Floats, Integers
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.fokker_planck.fluxes import add_rate, own_fluxes
from meanfield_pde.fokker_planck.implicit import factorize, substitute
from meanfield_pde.fokker_planck.moments import Moments, atom_moments
from meanfield_pde.fokker_planck.state import Map, Patch, State
from meanfield_pde.fokker_planck.stencils import WIDTH
from meanfield_pde.theory.coefficients import Coefficients, MeanField

STAGES = 4
# A step's memory has rows of the grid's size: the masses, the stages, scratch, and the LU factors.
_SCRATCH = 3
_FACTORS = 1 + STAGES + _SCRATCH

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

# The usual change of variables, after which no stage multiplies by the Jacobian.
_INVERSE = np.linalg.inv(_GAMMAS)
_FEEDBACK = -_GAMMA * _INVERSE
_ADVANCE = np.array([*_ALPHA, _THIRD_ORDER]) @ _INVERSE
_DEFECT = np.subtract(_THIRD_ORDER, _SECOND_ORDER) @ _INVERSE


def numbers_per_cell(estimates: int) -> int:
    return _FACTORS + estimates * WIDTH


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
    tau: float,
    A: Floats,
    b: Floats,
    D: Floats,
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
    """Do one stage, and return the moments of the masses that the next one starts from."""
    cells = len(start)
    masses, stages = memory[0], memory[1 : 1 + STAGES]
    scratch = memory[1 + STAGES : _FACTORS].reshape(_SCRATCH * cells)
    factors = memory[_FACTORS:].reshape(len(shape), WIDTH * cells)
    own = own_fluxes(shape, geometry, stencils, A, b, D, tau, mean, spread)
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
    """The size and the moments of the difference between the two orders."""
    difference, size = memory[1 + STAGES], 0.0
    _combine(0.0, start, _DEFECT, memory[1 : 1 + STAGES], len(_DEFECT), difference)
    for cell in range(len(difference)):
        size += abs(difference[cell])
    return size, atom_moments(shape, integrals, difference)


class _AtomStep:
    """One atom's share of each step. Atoms meet only through the coefficients."""

    def __init__(self, u: Floats) -> None:
        self._u = u
        self._pages = np.empty(0)  # kept between steps, since fresh ones cost more than the sums

    def begin(self, patch: Patch, mean: Floats, spread: Floats) -> None:
        self._grid, self._start = grid, start = patch.grid, patch.masses.ravel()
        if len(self._pages) < (size := len(start) * numbers_per_cell(len(mean))):
            self._pages = np.empty(size + size // 4)
        self._memory = self._pages[:size].reshape(-1, len(start))
        tables = grid.shape, grid.geometry, grid.stencils, grid.integrals
        self._fixed = mean, spread, start, *tables, self._memory, np.empty_like(grid.shape)

    def advance(self, stage: int, coefficients: Coefficients, tau: float, dt: float) -> Floats:
        A, B, D = coefficients
        return _advance(stage, _GAMMA * dt, tau, A, B @ self._u, D, *self._fixed)

    def finish(self) -> tuple[Patch, float, Floats]:
        grid = self._grid
        patch = Patch(grid, self._memory[0].reshape(grid.shape).copy())
        return patch, *_defect(self._start, grid.shape, grid.integrals, self._memory)


class Stepper:
    def __init__(self, field: MeanField) -> None:
        self._field = field
        self._atoms = [_AtomStep(u) for u in field.problem.prior.atoms]

    def step(
        self, state: State, coefficients: Coefficients, time: float, map_: Map = map
    ) -> tuple[State, float]:
        """The state at `time`, and the step's error estimate, which is infinite if it blew up.

        `coefficients` are those of `state`.
        """
        problem, moments, dt = self._field.problem, state.moments, time - state.time
        means, spreads = moments.mean_and_spread()
        for a, atom in enumerate(self._atoms):
            atom.begin(state.patches[a], means[a], spreads[a])
        for stage in range(STAGES):
            if stage:
                coefficients = self._field.coefficients(moments.Q, moments.R)
            advance = methodcaller("advance", stage, coefficients, float(problem.tau), dt)
            moments = Moments.pool(problem.prior, list(map_(advance, self._atoms)))
            if not abs(moments.second).max() < 2:
                return state, np.inf
        patches, sizes, tables = zip(*map_(_AtomStep.finish, self._atoms), strict=True)
        in_moments = abs(Moments.pool(problem.prior, tables).second).max()
        return State(time, patches, moments), max(problem.prior.weights @ sizes, in_moments)
