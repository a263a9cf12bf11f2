"""The steady states of one estimate and one source, where no constraint holds S = E x².

The equation then gives a = A/D too, so Q and the variance V = S − Q² give a Gibbs density. It is a
steady state if it has that Q and that V. For each trial V, the search finds every Q that comes
back. What is left is the excess log(V′/V) along each such sheet of solutions, whose roots are the
steady states.
"""

import math
from copy import copy
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import root

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.limits import DIVERGED
from meanfield_pde._support.roots import refined, roots
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.errors import RunError

_OVERLAPS = np.sinh(np.arange(-9.5, 10) / 3) / 3  # to scan, and further out if the flow leads there
_WIDEST = DIVERGED / 10  # of the variances
_LOG_STEP = 1.0
_NO_STATE = 50.0  # the excess where no density exists
_ROUNDING = 1e-11  # of the excess, so that a continuum of steady states gives no roots
_MISMATCH = 1e-6  # of the excess at a root; more is a jump between two sheets
# A scan under rough cubature only gives starts for Newton's method, and must not chase its noise.
_ROUGH_MISMATCH, _ROUGH_PLACE, _ROUGH_HALVINGS = 0.05, 1e-3, 3
_EXACT_PLACE = 1e-13
_FAR = 1e3  # times the size of x: how far out a trial density's peaks may lie
_NO_PULL = 1e-9  # an A that is rounding, in units of D/S


class _Image(NamedTuple):
    """The Gibbs density of the coefficients at some Q and V."""

    state: GibbsState
    log_variance: float
    is_exact: bool  # if not, the drift far out pointed outward, and this density stands in


def free_states(family: GibbsFamily, tol: float) -> list[GibbsState]:
    """Return all steady states, by increasing E(x − u)². `tol` is that of the prior's rule."""

    def measure() -> tuple[Floats, Booleans]:
        again = [_density(family, each.a, each.b, each.t, each.D)[0] for each in states]
        moments = [(each.overlap.item(), each.second_moment) for each in again]
        return np.array(moments), np.ones(len(states), bool)

    states = _states(family)
    while family.problem.prior.law and family.atoms.refine(measure, tol):
        states = _states(family)
    return sorted(states, key=lambda state: state.second_moment - 2 * state.overlap.item())


def polished_free_state(family: GibbsFamily, near: GibbsState) -> GibbsState:
    """Return the steady state that Newton's method finds from one `near` it, or else that one."""
    _, log_variance = _density(family, near.a, near.b, near.t, near.D)
    return _polished(family, near.overlap.item(), log_variance) or near


def _states(family: GibbsFamily) -> list[GibbsState]:
    rough = copy(family)
    if is_rough := family.equation.algorithm.cubature is not None:
        rough.equation = family.equation.at_resolution(1.0)
    sheets = cache(partial(_consistent, rough))

    def excess(sheet: int, log_variance: float) -> float:
        """Return the excess on the sheet with this index, or on the last if there are fewer."""
        if not (images := sheets(log_variance)[: sheet + 1]):
            return _NO_STATE
        return images[-1].log_variance - log_variance + _ROUNDING

    low, high = math.log(family.least_variance / 2), math.log(_WIDEST)
    grid, found = np.linspace(low, high, int((high - low) / _LOG_STEP)), list[GibbsState]()
    for sheet in range(max(len(sheets(x)) for x in grid)):
        on_sheet = partial(excess, sheet)
        if is_rough:
            places = roots(on_sheet, *refined(on_sheet, grid, _ROUGH_HALVINGS), xtol=_ROUGH_PLACE)
        else:
            places = roots(on_sheet, *refined(on_sheet, grid))
        for x in places:
            if abs(on_sheet(x)) > (_ROUGH_MISMATCH if is_rough else _mismatch(family, x)):
                continue
            image = sheets(x)[: sheet + 1][-1]
            state = _polished(family, image.state.overlap.item(), x) if is_rough else image.state
            if state and image.is_exact and not any(_is_same(state, other) for other in found):
                found.append(state)
    return found


def _mismatch(family: GibbsFamily, log_variance: float) -> float:
    """Return the excess that a root may have. A small V is known only to the rounding of S."""
    return _MISMATCH + family.least_variance / math.exp(log_variance) / 100


def _consistent(family: GibbsFamily, log_variance: float) -> list[_Image]:
    """Return the densities at this V that give back their Q, by increasing Q."""
    poll()
    image = cache(partial(_image, family, log_variance))

    def gain(Q: float) -> float:
        return image(Q).state.overlap.item() - Q

    grid = _OVERLAPS.tolist()
    for end, outward in (0, -1), (-1, 1):
        while outward * gain(grid[end]) > 0 and grid[end] ** 2 < _WIDEST:
            grid = sorted([*grid, 4 * grid[end]])
    width = math.exp(min(log_variance, 0) / 2)
    xtol = _ROUGH_PLACE * width if family.equation.algorithm.cubature else _EXACT_PLACE
    return [image(Q) for Q in roots(gain, np.array(grid), xtol=xtol)]


def _polished(family: GibbsFamily, overlap: float, log_variance: float) -> GibbsState | None:
    def residual(at: Floats) -> Floats:
        image = _image(family, min(at[1], 2 * math.log(_WIDEST)), at[0])
        return np.array([image.state.overlap.item() - at[0], image.log_variance - at[1]])

    try:  # the differences span the rounding of a narrow density's V
        found = root(residual, [overlap, log_variance], tol=1e-11, options={"eps": 1e-10})
        image = _image(family, found.x[1], found.x[0])
    except RunError:
        return None
    cubature = family.equation.algorithm.cubature
    allowed = _mismatch(family, found.x[1]) + (10 * cubature.roughness if cubature else 0)
    return image.state if image.is_exact and abs(found.fun).max() < allowed else None


def _image(family: GibbsFamily, log_variance: float, overlap: float) -> _Image:
    S = overlap**2 + math.exp(log_variance)
    A, B, D, c = family.equation.coefficients(np.array([overlap]), family.tau, family.strength, S)
    if not np.isfinite([A, *B, D]).all():  # the rule overflows so far out, where nothing is steady
        A, B, D = math.inf, np.zeros(1), family.tau
    # The least diffusion is added to the true one, so a point mass is the limit of small noise.
    D += family.least_variance * family.tau
    ceiling = c * family.potential.far_curvature if c else 0.0
    pull, reach = ceiling - A, abs(B.item()) * family.problem.prior.reach
    is_held = c > 0 and reach < c * family.potential.far_slope  # by a φ like L1's alone
    least = max(_NO_PULL * D / (1 + S), 0 if is_held else reach / (_FAR * (1 + S**0.5)))
    A = min(A, ceiling - least)
    # A trial Q may put the peaks far out, where rounding asks for a greater width.
    D = max(D, family.least_variance / 4 * B.item() ** 2 / max(pull, least, family.tau))
    is_exact = pull >= least or (is_held and pull > -least)
    return _Image(*_density(family, A / D, B / D, c / D, D), is_exact)


def _density(
    family: GibbsFamily, a: float, b: Floats, t: float, D: float
) -> tuple[GibbsState, float]:
    """Return a Gibbs density, and the logarithm of its V."""
    atoms, weights, _ = family.atoms(b)
    u = atoms[:, 0]
    means, variances = family.spreads(a, u * b, t)
    Q = float(weights @ (u * means))
    variance = float(weights @ (variances + (means - Q * u) ** 2))  # S − Q², without cancellation
    state = GibbsState(a, b, t, D, np.array([Q]), False, atoms, weights, Q * Q + variance)
    return state, math.log(max(variance, family.least_variance))


def _is_same(state: GibbsState, other: GibbsState) -> bool:
    return bool(np.allclose([state.D / other.D, *state.overlap], [1, *other.overlap], 1e-3, 1e-6))
