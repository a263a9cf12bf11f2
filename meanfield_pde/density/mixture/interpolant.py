"""The law of x given any u, from the densities at the nodes, and its mixtures over the classes."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import LEAST_BLUR, Coefficients, PenaltyGradient
from meanfield_pde.density.grid.faces import equidistribute
from meanfield_pde.density.grid.mesh import phi_beside
from meanfield_pde.density.grid.spacing import GROWTH, ONE_SIDED
from meanfield_pde.density.grid.state import AtomLaw
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.mixture.class_points import Points
from meanfield_pde.density.mixture.nodes import Nodes, SparseGrid
from meanfield_pde.density.mixture.quantiles import NormalScores, add_joints, add_marginals

_BLUR = 0.05  # at resolution 1, the least width of the laws that are mixed, as a length in u
_CELL = 1.2  # in units of the narrowest law's width, at resolution 1
_MOST_CELLS = 50_000  # between two kinks
_HEAVY = 1e-4  # the weight of a node whose law is sure to be well resolved
_MOST_FLUX = 5  # that a correction moves past a quantile, over the mass beyond that
_STEP = 1e-3  # of a difference quotient, in x or in u


class Cusp(NamedTuple):
    place: float
    steepness: float  # half the fall in the slope of log P


def cusps_of(phi: PenaltyGradient | None, coefficients: Coefficients) -> list[list[Cusp]]:
    """Return the density's cusps along each axis."""
    kinks = np.array(phi.kinks if phi else (), float)
    jumps = np.diff(phi_beside(phi, kinks), axis=0)[0] if phi and len(kinks) else kinks
    pairs = [(x, jump) for x, jump in zip(kinks, jumps, strict=True) if abs(jump) > 1e-6]
    return [[Cusp(x, each * jump / 2) for x, jump in pairs] for each in coefficients.stiffness]


def _straightened(cusps: Sequence[Cusp], width: float, x: Floats) -> Floats:
    """Return y(x), in which a density has no cusps, so that its quantiles are smoother in u.

    Where φ jumps by J, the flux is continuous, so the slope of log P jumps by −c J/D whatever u is.
    That of log y′ does the same, and y′ is 1 beyond about `width` from every cusp.
    """
    y = x
    for place, steepness in cusps:
        length = min(width, 0.5 / (abs(steepness) * len(cusps) + 1e-100))
        excess = steepness * length / (1 - steepness * length)  # of y′ there: −1/3 to 1
        y = y - excess * length * np.sign(x - place) * np.expm1(-abs(x - place) / length)
    return y


class Copula(NamedTuple):
    """The dependence between some axes, as the surpluses of the nodes."""

    axes: list[int]
    surpluses: Floats


class Interpolant:
    def __init__(
        self,
        nodes: Nodes,
        patches: Sequence[AtomLaw],
        resolution: float,
        cusps: Sequence[Sequence[Cusp]],
    ) -> None:
        """Any `cusps` (axis) give the same law in the limit, and the true ones do so soonest."""
        self._nodes, self._patches, self._resolution = nodes, patches, resolution
        tail = max(3e-3 * resolution**-ORDER, 1e-9)
        self._scores = NormalScores(min(14 * resolution**2, 1000), tail)
        self.copula_scores = NormalScores(min(7 * resolution, 41), max(tail, 1e-5))
        self._heavy = abs(nodes.weights[nodes.atom]) > min(_HEAVY, 0.5 / len(nodes.weights))
        self._x = x = self._at_nodes(self._scores)  # (node, axis, score)
        # Where ringing makes quantiles meet, their density would be far above any on the grid.
        highest = 1.5 * np.array([_highest_densities(patch) for patch in patches])[nodes.atom]
        usual = 0.6 / np.median(highest[self._heavy], axis=0)  # σ, for a normal law
        # Laws that narrow to points would take endless points to mix, so they are widened.
        slope = np.ptp(x[:, :, len(self._scores.z) // 2], axis=0) / (np.ptp(nodes.points) or 1)
        blur = slope * max(_BLUR * resolution**-ORDER, LEAST_BLUR) - usual
        if isinstance(nodes, SparseGrid) and blur.max() > 0:
            x += blur.clip(0)[:, None] * self._scores.z
            cusps = [()] * len(cusps)
        widths = np.gradient(x, self._scores.step, axis=2).clip(1e-100)
        densities = SHAPES["gaussian"].density(self._scores.z) / widths
        self._densities = np.minimum(densities, highest[:, :, None])
        pairs = zip(cusps, usual, strict=True)
        self._straighten = [partial(_straightened, *pair) for pair in pairs]
        self._y = self._straight(x)
        self._y_densities = self._densities * _STEP / (self._straight(x + _STEP) - self._y)
        self._surpluses = nodes.coefficients(_flat(self._y)).reshape(x.shape)

    def _straight(self, quantiles: Floats) -> Floats:
        return np.stack([y(quantiles[:, i]) for i, y in enumerate(self._straighten)], axis=1)

    def _at_nodes(self, scores: NormalScores) -> Floats:
        tables = np.array([scores.quantiles(patch) for patch in self._patches])[self._nodes.atom]
        tables[self._nodes.mirrored] = -tables[self._nodes.mirrored, :, ::-1]
        return tables

    def corrections(self) -> Floats:
        """Return the L1 distance (node,) by which each node's surplus moves a marginal there."""
        # Where ringing ends a tail, its quantiles meet, and their density is far too high.
        most = _MOST_FLUX * np.minimum(self._scores.below, 1 - self._scores.below)
        flux = (self._surpluses * self._y_densities).clip(-most, most)
        return np.asarray(abs(np.diff(flux, axis=2)).sum(axis=2).max(axis=1))

    @cached_property
    def lengths(self) -> Floats:
        """The least change of u that moves a marginal by its width, (axis, source)."""
        points, out = self._nodes.points[self._heavy], []
        share = self._scores.step * self._y_densities[self._heavy]
        for shift in _STEP * np.eye(points.shape[1]):
            moved = self._values(_flat(self._surpluses), points + shift)
            moves = abs(moved.reshape(share.shape) - self._y[self._heavy])
            out.append(_STEP / ((moves * share).sum(axis=2).max(axis=0) + 1e-12))
        return np.transpose(out)

    def _values(self, coefficients: Floats, points: Floats) -> Floats:
        return np.vstack([values for _, values in self._nodes.evaluate(coefficients, points)])

    def marginals(self, axis: int, points: Points, faces: Floats, classes: int) -> Floats:
        """Return the masses (class, cell), followed by those in each support that is marked."""
        u, weights, labels, in_support = points
        out = np.zeros((classes + in_support.shape[1], len(faces) - 1))
        edges, step = self._straighten[axis](faces), self._scores.step
        for some, quantiles in self._nodes.evaluate(self._surpluses[:, axis], u):
            shares = weights[some], labels[some], in_support[some]
            add_marginals(quantiles, step, *shares, edges, out)
        return out

    def joints(
        self,
        copula: Copula,
        points: Points,
        edges: Sequence[Floats],
        classes: int,
        *,
        rough: bool = False,
    ) -> Floats:
        """Return masses (class, bin, ...). If `rough`, marginals are only as fine as the copula."""
        scores = self.copula_scores if rough else self._scores, self.copula_scores
        quantiles = self._rough_surpluses if rough else self._surpluses
        tables = np.hstack([_flat(quantiles[:, copula.axes]), copula.surpluses])
        counts, steps = np.array([len(s.z) for s in scores]), np.array([s.step for s in scores])
        bins = np.array([len(row) - 1 for row in edges])
        edges = [self._straighten[i](row) for i, row in zip(copula.axes, edges, strict=True)]
        padded = np.array([np.pad(row, (0, bins.max() + 1 - len(row))) for row in edges])
        out, (u, weights, labels, _) = np.zeros((classes, bins.prod())), points
        for some, values in self._nodes.evaluate(tables, u):
            add_joints(values, counts, steps, weights[some], labels[some], padded, bins, out)
        return out.reshape(classes, *bins)

    @cached_property
    def _rough_quantiles(self) -> Floats:
        return self._at_nodes(self.copula_scores)

    @cached_property
    def _rough_surpluses(self) -> Floats:
        straight = self._straight(self._rough_quantiles)
        return self._nodes.coefficients(_flat(straight)).reshape(straight.shape)

    @property
    def copula_quantiles(self) -> Floats:
        """The quantiles (atom, axis, score) at the `copula_scores`."""
        return np.asarray(self._rough_quantiles[~self._nodes.mirrored])

    def copula(self, axes: Sequence[int], masses: Floats) -> Copula:
        """Return the copula of these axes, from each atom's `copula_masses`."""
        nodes = self._nodes
        masses = masses[nodes.atom]
        masses[nodes.mirrored] = np.flip(masses[nodes.mirrored], tuple(range(1, masses.ndim)))
        return Copula(list(axes), nodes.coefficients(self.copula_scores.copulas(masses)))

    def cells(self, axis: int, u: Floats, kinks: Sequence[float]) -> tuple[Floats, Integers]:
        """Return faces that resolve the marginal at all the points `u`, and their breaks."""
        quantiles, densities = (x[self._heavy, axis] for x in (self._x, self._densities))
        ends = self._nodes.coefficients(self._x[:, axis, [0, len(self._scores.z) // 2, -1]])
        lowest, median, highest = self._values(ends, u).T
        low, high = (1.5 * lowest - median / 2).min(), (1.5 * highest - median / 2).max()
        peaks = np.arange(len(densities)), densities.argmax(axis=1)
        places, narrowest = quantiles[peaks], 0.4 / densities[peaks]  # σ, for a normal law
        usual, out = np.median(narrowest), []
        at_kinks = [(narrowest + GROWTH / 4 * abs(x - places)).min() * ONE_SIDED for x in kinks]
        places, narrowest = np.append(places, kinks), np.append(narrowest, at_kinks)
        for start, end in pairwise([low, *(x for x in kinks if low < x < high), high]):
            x = np.clip([start, end, median.min(), median.max(), *places], start, end)
            x = np.union1d(x, np.linspace(start, end, 200))
            beyond = np.maximum(median.min() - x, x - median.max()) - 4 * usual
            spacing = (narrowest + GROWTH / 4 * abs(x[:, None] - places)).min(axis=1)
            spacing = np.minimum(spacing, usual + GROWTH / 4 * beyond.clip(0))
            out.append(equidistribute(x, _CELL / self._resolution * spacing, _MOST_CELLS))
        return np.concatenate([*out, [high]]), np.cumsum([0, *map(len, out)])


def _flat(tables: Floats) -> Floats:
    return tables.reshape(len(tables), -1)


def _highest_densities(patch: AtomLaw) -> list[float]:
    axes = enumerate(patch.grid.axes)
    return [(patch.marginal(i) / np.diff(axis.faces)).max() for i, axis in axes]
