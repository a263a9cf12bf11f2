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


@kernel
def _add_stages(weights: Floats, stages: Floats, count: int, out: Floats) -> None:
    for stage in range(count):
        weight = weights[stage]
        for cell in range(len(out)):
            out[cell] += weight * stages[stage, cell]


class _AtomStep:
    """One atom's share of a step. Atoms meet only through the coefficients."""

    def __init__(self, patch: Patch, u: Floats, mean: Floats, spread: Floats) -> None:
        self.grid, self.u, self.mean, self.spread = patch.grid, u, mean, spread
        self.start = self.masses = patch.masses.ravel()
        self.stages = np.zeros((STAGES, len(self.start)))
        self.factors = np.empty((len(mean), WIDTH * len(self.start)))

    def advance(self, stage: int, coefficients: Coefficients, tau: float, dt: float) -> Floats:
        """Do one stage, and return the moments of the masses that the next one starts from."""
        (A, B, D), grid, mean, s = coefficients, self.grid, self.mean, _GAMMA * dt
        shape, geometry, stencils = grid.shape, grid.geometry, grid.stencils
        own = own_fluxes(shape, geometry, stencils, A, B @ self.u, D, tau, mean, self.spread)
        if stage == 0:
            factorize(shape, geometry, stencils, own, A, mean, s, self.factors)
        increment = self.stages[stage]
        _add_stages(_FEEDBACK[stage], self.stages, stage, increment)
        add_rate(shape, stencils, own, A, D, mean, self.masses, s, increment)
        substitute(shape, self.factors, increment)
        self.masses = self.start.copy()
        _add_stages(_ADVANCE[stage], self.stages, stage + 1, self.masses)
        return atom_moments(shape, grid.integrals, self.masses)

    def defect(self) -> tuple[float, Floats]:
        """The size and the moments of the difference between the two orders."""
        difference = np.zeros(len(self.start))
        _add_stages(_DEFECT, self.stages, STAGES, difference)
        moments = atom_moments(self.grid.shape, self.grid.integrals, difference)
        return abs(difference).sum(), moments


def step(
    field: MeanField, state: State, coefficients: Coefficients, time: float, map_: Map
) -> tuple[State, float]:
    """The state at `time`, and the step's error estimate, which is infinite after an overflow.

    `coefficients` are those of `state`.
    """
    prior, tau, dt = field.problem.prior, field.problem.tau, time - state.time
    atoms = list(map(_AtomStep, state.patches, prior.atoms, *state.moments.mean_and_spread()))
    moments = state.moments
    for stage in range(STAGES):
        if stage:
            coefficients = field.coefficients(moments.Q, moments.R)
        advance = methodcaller("advance", stage, coefficients, tau, dt)
        moments = Moments.pool(prior, list(map_(advance, atoms)))
        if not abs(moments.second).max() < 2:
            return state, np.inf
    sizes, tables = zip(*map_(_AtomStep.defect, atoms), strict=True)
    error = max(prior.weights @ sizes, abs(Moments.pool(prior, tables).second).max())
    patches = [Patch(atom.grid, atom.masses.reshape(atom.grid.shape)) for atom in atoms]
    return State(time, patches, moments), error
