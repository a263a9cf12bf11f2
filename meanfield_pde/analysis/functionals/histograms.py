"""The distances between two results of which one holds runs, on the bins of their histograms."""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.comparison.zeros import uncounted_zeros
from meanfield_pde.analysis.functionals.distributions import EVEN, Mixtures, distances, mixed
from meanfield_pde.analysis.functionals.law_given_u import COARSEST
from meanfield_pde.analysis.functionals.point_mass import POINT
from meanfield_pde.analysis.functionals.state import Judged, State
from meanfield_pde.analysis.functionals.stored_states import Axes, StoredStates
from meanfield_pde.errors import InputError

_RESOLUTION = 2 * COARSEST
# For the two distances. Noise adds 0.8 on average, and W₁ feels fewer of its modes.
_STANDARD_ERRORS = np.array([1.6, 2.5])[:, None, None, None]


class _Binned(NamedTuple):
    """Distribution functions (time, estimate, group, edge): pooled, and then given each atom.

    They leave out the point mass at 0, which is in `zeros` (time, estimate, group, 1).
    """

    below: Floats
    zeros: Floats
    errors: Floats  # (2, time, estimate, group): as the two distances


def histogram_distances(a: Axes, b: Axes, is_given_u: bool) -> tuple[Floats, Floats]:
    """Return the distances (name, time, estimate) and their errors. `b` may have only one time."""
    with_runs = [side.result for side in (a, b) if not isinstance(side, StoredStates)]
    for result in with_runs:
        is_whole = {"counts", "rows", "edge"} <= {*result.variables}
        if not is_whole or result["counts"].sizes.get("x") != result["edge"].size - 1:
            raise InputError(
                "The runs lack their histograms: give them whole, with counts and rows."
            )
    edges, prior = with_runs[0]["edge"].to_numpy(), a.problem.prior
    if not np.array_equal(edges, with_runs[-1]["edge"]):
        raise InputError("a and b have different bins: make both sets of runs on the same ones.")
    # A class of rows would blur u.
    atoms = prior.atoms if is_given_u and prior.law is None else prior.atoms[:0]
    counts_zeros = "zero_counts" in with_runs[0]
    ours, theirs = (
        _of_theory(side, edges, atoms, counts_zeros)
        if isinstance(side, StoredStates)
        else _of_runs(side, atoms)
        for side in (a, b)
    )
    apart, of_zeros = ours.below - theirs.below, ours.zeros - theirs.zeros
    if any(map(uncounted_zeros, with_runs)):  # they lie in a bin, so the other side's join them
        apart, of_zeros = apart + of_zeros * (edges > 0), 0 * of_zeros
    values = _lengths(apart, of_zeros, edges)
    on_wider_bins = [_lengths(apart[..., i::2], of_zeros, edges[i::2]) for i in (0, 1)]
    errors = ours.errors + theirs.errors + abs(on_wider_bins - values).max(axis=0)

    def by_name(table: Floats) -> Floats:
        given_u = table[..., 1:] @ prior.weights if len(atoms) else table[:0, ..., 0]
        return np.concatenate([table[..., 0], given_u])

    return by_name(values), by_name(errors)


def _lengths(apart: Floats, of_zeros: Floats, edges: Floats) -> Floats:
    """Return the total variation and W₁, from the differences of two `_Binned`."""
    masses = np.diff(apart, prepend=0, append=-of_zeros)
    variation = (abs(masses).sum(axis=-1) + abs(of_zeros[..., 0])) / 2
    shares = np.clip(edges[1:] / np.diff(edges), 0, 1)  # of each bin, above 0
    sides = [
        abs(each + of_zeros) * shares + abs(each) * (1 - shares)
        for each in (apart[..., 1:], apart[..., :-1])
    ]
    return np.array([variation, (sides[0] + sides[1]) / 2 @ np.diff(edges)])


def _of_runs(side: Axes, atoms: Floats) -> _Binned:
    counts = side.array("counts", "run", "time", "estimate", "atom", "x")
    zeros = 0 * counts[..., :1]
    if "zero_counts" in side.result:
        zeros = side.array("zero_counts", "run", "time", "estimate", "atom", "x")
    counts = np.concatenate([counts, zeros], axis=-1)  # as a last bin
    edges, rows = side.array("edge", "edge"), side.array("rows", "run", "atom")
    order = abs(atoms[:, None] - side.problem.prior.atoms).sum(2).argmin(1) if len(atoms) else []
    counts = np.concatenate([counts.sum(3, keepdims=True), counts[:, :, :, order]], axis=3)
    rows = np.column_stack([rows.sum(1), rows[:, order]]).clip(1)[:, None, None, :, None]
    masses, runs = counts / rows, len(counts)
    outside = 1 - masses.sum(axis=-1, keepdims=True)  # on which side is not known
    below = np.cumsum(np.concatenate([outside / 2, masses[..., :-1]], axis=-1), axis=-1)

    def standard_error(shares: Floats) -> Floats:
        """Return the larger of what the rows and the runs show. Runs differ in their Q."""
        mean = shares.mean(axis=0)
        variance = np.maximum(abs(mean * (1 - mean)) / rows.mean(0), shares.var(0, ddof=runs > 1))
        return np.asarray(np.sqrt(variance / runs))

    with_zeros = standard_error(below + masses[..., -1:] * (edges > 0))
    noise = standard_error(masses).sum(axis=-1) / 2, np.trapezoid(with_zeros, edges)
    unplaced = np.multiply.outer([1, np.ptp(edges)], outside.mean(axis=0)[..., 0])
    return _Binned(
        below.mean(axis=0),
        masses[..., -1:].mean(axis=0),
        _STANDARD_ERRORS * np.array(noise) + unplaced,
    )


def _of_theory(states: StoredStates, edges: Floats, atoms: Floats, counts_zeros: bool) -> _Binned:
    """Return the theory on the runs' bins. X = 0 lies in a bin, unless they count zeros apart."""

    def below_at(places: Floats, mixtures: Mixtures) -> Floats:
        x = places[:, None] + 0 * EVEN
        groups = len(mixtures.starts) - 1
        laws = mixtures.on(np.tile(x, (groups, 1)), len(x) * np.arange(groups + 1))
        return laws.below[:, 0].reshape(groups, len(x))

    def measure(state: State, *_: int) -> tuple[Floats, Floats, Floats]:
        parts = [state.pooled(_RESOLUTION, judged=True)]
        if len(atoms):
            runs = (state.at(run, atoms, _RESOLUTION) for run in (state.best, state.witness))
            parts.append(Judged(*mixed(*runs)))
        below, ends = (
            np.vstack([below_at(places, Mixtures.each(part.laws)) for part in parts])
            for places in (edges, np.array([0, POINT]))
        )
        zeros = np.diff(ends) * state.has_point_mass
        if state.is_zero and counts_zeros:
            zeros = zeros + 1
        return (
            below - zeros * (edges > 0),
            zeros,
            np.hstack([state.error_in(distances, part) for part in parts]),
        )

    below, zeros, errors = map(np.array, zip(*states.each(measure), strict=True))
    errors = errors.swapaxes(0, 1).reshape(2, *states.shape, -1)
    return _Binned(
        below.reshape(*states.shape, -1, len(edges)), zeros.reshape(*states.shape, -1, 1), errors
    )
