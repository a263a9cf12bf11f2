"""One time step, by the W-method ROS34PW2 of Rang and Angermann (BIT 45, 2005).

A W-method keeps its order (three here, with an embedded two) whatever matrix stands in for the
Jacobian. So the stiff flow along each axis is implicit, while the cross diffusion and the
dependence on Q and R, which are taken afresh at every stage, need no Jacobian at all.
"""

from operator import methodcaller

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.fokker_planck.fluxes import add_rate, own_fluxes
from meanfield_pde.fokker_planck.implicit import factorize, substitute
from meanfield_pde.fokker_planck.moments import Moments, atom_moments
from meanfield_pde.fokker_planck.state import Map, Patch, State
from meanfield_pde.fokker_planck.stencils import WIDTH
from meanfield_pde.theory.coefficients import Coefficients, MeanField

STAGES = 4
_SCRATCH = 3  # the most that a kernel needs, in units of the masses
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
    """A step's working memory: the LU factors of each axis, the stages, their sum and scratch."""
    return estimates * WIDTH + STAGES + 1 + _SCRATCH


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


class _AtomStep:
    """One atom's share of each step. Atoms meet only through the coefficients."""

    def __init__(self, u: Floats) -> None:
        self.u = u
        self._memory = np.empty(0)  # kept between steps, since fresh pages cost more than the sums

    def begin(self, patch: Patch, mean: Floats, spread: Floats) -> None:
        self.grid, self.start, self.mean, self.spread = (
            patch.grid,
            patch.masses.ravel(),
            mean,
            spread,
        )
        cells, k = len(self.start), len(mean)
        if len(self._memory) < (size := cells * numbers_per_cell(k)):
            self._memory = np.empty(size + size // 4)
        rows = self._memory[:size].reshape(-1, cells)
        self.masses, self.stages = rows[0], rows[1 : 1 + STAGES]
        self.scratch = rows[1 + STAGES : -k * WIDTH].ravel()
        self._factor_space = rows[-k * WIDTH :].reshape(k, -1)
        self.masses[:] = self.start

    def advance(self, stage: int, coefficients: Coefficients, tau: float, dt: float) -> Floats:
        """Do one stage, and return the moments of the masses that the next one starts from."""
        (A, B, D), grid, mean, s = coefficients, self.grid, self.mean, _GAMMA * dt
        shape, geometry, stencils = grid.shape, grid.geometry, grid.stencils
        own = own_fluxes(shape, geometry, stencils, A, B @ self.u, D, tau, mean, self.spread)
        if stage == 0:
            self.factors = []
            for i, space in enumerate(self._factor_space):
                lines = factorize(shape, geometry, stencils, own, A, mean, s, i, space)
                self.factors.append(space[: shape[i] * WIDTH * lines].reshape(-1, WIDTH, lines))
        increment = self.stages[stage]
        _combine(0.0, self.start, _FEEDBACK[stage], self.stages, stage, increment)
        add_rate(shape, stencils, own, A, D, mean, self.masses, s, increment, self.scratch)
        for band in self.factors:
            substitute(band, increment, self.scratch)
        _combine(1.0, self.start, _ADVANCE[stage], self.stages, stage + 1, self.masses)
        return atom_moments(shape, grid.integrals, self.masses)

    def finish(self) -> tuple[Patch, float, Floats]:
        """The new patch, and the size and the moments of the difference between the two orders."""
        patch, difference = (
            Patch(self.grid, self.masses.reshape(self.grid.shape).copy()),
            self.masses,
        )
        _combine(0.0, self.start, _DEFECT, self.stages, STAGES, difference)
        moments = atom_moments(self.grid.shape, self.grid.integrals, difference)
        return patch, np.abs(difference, out=difference).sum(), moments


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
            advance = methodcaller("advance", stage, coefficients, problem.tau, dt)
            moments = Moments.pool(problem.prior, list(map_(advance, self._atoms)))
            if not abs(moments.second).max() < 2:
                return state, np.inf
        patches, sizes, tables = zip(*map_(_AtomStep.finish, self._atoms), strict=True)
        in_moments = abs(Moments.pool(problem.prior, tables).second).max()
        return State(time, patches, moments), max(problem.prior.weights @ sizes, in_moments)
