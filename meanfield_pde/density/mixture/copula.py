"""The joint law of some axes given u: the quantiles of its marginals, and their copula.

The copula is tabulated at normal scores, and expanded in a few functions of each axis's score
(Lancaster, Ann. Math. Statist. 29, 1958). The first is the normal law itself, and the others are
those that the nodes' copulas need. Under weak dependence three or four will do.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers, unbounded
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.state import Patch
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.mixture.class_points import Points
from meanfield_pde.density.mixture.interpolant import Interpolant, Quantiles
from meanfield_pde.density.mixture.node_choice import importance_of
from meanfield_pde.density.mixture.nodes import Nodes
from meanfield_pde.density.mixture.quantiles import NormalScores, scores_at

_NO_MASS = 4.8  # a normal score beyond which none is placed
_LEFT_OUT = 1.5  # of the expansion, as the root of χ², at resolution 1


def copula_masses(patch: Patch, quantiles: Floats) -> Floats:
    """Return the patch's masses between the `quantiles` (axis, score), and beyond them."""
    return patch.on_bins([unbounded(row) for row in quantiles])


class JointLaw(NamedTuple):
    """The interpolant of the joint law of some axes."""

    nodes: Nodes
    marginals: Quantiles
    scores: NormalScores  # of the copula
    functions: Floats  # (score, function): the mass of each below the score
    copula: Floats  # (node, function^axes): the surpluses of its coefficients

    @classmethod
    def of(cls, interpolant: Interpolant, marginals: Quantiles, masses: Floats) -> "JointLaw":
        """Return the law with these `marginals`, and each atom's `copula_masses`."""
        nodes, scores, axes = interpolant.nodes, interpolant.copula_scores, range(1, masses.ndim)
        root = np.sqrt(np.diff(scores.below, prepend=0, append=1))
        table = masses / reduce(np.multiply.outer, [root] * len(axes))
        weights = importance_of(nodes)
        basis = _needed_functions(table, weights, root, _LEFT_OUT * interpolant.resolution**-ORDER)
        table = table[nodes.atom]
        table[nodes.mirrored] = np.flip(table[nodes.mirrored], tuple(axes))
        for _ in axes:
            table = np.einsum("ns...,sf->n...f", table, basis)
        functions = np.cumsum(root[:, None] * basis[:, 1:], axis=0)[:-1]
        return cls(nodes, marginals, scores, functions, nodes.coefficients(_flat(table)))

    def on_bins(self, points: Points, edges: Sequence[Floats], classes: int) -> Floats:
        """Return the masses (class, bin, ...) of the `points`."""
        marginals, bins = self.marginals, np.array([len(row) - 1 for row in edges])
        edges = [y(row) for y, row in zip(marginals.straighten, edges, strict=True)]
        padded = np.array([np.pad(row, (0, bins.max() + 1 - len(row))) for row in edges])
        parts = marginals.surpluses, marginals.slopes, self.copula
        ends = np.cumsum([part[0].size for part in parts])[:-1]
        steps, out = (marginals.scores.step, self.scores.step), np.zeros((classes, bins.prod()))
        for some, values in self.nodes.evaluate(np.hstack([*map(_flat, parts)]), points.u):
            quantiles, slopes, copula = (
                np.ascontiguousarray(each).reshape(-1, *part.shape[1:])
                for each, part in zip(np.hsplit(values, ends), parts, strict=True)
            )
            kept = np.ones(quantiles.shape[:2])
            if points.cells is not None:
                kept = _push_cells(quantiles, marginals.scores, slopes, points.cells[some])
            shares = points.weights[some], points.labels[some]
            _add(quantiles, copula, kept, self.functions, *steps, *shares, padded, bins, out)
        return out.reshape(classes, *bins)


def _flat(tables: Floats) -> Floats:
    return tables.reshape(len(tables), -1)


def _needed_functions(table: Floats, weights: Floats, root: Floats, left_out: float) -> Floats:
    """Return orthonormal columns (score, function) that span the `table` along each axis.

    The first is `root`. The others come in mirror images too, which a folded grid needs.
    """
    lines = [np.moveaxis(table, axis, 1) for axis in range(1, table.ndim)]
    weighted = np.reshape(lines, (-1, len(table), len(root), table[0].size // len(root)))
    weighted = weighted * np.sqrt(weights)[:, None, None]
    rows = np.ascontiguousarray(weighted.swapaxes(0, 2)).reshape(len(root), -1)
    rows = rows - np.outer(root, np.einsum("s,sr", root, rows))
    gram = np.einsum("sr,tr", rows, rows)
    squares, directions = np.linalg.eigh((gram + gram[::-1, ::-1]) / 2)
    return np.column_stack([root, directions[:, np.cumsum(squares) > max(left_out**2, 1e-13)]])


def _push_cells(quantiles: Floats, scores: NormalScores, slopes: Floats, cells: Floats) -> Floats:
    """Widen the law at each point to that of its cell of u; return the ratio of their widths.

    `quantiles` is (point, axis, score), `slopes` is ∂x/∂u (point, axis, source), and `cells` are
    those of `Points`.
    """
    weights = np.exp(-(scores.z**2) / 2) * scores.z
    widths = abs(np.einsum("nas,s->na", quantiles, weights / (weights * scores.z).sum())) + 1e-100
    of_cell, least = np.einsum("naj,ncj->cna", slopes**2, cells)
    wanted = np.sqrt(np.maximum(widths**2 + of_cell, least))
    quantiles += (wanted - widths)[..., None] * scores.z
    return np.asarray(widths / wanted)


@kernel
def _add(
    quantiles: Floats,
    copula: Floats,
    kept: Floats,
    functions: Floats,
    step: float,
    copula_step: float,
    weights: Floats,
    labels: Integers,
    edges: Floats,
    bins: Integers,
    out: Floats,
) -> None:
    """Add the joint law of each point to its class in `out` (class, cell).

    Parameters
    ----------
    quantiles, copula, functions : (point, axis, score), (point, coefficient), (score, function)
        The laws. `step` and `copula_step` are the spacings of the two kinds of score.
    kept : (point, axis)
        The factor on the dependence that each axis has on the others.
    edges, bins : (axis, edge), (axis,)
        The edges of each axis, padded, and its number of bins.
    """
    k, (g, others), size = len(bins), functions.shape, 1
    for axis in range(k):
        size *= max(bins[axis], others + 1)
    table, turned, lows, spans = np.empty(size), np.empty(size), bins.copy(), bins.copy()
    slopes, z = np.empty(quantiles.shape[2]), np.empty(edges.shape[1])
    below = np.empty((others + 1, edges.shape[1]))  # each function's mass, at the edges
    for point in range(len(weights)):
        length = copula.shape[1]
        for entry in range(length):
            table[entry] = weights[point] * copula[point, entry]
        for axis in range(k):  # put the first axis on bins, and move it to the end
            cuts = edges[axis, : bins[axis] + 1]
            first, last = scores_at(quantiles[point, axis], step, cuts, _NO_MASS, slopes, z)
            rest, span = length // (others + 1), last - first
            for f in range(others + 1):
                below[f, 0], below[f, span] = 0.0, f == 0
            for edge in range(1, span):
                below[0, edge] = math.erfc(-z[first + edge] / math.sqrt(2)) / 2
                at = z[first + edge] / copula_step + g // 2
                start = math.floor(at) - 1
                for f in range(others):
                    below[f + 1, edge] = 0.0
                for m in range(max(start, 0), min(start + 4, g)):
                    share = kept[point, axis] * _cubic_weight(m - start, at - start)
                    for f in range(others):
                        below[f + 1, edge] += share * functions[m, f]
            for cell in range(rest * span):
                turned[cell] = 0.0
            for f in range(others + 1):
                masses = below[f]
                for cell in range(span):
                    masses[cell] = masses[cell + 1] - masses[cell]
                for j in range(rest):
                    factor, line = table[f * rest + j], turned[j * span :]
                    for cell in range(span):
                        line[cell] += factor * masses[cell]
            table, turned, length = turned, table, rest * span
            lows[axis], spans[axis] = first, span
        span = spans[k - 1]
        for row in range(length // span):
            cell, stride, index = lows[k - 1], bins[k - 1], row
            for axis in range(k - 2, -1, -1):
                cell += stride * (lows[axis] + index % spans[axis])
                stride, index = stride * bins[axis], index // spans[axis]
            line, masses = out[labels[point], cell:], table[row * span :]
            for j in range(span):
                line[j] += masses[j]


@kernel
def _cubic_weight(node: int, at: float) -> float:
    """Return Lagrange's polynomial of one of the nodes 0, 1, 2 and 3."""
    if node < 2:
        return (at - 2) * (at - 3) * (at / 2 if node else (1 - at) / 6)
    return at * (at - 1) * ((3 - at) / 2 if node == 2 else (at - 2) / 6)
