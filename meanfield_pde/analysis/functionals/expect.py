"""`expect`: the mean of any function of an estimate's coordinate and its source's entry."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.interrupts import interruptible
from meanfield_pde.analysis.functionals.distributions import (
    BOOLE,
    CELLS,
    EVEN,
    TO_POWERS,
    Laws,
    quartics,
)
from meanfield_pde.analysis.functionals.law_given_u import COARSEST
from meanfield_pde.analysis.functionals.over_sweeps import at_each_point
from meanfield_pde.analysis.functionals.samples import Samples
from meanfield_pde.analysis.functionals.simpson import inner_points, integrals
from meanfield_pde.analysis.functionals.slices import SlicedPrior, Slices
from meanfield_pde.analysis.functionals.state import Measured, State, converged
from meanfield_pde.analysis.functionals.stored_states import StoredStates, has_runs, require_law
from meanfield_pde.errors import InputError
from meanfield_pde.model.entries import SLAB
from meanfield_pde.model.formulas import Formula
from meanfield_pde.model.functions import function_name

Function = Callable[[Floats, Floats], Floats]

_TOLERANCE = 2e-4  # of one panel against E|g|, at the coarsest resolution
_OF_THE_INNER = 0.1  # so that the integrals over x are smooth in u
_FEWEST_PANELS, _MOST_PANELS = 24, 400  # over u, before any is halved
_TAILS = np.array([1e-11, 1e-8, 1e-6])
_HEAVIEST = 2e-3  # probability of a panel in x, so that no narrow window of g falls between points


def expect(
    result: xr.Dataset, g: Callable[..., Any] | str, source: int | None = None
) -> xr.Dataset:
    """Compute E g(x, u), where x is an estimate's coordinate and u its source's entry.

    Parameters
    ----------
    result : Dataset
        From `solve`, `steady_states` or `optimize`, or a sweep of one. Runs of SGD give the mean
        over their coordinates and runs, at their last time.
    g : function or str
        g(x, u) on arrays, or a formula in `x` and `u`, such as "abs(x - u) > 0.1". It may jump.
        x keeps its sign, so an estimate that has found −u is far from u.
    source : int, optional
        Whose entry u is, counted from 1. By default the one that `recovery` matches.

    Returns
    -------
    Dataset
        `value` and its `error`, along `time` or `branch` and `estimate`. The error of runs is
        three standard errors.
    """
    result, function = require_law(result, "result"), _checked(g)

    def compute(point: xr.Dataset) -> xr.Dataset:
        if has_runs(point):
            return Samples(point, source).expect(function)
        sources = (states := StoredStates(point)).sources(source)[0]
        both = states.each(
            lambda state, *at: converged(partial(_mean, function, state, sources[at]))
        )
        value, error = np.reshape(both, (*states.shape, 2)).transpose(2, 0, 1)
        return states.labelled({"value": value, "error": error})

    with interruptible("expect"):
        return at_each_point("expect", result, {"g": g, "source": source}, compute)


def _checked(g: Any) -> Function:
    """Return g as a function of two arrays of one shape, which refuses what it cannot use."""
    if not (isinstance(g, str) or callable(g)):
        raise refusal("g", g, 'give a function g(x, u), or a formula such as "(x - u)^2"')
    function = Formula("g", g, ("x", "u")) if isinstance(g, str) else g
    name, trial = repr(g) if isinstance(g, str) else function_name(g), np.array([0.3, 0.7])
    try:
        with np.errstate(all="ignore"):
            function(trial.copy(), trial.copy())
    except Exception:  # the user's code may raise anything, as an `if` on an array does
        function = np.vectorize(function, [float])

    def checked(x: Floats, u: Floats) -> Floats:
        x, u = np.broadcast_arrays(x, u)
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(function(x.flatten(), u.flatten()))
            values = np.broadcast_to(values.astype(float, casting="same_kind"), x.size)
        except Exception as error:
            fault = f"g = {name} fails with {type(error).__name__} ({error})"
            raise InputError(f"{fault}: give a function that maps x and u to a real.") from error
        if not np.isfinite(values).all():
            at = np.isfinite(values).argmin()
            where = f"x = {x.flat[at]:.6g}, u = {u.flat[at]:.6g}"
            raise InputError(f"g = {name} gives {values[at]} at {where}: make it finite there.")
        return values.reshape(x.shape)

    return checked


def _mean(g: Function, state: State, source: int, resolution: float, judged: bool) -> Measured:
    """Return E g by adaptive rules: over x in each slice, and over the slices of a slab."""
    prior, tolerance = state.sliced(source, resolution), _TOLERANCE * (COARSEST / resolution) ** 8
    given = partial(_given_slices, g, state, resolution, judged, tolerance)
    total = np.zeros(4)
    if len((slices := prior.point_masses()).values):
        total += given(slices) @ slices.weights
    if (slab := prior.slab) is not None:

        def weighted(u: Floats, _: Integers | None = None) -> Floats:
            slices = prior.slab_slices(u.ravel())
            slices = slices._replace(weights=(density := slab.density(u.ravel())) / u.size)
            return np.reshape(given(slices) * (density + 1e-300), (4, *u.shape))

        low, high = _first_panels(prior)
        values = weighted(inner_points(low, high))
        size = total[1] + (high - low) @ values[1] @ BOOLE
        parts, errors = integrals(weighted, low, high, values, np.full(len(low), tolerance * size))
        total += parts.sum(axis=1) + np.array([0, 0, errors.sum(), 0])
    value, size, error, doubt = total[:, None]
    return Measured(value, size, error, doubt)


def _first_panels(prior: SlicedPrior) -> tuple[Floats, Floats]:
    assert prior.slab is not None
    tails = prior.slab.quantile(np.concatenate([_TAILS, 1 - _TAILS[::-1]]))
    count = np.clip(prior.slab.extent(SLAB) / (2.5 * prior.panel), _FEWEST_PANELS, _MOST_PANELS)
    cuts = np.unique([*tails, 0, *np.linspace(tails[2], tails[3], 2 * int(count / 2))])
    return cuts[:-1], cuts[1:]


def _given_slices(
    g: Function, state: State, resolution: float, judged: bool, tolerance: float, slices: Slices
) -> Floats:
    """Return (4, slice): E g, E|g|, the quadrature's error, and the solver's."""
    mixtures = state.given(slices, resolution, judged=judged)
    scale = float(not state.is_zero)
    doubt = np.zeros(len(slices.values))
    if judged:
        x, u = inner_points(*mixtures.laws.x[:, ::CELLS].T), slices.values[mixtures.laws.owner]
        doubt = state.doubt(mixtures, g(scale * x, u[:, None]))
    laws = _lightened(mixtures.laws, slices.weights)
    low, high, u = laws.x[:, 0], laws.x[:, -1], slices.values[laws.owner, None]
    c0, c1, c2, c3, _ = (TO_POWERS @ laws.density.T)[..., None]

    def integrands(x: Floats, panels: Integers) -> Floats:
        s = (x - low[panels, None]) / (high - low)[panels, None]
        density = c0[panels] + s * (c1[panels] + s * (c2[panels] + s * c3[panels]))
        values = g(scale * x, u[panels]) * density
        return np.array([values, abs(values)])

    values = integrands(inner_points(low, high), np.arange(len(low)))
    size = np.average(laws.sums(values[1] @ BOOLE * laws.widths), weights=slices.weights + 1e-300)
    tolerances = np.full(len(low), _OF_THE_INNER * tolerance * size)
    parts, errors = integrals(integrands, low, high, values, tolerances)
    return np.array([*map(laws.sums, (*parts, errors)), doubt])


def _lightened(laws: Laws, weights: Floats) -> Laws:
    """Return the mixtures with their panels halved until none has a large probability."""
    while True:
        is_heavy = (laws.below[:, -1] - laws.below[:, 0]) * weights[laws.owner] > _HEAVIEST
        if not (is_heavy := is_heavy & (laws.widths > 1e-12)).any():
            return laws
        places = np.cumsum(np.append(0, 1 + is_heavy))
        x, below = (np.repeat(each, 1 + is_heavy, axis=0) for each in (laws.x, laws.below))
        for half in 0, 1:
            rows, shares = places[:-1][is_heavy] + half, (half + EVEN) / 2
            x[rows], below[rows] = quartics(x[rows], shares), quartics(below[rows], shares)
        laws = laws._replace(x=x, below=below, starts=places[laws.starts])
