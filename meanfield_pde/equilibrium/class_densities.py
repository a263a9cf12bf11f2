"""A Gibbs state on bins, for each atom of the prior or each class of its rows.

A class's density is the mean over its rows u of P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x)).
"""

from functools import partial

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.interrupts import poll
from meanfield_pde._support.jit import kernel
from meanfield_pde.equilibrium.gibbs import GibbsFamily, GibbsState
from meanfield_pde.equilibrium.projection import projected
from meanfield_pde.storage.fine_axis import Cells, all_edges, fine_edges

_FIRST_CELLS, _ROUNDS = 256, 8
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_FAINT = 40  # a density that is so many e-folds below its peak counts as 0


class ClassDensities:
    """`cells` resolve them all. Those of each round show where the next needs finer ones."""

    def __init__(self, family: GibbsFamily, state: GibbsState) -> None:
        self._potential, self._state = family.potential, state
        atoms, self._weights, self._labels = _class_atoms(family, state)
        self._fields = atoms[:, : len(state.b)] @ state.b
        shares = family.problem.prior.weights[self._labels] * self._weights
        self._in_support = shares * atoms[:, len(state.b) :].T  # (source, atom), if it is marked
        outermost = np.array([self._fields.min(), self._fields.max()])
        x = np.concatenate([x for x, _, _ in family.rules(state, outermost)])
        cuts, penalty = self._potential.cuts, family.problem.regularizer
        edges = np.linspace(x.min(), x.max(), _FIRST_CELLS)
        kinks = [kink for kink in (penalty.kinks if penalty else ()) if x.min() < kink < x.max()]
        self._panels = all_edges([edges, cuts[(x.min() < cuts) & (cuts < x.max())]])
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
        """(atom, bin + 2): the first and the last take what lies outside the bins."""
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
        _add_densities(*nodes, self._fields, weights, labels, masses)
        return masses


def _class_atoms(family: GibbsFamily, state: GibbsState) -> tuple[Floats, Floats, Integers]:
    """Atoms so close together that their densities overlap, their shares of a class, and which."""
    prior = family.problem.prior
    if prior.law is None:
        return prior.atoms, np.ones(len(prior.atoms)), np.arange(len(prior.atoms))
    # A change of the field by 1/σ moves a density of width σ by that width.
    rules = zip(family.rules(state), state.weights, strict=True)
    step = (
        max(float(np.cov(x, aweights=w, ddof=0)) for (x, w, _), own in rules if own > 1e-6) ** -0.5
    )
    b = np.pad(state.b, (0, len(state.b) * prior.mixes_support))  # the marks add no field
    classes = [
        projected([term._replace(weight=1.0)], b, partial(_even_cuts, step))
        for term in prior.law.classes(step / (abs(state.b) + 1e-12), 1, marked=prior.mixes_support)
    ]
    labels = np.repeat(np.arange(len(classes)), [len(each.weights) for each in classes])
    return np.vstack([c.u for c in classes]), np.concatenate([c.weights for c in classes]), labels


def _even_cuts(step: float, fields: Floats, weights: Floats) -> Floats:
    """A `step` apart, and only where there are fields."""
    below = np.unique(np.floor(fields / step))
    return np.asarray(step * np.union1d(below, below + 1))


@kernel
def _add_densities(
    x: Floats,
    lengths: Floats,
    exponent: Floats,
    bins: Integers,
    fields: Floats,
    weights: Floats,
    labels: Integers,
    out: Floats,
) -> None:
    """Add each atom's density, in proportion to exp(exponent + field · x), to `out` (class, bin).

    x, lengths : (node,), a quadrature in x and its weights
    exponent, bins : (node,), a x²/2 − t Φ(x), and the bin that x lies in
    fields, weights, labels : (atom,), b·u, the atom's share of its class, and that class
    """
    values = np.empty(len(x))
    for atom in range(len(fields)):
        top, total = -1e300, 0.0
        for node in range(len(x)):
            values[node] = exponent[node] + fields[atom] * x[node]
            top = max(top, values[node])
        first, stop = 0, len(x)
        while values[first] < top - _FAINT:
            first += 1
        while values[stop - 1] < top - _FAINT:
            stop -= 1
        for node in range(first, stop):
            values[node] = lengths[node] * np.exp(values[node] - top)
            total += values[node]
        for node in range(first, stop):
            out[labels[atom], bins[node]] += weights[atom] / total * values[node]
