"""The steady states of one estimate and one source, where no constraint holds S = E x².

The equation then gives a = A/D too, and a steady state is a Gibbs density whose Q and S give back
its own A, B and D. For each trial D, the search finds every Q that gives back A and B. What is left
is the excess log(D(Q, S)/D) along each such sheet of solutions, whose roots are the steady states.
"""

import math
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq, root

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.limits import DIVERGED
from meanfield_pde._support.roots import refined, roots
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.errors import RunError

_OVERLAPS = np.linspace(-0.15, 1.15, 14)  # to scan, and further out if the flow leads there
_WIDEST = DIVERGED / 10  # of D/τ, which is about the variance of x
_LOG_STEP = 0.7
_NO_STATE = 50.0  # the excess where no density exists
_ROUNDING = 1e-11  # of the excess, so that a continuum of steady states gives no roots
_MISMATCH = 1e-6  # of the excess at a root; more is a jump between two sheets
_ROUNDS = 30  # of the search for S


def free_states(family: GibbsFamily, tol: float) -> list[GibbsState]:
    """Return all steady states, by increasing E(x − u)². `tol` is that of the prior's rule."""

    def measure() -> tuple[Floats, Booleans]:
        again = [_state(family, each.a, each.b, each.t, each.D) for each in states]
        moments = [(each.overlap.item(), each.second_moment) for each in again]
        return np.array(moments), np.ones(len(states), bool)

    states = _Search(family).states()
    while family.problem.prior.law and family.atoms.refine(measure, tol):
        states = _Search(family).states()
    return sorted(states, key=lambda state: state.second_moment - 2 * state.overlap.item())


def polished_free_state(family: GibbsFamily, near: GibbsState) -> GibbsState:
    """Return the steady state that Newton's method finds from one `near` it, or else that one."""

    def image(moments: Floats) -> GibbsState:
        rates = family.tau, family.strength
        A, B, D, c = family.equation.coefficients(moments[:1], *rates, S=moments[1])
        D = max(D, family.least_variance * abs(A))
        return _state(family, A / D, B / D, c / D, D)

    def residual(moments: Floats) -> Floats:
        state = image(moments)
        return np.asarray(np.append(state.overlap, state.second_moment) - moments)

    try:
        return image(root(residual, np.append(near.overlap, near.second_moment), tol=1e-11).x)
    except RunError:
        return near


class _Search:
    def __init__(self, family: GibbsFamily) -> None:
        self._family = family
        self._coefficients = partial(
            family.equation.coefficients, tau=family.tau, strength=family.strength
        )
        # The least diffusion is added to the true one, so a point mass is the limit of small noise.
        self._least = family.least_variance * family.tau
        self._density, self._sheets = cache(self._gibbs), cache(self._consistent)

    def states(self) -> list[GibbsState]:
        low, high = math.log(self._least / 2), math.log(_WIDEST * self._family.tau)
        grid = np.linspace(low, high, int((high - low) / _LOG_STEP))
        found: list[GibbsState] = []
        for sheet in range(max(len(self._sheets(x)) for x in grid)):
            excess = partial(self._excess, sheet)
            for x in roots(excess, *refined(excess, grid)):
                # In a narrow density, S − Q² is known only to the rounding of S.
                if abs(excess(x)) < _MISMATCH + self._least / math.exp(x) / 100:
                    state = self._sheets(x)[: sheet + 1][-1]
                    found += [] if any(_is_same(state, other) for other in found) else [state]
        return found

    def _excess(self, sheet: int, log_D: float) -> float:
        """Return the excess on the sheet with this index, or on the last if there are fewer."""
        if not (states := self._sheets(log_D)[: sheet + 1]):
            return _NO_STATE
        D = self._coefficients(states[-1].overlap, S=states[-1].second_moment)[2]
        return math.log(D + self._least) - log_D + _ROUNDING

    def _consistent(self, log_D: float) -> list[GibbsState]:
        """Return the densities at this D that give back their A and B, by increasing Q."""
        poll()
        image = cache(partial(self._image, math.exp(log_D)))

        def gain(Q: float) -> float:
            return image(Q).overlap.item() - Q

        grid = _OVERLAPS.tolist()
        try:
            for end, outward in (0, -1), (-1, 1):
                while outward * gain(grid[end]) > 0 and grid[end] ** 2 < _WIDEST:
                    grid = sorted([*grid, 2 * grid[end]])
            return [image(Q) for Q in roots(gain, np.array(grid))]
        except _NoDensity:
            return []

    def _image(self, D: float, overlap: float) -> GibbsState:
        """Return the density for this D and Q, with the S − Q² that it gives back."""
        Q = np.array([overlap])

        def density(log_variance: float) -> GibbsState:
            A, B, _, c = self._coefficients(Q, S=overlap**2 + math.exp(log_variance))
            return self._density(A, B.item(), D, c)

        def excess(log_variance: float) -> float:
            try:
                state = density(log_variance)
            except _NoDensity:  # a wider law may meet a stronger pull
                return 1.0
            variance = max(state.second_moment - state.overlap.item() ** 2, 0)
            return math.log(variance + self._family.least_variance) - log_variance

        x = math.log(D / self._family.tau)
        for stretch in [1, *[2] * _ROUNDS]:  # the first step is exact unless A or B depends on S
            if abs(gap := excess(x)) < _ROUNDING:
                return density(x)
            if excess(further := x + stretch * gap) * gap < -_ROUNDING:
                return density(brentq(excess, x, further))
            x = further
        raise _NoDensity

    def _gibbs(self, A: float, B: float, D: float, c: float) -> GibbsState:
        if c * self._family.potential.far_curvature <= A:
            raise _NoDensity
        # A trial Q may put the peaks far out, where rounding asks for a greater width.
        D = max(D, self._least / 4 * (B / self._family.tau) ** 2)
        return _state(self._family, A / D, np.array([B / D]), c / D, D)


def _state(family: GibbsFamily, a: float, b: Floats, t: float, D: float) -> GibbsState:
    atoms, weights, _ = family.atoms(b)
    u = atoms[:, 0]
    means, variances = family.spreads(a, u * b, t)
    Q = float(weights @ (u * means))
    variance = float(weights @ (variances + (means - Q * u) ** 2))  # S − Q², without cancellation
    return GibbsState(a, b, t, D, np.array([Q]), False, atoms, weights, Q * Q + variance)


def _is_same(state: GibbsState, other: GibbsState) -> bool:
    return bool(np.allclose([state.D / other.D, *state.overlap], [1, *other.overlap], 1e-3, 1e-6))


class _NoDensity(Exception):
    """The drift far out points outward, so the Gibbs form has no integral."""
