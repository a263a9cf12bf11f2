"""The law of one estimate's coordinate given any row u, as finely as a resolution asks."""

from functools import cached_property, partial
from typing import Protocol

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.algorithms.equation import LEAST_WIDTH
from meanfield_pde.analysis.functionals.distributions import CELLS, Laws, in_panels
from meanfield_pde.density.mixture.interpolant import Interpolant, Straightening
from meanfield_pde.density.mixture.nodes import Nodes
from meanfield_pde.density.mixture.quantiles import CellParts
from meanfield_pde.density.results.history import stored_history
from meanfield_pde.equilibrium.gibbs_kernels import gibbs_rule, spreads, workspace
from meanfield_pde.equilibrium.prior_rule import PriorRule
from meanfield_pde.equilibrium.stored import GibbsForm, gibbs_form
from meanfield_pde.errors import RunError
from meanfield_pde.model.priors import Prior
from meanfield_pde.storage.node_laws import NodeMarginals

COARSEST = 1.75  # resolution, at which a panel spans about 1.2 standard deviations

Rows = tuple[Floats, Floats]  # (row, p), and their probabilities

_TO_A_POINT = 1e-3  # the width of a law that stands for a point mass, against the least
_FIELD_SPACING = 0.1  # of a rule over the prior, which must find the field of the widest law
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_GIBBS_NODES, _GIBBS_REACH = 12, np.polynomial.legendre.leggauss(12)[0][-1]  # of `gibbs_rule`
_FAINT = 1e-12  # the share of a Gibbs density's mass in a panel that is left out at its ends


class GivenU(Protocol):
    @property
    def rows(self) -> Rows | None:
        """The rows of the prior, if the law is known at those alone."""

    @property
    def lengths(self) -> Floats:
        """The least change of each entry of u that moves the law by its width."""

    def at(self, u: Floats, resolution: float) -> tuple[Laws, Integers]:
        """Return some laws, and the index of the one for each row of u (row, p)."""


class AtRows:
    """The solver's marginals, where it has solved for every row, or x does not depend on u."""

    def __init__(self, marginals: NodeMarginals, rows: Rows | None) -> None:
        self._marginals, self.rows = marginals, rows
        self.lengths = np.full(marginals.u.shape[1], 1e9)

    def at(self, u: Floats, resolution: float) -> tuple[Laws, Integers]:
        cusps = Straightening(self._marginals.kinks, 0 * self._marginals.kinks, 1.0)
        laws = _on_cells(self._marginals, cusps, resolution)
        return laws, KDTree(self._marginals.u).query(u)[1]


class Interpolated:
    """The quantiles between the nodes of a sparse grid. The zero row keeps the solver's cells."""

    rows = None

    def __init__(self, marginals: NodeMarginals, nodes: Nodes) -> None:
        self._marginals, self._nodes, self._kept = marginals, nodes, dict[float, Interpolant]()

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(self._interpolant(COARSEST).lengths[0])

    def _interpolant(self, resolution: float) -> Interpolant:
        if resolution not in self._kept:
            given = self._nodes, [self._marginals], resolution
            self._kept[resolution] = Interpolant(*given, for_functionals=True)
        return self._kept[resolution]

    def splined(self) -> "Splined":
        return Splined(self._marginals, self._nodes)

    def _quantiles(self, interpolant: Interpolant, u: Floats, scores: Integers) -> Floats:
        return interpolant.straight_quantiles(0, u, scores)

    def at(self, u: Floats, resolution: float) -> tuple[Laws, Integers]:
        interpolant = self._interpolant(resolution)
        (straighten,), count = interpolant.straighten, len(interpolant.scores.z)
        spare = (count - 1) % CELLS // 2
        scores = in_panels(np.arange(spare, count - spare))
        y = self._quantiles(interpolant, u, scores.ravel())
        below = interpolant.scores.below[scores]
        below[0, 0], below[-1, -1], index = 0, 1, np.arange(len(u))
        _uncross(y)
        # Beyond the last node they may all have met, and a law needs a width.
        y[y[:, -1] - y[:, 0] < LEAST_WIDTH] += LEAST_WIDTH * interpolant.scores.z[scores.ravel()]
        laws = Laws(y.reshape(-1, CELLS + 1), below, len(below) * np.arange(len(u) + 1), straighten)
        if not (is_zero := ~u.any(axis=1)).any():
            return laws, index
        every, origin = self._marginals, ~self._marginals.u.any(axis=1)
        at_origin = every._replace(faces=every.faces[origin], masses=every.masses[origin])
        both = Laws.together([laws, _on_cells(at_origin, straighten, resolution)])
        return both, np.where(is_zero, len(u), index)


class Splined(Interpolated):
    """The same, but along each axis of u by a spline through the nodes on that axis.

    Where u is so rare that the grid was left coarse, its own cubics still bend with the cusp at 0.
    No integral over u shows that, but a picture gives every u the same room.
    """

    def _quantiles(self, interpolant: Interpolant, u: Floats, scores: Integers) -> Floats:
        from scipy.interpolate import Akima1DInterpolator, make_interp_spline

        by_grid = partial(super()._quantiles, interpolant, scores=scores)
        y, points = by_grid(u), self._nodes.points
        for axis, unit in enumerate(np.eye(u.shape[1])):
            knots = np.unique(points[~(points * (1 - unit)).any(axis=1), axis])
            at_knots = by_grid(np.outer(knots, unit))
            entries, index = np.unique(u[:, axis], return_inverse=True)
            inside = entries.clip(knots[0], knots[-1])  # beyond these it goes on in a straight line
            lines = make_interp_spline(knots, at_knots, k=1)
            along = Akima1DInterpolator(knots, at_knots)(inside) + lines(entries) - lines(inside)
            y += (along - by_grid(np.outer(entries, unit)))[index]
        return y


def _on_cells(marginals: NodeMarginals, straighten: Straightening, resolution: float) -> Laws:
    x, masses, counts = CellParts.of(marginals, CELLS * round((resolution / COARSEST) ** 2))
    below = np.cumsum(np.pad(masses[:, :-1], ((0, 0), (1, 0))), axis=1)
    below = np.maximum.accumulate(below, axis=1).clip(max=1)  # the scheme rings beyond a steep tail
    x, below = in_panels(straighten(x)), in_panels(below)
    used = np.arange(x.shape[1]) < counts[:, None] // CELLS
    return Laws(x[used], below[used], np.cumsum(np.append(0, counts // CELLS)), straighten)


@kernel
def _uncross(quantiles: Floats) -> None:
    """Make each row increase from its middle outwards. Far out, interpolated ones may cross."""
    middle = quantiles.shape[1] // 2
    for row in quantiles:
        for j in range(middle + 1, len(row)):
            row[j] = max(row[j], row[j - 1])
        for j in range(middle - 1, -1, -1):
            row[j] = min(row[j], row[j + 1])


class Narrowed:
    """The point masses for which the laws of the least width stand."""

    def __init__(self, law: GivenU) -> None:
        self._law, self.rows, self.lengths = law, law.rows, law.lengths

    def at(self, u: Floats, resolution: float) -> tuple[Laws, Integers]:
        laws, index = self._law.at(u, resolution)
        return laws.scaled(_TO_A_POINT), index


def gibbs_forms(branch: xr.Dataset) -> tuple[GibbsForm, GibbsForm, float] | None:
    """Return a branch's density, one that shows its error, and the margin on their distance.

    It is None if the result lacks them.
    """
    form, history = gibbs_form(branch), stored_history(branch)
    if form is None or history is None:
        return None
    A, *B, D, c = history.witness[0, 1:]
    return form, form._replace(a=A / D, b=np.array(B) / D, t=c / D), history.margin


class Gibbs:
    """The steady density of one estimate, which is known for every u."""

    def __init__(self, form: GibbsForm, prior: Prior) -> None:
        self._form, self._prior = form, prior
        self.rows = None if prior.law else (prior.atoms, prior.weights)
        self._quadrature = *form.potential[:3], *workspace(form.potential.cuts)

    @cached_property
    def _spreads(self) -> Floats:
        """The standard deviation of x, at the fields that the prior gives some weight."""
        a, b, t, *_ = self._form
        u, weights, _ = PriorRule(self._prior, False, _FIELD_SPACING)(b)
        spreads(a, u @ b, t, *self._quadrature, out := np.empty((2, len(u))))
        return np.sqrt(out[1, weights > 1e-6])

    @cached_property
    def lengths(self) -> Floats:
        widest = self._spreads.max()  # a field of 1/σ moves a law by σ
        return np.asarray(1 / (abs(self._form.b) * widest + 1e-9))

    @property
    def least_spread(self) -> float:
        return float(self._spreads.min())

    def at(self, u: Floats, resolution: float) -> tuple[Laws, Integers]:
        a, b, t, potential, kinks = self._form
        fields, index = np.unique(u @ b, return_inverse=True)
        ends, counts = _gibbs_panels(a, fields, t, *self._quadrature)
        if not counts.all():
            raise RunError("The steady density has too many peaks to be integrated.")
        parts = round(resolution**2)
        shares = (np.arange(parts)[:, None] + np.linspace(0, 1, CELLS + 1)) / parts
        x = (ends[:, :1, None] + np.diff(ends)[..., None] * shares).reshape(-1, CELLS + 1)
        laws = Laws(x, x, parts * np.cumsum(np.append(0, counts)))
        radii, owner = np.diff(x)[..., None] / 2, laws.owner
        nodes = x[:, :-1, None] + radii * (1 + _NODES)
        exponent = nodes * (a / 2 * nodes + fields[owner, None, None])
        exponent -= t * potential(nodes.ravel()).reshape(nodes.shape)
        exponent -= np.maximum.reduceat(exponent.max((1, 2)), laws.starts[:-1])[owner, None, None]
        within = np.pad(np.cumsum((radii * np.exp(exponent)) @ _WEIGHTS, axis=1), ((0, 0), (1, 0)))
        within /= laws.sums(within[:, -1])[owner, None]
        before = np.cumsum(within[:, -1]) - within[:, -1]
        below = within + (before - before[laws.starts[:-1]][owner])[:, None]
        cusps = Straightening(np.array(kinks, float), np.zeros(len(kinks)), 1.0)
        return laws._replace(below=below, straighten=cusps), index


@kernel
def _gibbs_panels(
    a: float,
    fields: Floats,
    t: float,
    cuts: Floats,
    at_cuts: Floats,
    powers: Floats,
    panels: Floats,
    rule: Floats,
) -> tuple[Floats, Integers]:
    """Return the ends (panel, 2) of the panels of `gibbs_rule`, in order, and their counts."""
    ends, counts, used = np.empty((16 * len(fields), 2)), np.zeros(len(fields), np.int64), 0
    for i in range(len(fields)):
        nodes = gibbs_rule(a, fields[i], t, cuts, at_cuts, powers, panels, rule)
        least = _FAINT * rule[1, :nodes].sum()
        if used + nodes > len(ends):
            ends = np.concatenate((ends, np.empty((used + nodes, 2))))
        for first in _GIBBS_NODES * np.argsort(rule[0, :nodes:_GIBBS_NODES], kind="mergesort"):
            low, high = rule[0, first], rule[0, first + _GIBBS_NODES - 1]
            if rule[1, first : first + _GIBBS_NODES].sum() > least:
                radius = (high - low) / (2 * _GIBBS_REACH)
                ends[used, 0], ends[used, 1] = (low + high) / 2 - radius, (low + high) / 2 + radius
                used, counts[i] = used + 1, counts[i] + 1
    return ends[:used], counts
