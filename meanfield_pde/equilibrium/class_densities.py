"""A Gibbs state on bins, for each atom of the prior or each class of its rows.

A class's density is the mean over its rows u of P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x)).
With little noise those may be too narrow to resolve. Their exponent is then scaled down, which
widens each peak and leaves it in its place.
"""

import math
from functools import partial

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.jit import kernel
from meanfield_pde.algorithms.equation import LEAST_BLUR, LEAST_WIDTH
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.prior_rule import projected
from meanfield_pde.storage.fine_axis import Cells, all_edges, fine_edges

_FIRST_CELLS, _ROUNDS = 256, 8
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_FAINT = 40  # a density that is so many e-folds below its peak counts as 0
_OF_THE_TOL = 0.5  # the least width of the peaks in a class of many rows
_HIDDEN = 1e-4  # the width of a peak that the first cells may miss
_AROUND_A_PEAK = np.linspace(-12, 12, 24)  # edges, in units of its width
_PANEL = 3  # the most widths of a peak that a panel spans
_CHUNK = 256  # atoms that share a window of nodes


class ClassDensities:
    """The classes' densities, and `cells` that resolve them all, found in rounds of refinement."""

    def __init__(self, family: GibbsFamily, state: GibbsState, tol: float) -> None:
        self._potential, self._state = family.potential, state
        blur = max(_OF_THE_TOL * tol, LEAST_BLUR)
        atoms, self._weights, self._labels = _class_atoms(family, state, blur)
        self._fields = atoms[:, : len(state.b)] @ state.b
        shares = family.problem.prior.weights[self._labels] * self._weights
        self._in_support = shares * atoms[:, len(state.b) :].T  # (source, atom), if it is marked
        firsts = np.flatnonzero(np.diff(self._labels, prepend=-1))  # of each class
        self._chunks = np.union1d(firsts, [*range(0, len(atoms), _CHUNK), len(atoms)])

        low, high = (each.reduceat(self._fields, firsts) for each in (np.minimum, np.maximum))
        is_point = high - low <= 1e-12 * abs(high)
        means, variances = family.spreads(state.a, low[is_point], state.t)
        scales = np.full(len(firsts), 1 / max(1.0, -state.a * blur**2))
        scales[is_point] = np.minimum(1, variances**0.5 / LEAST_WIDTH)
        self._scales = scales[self._labels]
        widths = np.maximum(variances**0.5, LEAST_WIDTH)[:, None]
        at_peaks = (means[:, None] + widths * _AROUND_A_PEAK)[widths[:, 0] < _HIDDEN].ravel()

        outermost = np.array([low.min(), high.max()])
        x = np.concatenate([x for x, _, _ in family.rules(state, outermost)])
        margin = _AROUND_A_PEAK[-1] * blur * (scales.min() < 1)
        left, right = x.min() - margin, x.max() + margin
        edges = all_edges([np.linspace(left, right, _FIRST_CELLS), at_peaks])
        cuts, penalty = self._potential.cuts, family.problem.regularizer
        # Cells that resolve a class need not resolve the peaks of its rows, but the panels must.
        sharpness = math.sqrt(max(-state.a, 0) * scales[~is_point].max(initial=0))
        count = max(int((right - left) * sharpness / _PANEL), _FIRST_CELLS)
        inner_cuts = cuts[(left < cuts) & (cuts < right)]
        self._panels = all_edges([edges, inner_cuts, np.linspace(left, right, count)])
        self._refine(edges, [x for x in (penalty.kinks if penalty else ()) if left < x < right])

    def _refine(self, edges: Floats, kinks: list[float]) -> None:
        for _ in range(_ROUNDS):
            edges = np.union1d(edges, kinks)
            at_kinks = [i for i in edges.searchsorted(kinks).tolist() if 0 < i < len(edges) - 1]
            self.cells = Cells(edges, self.on_bins(edges)[:, 1:-1], at_kinks)
            finer = fine_edges([self.cells])
            self._panels = all_edges([self._panels, finer])
            if np.bincount(edges.searchsorted(finer)).max() <= 8:
                break
            edges = finer

    def on_bins(self, edges: Floats) -> Floats:
        """Return the masses (atom, bin + 2). The first and the last lie outside the bins."""
        return self._mixed(edges, self._weights, self._labels)

    def in_support(self, edges: Floats) -> Floats:
        """Return the masses (source, bin + 2) in each support, where the classes mix those."""
        as_one = np.zeros_like(self._labels)
        return np.vstack([self._mixed(edges, weights, as_one) for weights in self._in_support])

    def _mixed(self, edges: Floats, weights: Floats, labels: Integers) -> Floats:
        poll()
        panels = np.union1d(self._panels, edges.clip(self._panels[0], self._panels[-1]))
        radii = np.diff(panels)[:, None] / 2
        x = (panels[:-1, None] + radii * (1 + _NODES)).ravel()
        exponent = self._state.a / 2 * x**2 - self._state.t * self._potential(x)
        masses = np.zeros((labels[-1] + 1, len(edges) + 1))
        nodes = x, (radii * _WEIGHTS).ravel(), exponent, edges.searchsorted(x)
        _add_densities(*nodes, self._fields, self._scales, weights, labels, self._chunks, masses)
        return masses


def _class_atoms(
    family: GibbsFamily, state: GibbsState, blur: float
) -> tuple[Floats, Floats, Integers]:
    """Return atoms so close that their densities overlap, their shares of a class, and which."""
    prior = family.problem.prior
    if prior.law is None:
        return prior.atoms, np.ones(len(prior.atoms)), np.arange(len(prior.atoms))
    # A change of the field by 1/σ moves a density of width σ by that width.
    variances = family.spreads(state.a, state.atoms @ state.b, state.t)[1]
    step = max(variances[state.weights > 1e-6].max() ** -0.5, -state.a * blur)
    b = np.pad(state.b, (0, len(state.b) * prior.mixes_support))  # the marks add no field
    classes = [
        projected([term._replace(weight=1.0)], b, partial(_even_cuts, step))
        for term in prior.law.classes(step / (abs(state.b) + 1e-12), 1, marked=prior.mixes_support)
    ]
    labels = np.repeat(np.arange(len(classes)), [len(each.weights) for each in classes])
    return np.vstack([c.u for c in classes]), np.concatenate([c.weights for c in classes]), labels


def _even_cuts(step: float, fields: Floats, weights: Floats) -> Floats:
    """Return cuts a `step` apart, and only where there are fields."""
    below = np.unique(np.floor(fields / step))
    return np.asarray(step * np.union1d(below, below + 1))


@kernel
def _add_densities(
    x: Floats,
    lengths: Floats,
    exponent: Floats,
    bins: Integers,
    fields: Floats,
    scales: Floats,
    weights: Floats,
    labels: Integers,
    chunks: Integers,
    out: Floats,
) -> None:
    """Add each atom's density ∝ exp(scale (exponent + field · x)) to `out` (class, bin).

    x, lengths : (node,), a quadrature in x and its weights
    exponent, bins : (node,), a x²/2 − t Φ(x), and the bin that x lies in
    fields, scales : (atom,), b·u, and the factor that widens the atom's peaks
    weights, labels : (atom,), the atom's share of its class, and that class
    chunks : the indices that part the atoms into runs of one scale and close fields
    """
    values = np.empty(len(x))
    for chunk in range(len(chunks) - 1):
        begin, end = chunks[chunk], chunks[chunk + 1]
        low, high, scale, left, right = fields[begin], fields[begin], scales[begin], 0, len(x)
        for atom in range(begin, end):
            low, high = min(low, fields[atom]), max(high, fields[atom])
        # A density moves to the right as its field grows, so the outermost two enclose all others.
        if end - begin > 2:
            left = _window(x, exponent, low, scale, 0, len(x), values)[0]
            right = _window(x, exponent, high, scale, left, len(x), values)[1]
        for atom in range(begin, end):
            first, stop, top = _window(x, exponent, fields[atom], scale, left, right, values)
            total = 0.0
            for node in range(first, stop):
                values[node] = lengths[node] * np.exp(values[node] - top)
                total += values[node]
            for node in range(first, stop):
                out[labels[atom], bins[node]] += weights[atom] / total * values[node]


@kernel
def _window(
    x: Floats, exponent: Floats, field: float, scale: float, first: int, stop: int, values: Floats
) -> tuple[int, int, float]:
    """Put log P in `values` from `first` to `stop`; return where it is not faint, and its peak."""
    top = -1e300
    for node in range(first, stop):
        values[node] = scale * (exponent[node] + field * x[node])
        top = max(top, values[node])
    while values[first] < top - _FAINT:
        first += 1
    while values[stop - 1] < top - _FAINT:
        stop -= 1
    return first, stop, top
