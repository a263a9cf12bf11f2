"""A law of u as a few atoms, for a function that depends on u through the field h = b·u alone.

Hat functions on `cuts` share the law out, and each share becomes its three-point Gauss rule in h.
So the weights are positive, and they move continuously with b. An atom is E[u | h] at its point.
Independent factors are added one at a time, which makes the work linear in their number.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel
from meanfield_pde.model.row_laws import Term

_WEIGHTLESS = 1e-14


class Atoms(NamedTuple):
    u: Floats  # (atom, p)
    weights: Floats
    scatter: Floats | None = None  # (atom, p, p): the covariance of u given h


def projected(
    terms: Iterable[Term],
    b: Floats,
    cuts_for: Callable[[Floats, Floats], Floats],
    *,
    scatter: bool = False,
    folded: bool = False,
) -> Atoms:
    """`cuts_for` gives increasing cuts that enclose some fields, from those and their weights.

    If `folded`, which needs symmetric cuts and no `scatter`, u stands for −u too.
    """
    p, tables, masses = len(b), [], []
    for weight, factors in terms:
        # Each row holds E[u], and then E[u uᵀ] if that is wanted.
        table, weights = np.zeros((1, p + scatter * p * p)), np.array([weight])
        for columns, points, shares in sorted(factors, key=lambda f: abs(b[f.columns]).max()):
            if len(table) > 1:
                table, weights = _compressed(table, weights, b, cuts_for)
            u = np.zeros((len(points), p))
            u[:, columns] = points
            own = np.hstack([u, _outer(u, u)]) if scatter else u
            if not b[columns].any():
                own, shares = np.einsum("i,ij", shares, own)[None], np.ones(1)
            sums = table[:, None] + own
            if scatter:
                ours, theirs = table[:, None, :p], own[:, :p]
                sums[..., p:] += _outer(ours, theirs) + _outer(theirs, ours)
            table, weights = sums.reshape(-1, sums.shape[-1]), np.outer(weights, shares).ravel()
        tables.append(table)
        masses.append(weights)
    if folded:  # the law is made symmetric first, so that nothing jumps as a field passes 0
        tables, masses = [*tables, *(-table for table in tables)], [m / 2 for m in masses * 2]
    table, weights = _compressed(np.vstack(tables), np.concatenate(masses), b, cuts_for)
    if folded:
        fields = table @ b
        sides = np.sign(np.round(fields / (abs(fields).max() + 1e-300), 9))
        table, weights = table[sides >= 0], (weights * (1 + sides))[sides >= 0]
    u = table[:, :p]
    return Atoms(u, weights, (table[:, p:] - _outer(u, u)).reshape(-1, p, p) if scatter else None)


def _outer(left: Floats, right: Floats) -> Floats:
    product = left[..., :, None] * right[..., None, :]
    return product.reshape(*product.shape[:-2], -1)


def _compressed(
    table: Floats, weights: Floats, b: Floats, cuts_for: Callable[[Floats, Floats], Floats]
) -> tuple[Floats, Floats]:
    fields = np.einsum("ij,j", table[:, : len(b)], b)
    cuts = cuts_for(fields, weights)
    cell = (cuts.searchsorted(fields) - 1).clip(0, len(cuts) - 2)
    # Only a plain mean leaves a scatter that is sure to be positive.
    sums, masses = _gauss_points(fields, weights, table, cuts, cell, table.shape[1] > len(b))
    kept = masses > _WEIGHTLESS * masses.sum()
    return sums[kept] / masses[kept, None], masses[kept]


@kernel
def _gauss_points(
    fields: Floats, weights: Floats, table: Floats, cuts: Floats, cell: Integers, only_mean: bool
) -> tuple[Floats, Floats]:
    """The weighted sums of `table` (point, column) and the weights, at three points for each cut.

    A share of one or two distinct fields has as many points.

    fields, weights : (point,), the law of h
    cuts, cell : the peaks of the hat functions, and for each point the index of the cut below it
    only_mean : whether each share has only one point, its mean
    """
    shares, moments = np.empty((len(fields), 2)), np.zeros((len(cuts), 6))
    for i in range(len(fields)):
        above = (fields[i] - cuts[cell[i]]) / (cuts[cell[i] + 1] - cuts[cell[i]])
        shares[i, 0], shares[i, 1] = weights[i] * (1 - above), weights[i] * above
        for side in range(2):
            moments[cell[i] + side, 0] += shares[i, side]
            moments[cell[i] + side, 1] += shares[i, side] * fields[i]
    for cut in range(len(cuts)):
        moments[cut, 1] /= moments[cut, 0] + 1e-300
    for i in range(len(fields)):
        for side in range(2):
            gap = fields[i] - moments[cell[i] + side, 1]
            term = shares[i, side] / (moments[cell[i] + side, 0] + 1e-300) * gap
            for order in range(2, 6):
                term *= gap
                moments[cell[i] + side, order] += term
    points, counts = np.empty((len(cuts), 3)), np.ones(len(cuts), np.int64)
    for cut in range(len(cuts)):
        mean, deviation = moments[cut, 1], math.sqrt(abs(moments[cut, 2]))
        if only_mean or deviation <= 1e-9 * (cuts[-1] - cuts[0]):
            continue
        # The orthogonal polynomials of the standardized share have the recurrence a = 0, m3, a2.
        m3, m4 = moments[cut, 3] / deviation**3, moments[cut, 4] / deviation**4
        b2 = m4 - m3 * m3 - 1
        if b2 <= 1e-7 * m4:
            counts[cut], root = 2, math.sqrt(m3 * m3 + 4)
            for j in range(2):
                points[cut, j] = mean + deviation * (m3 + (2 * j - 1) * root) / 2
            continue
        a2 = (moments[cut, 5] / deviation**5 - 2 * m3 * m4 + m3**3) / b2
        shift, linear = (m3 + a2) / 3, m3 * a2 - 1 - b2  # of x³ − 3 shift x² + linear x + a2
        radius = math.sqrt(shift * shift - linear / 3)
        cosine = (2 * shift**3 - linear * shift - a2) / (2 * radius**3)
        angle, counts[cut] = math.acos(min(max(cosine, -1.0), 1.0)), 3
        for j in range(3):
            root = shift + 2 * radius * math.cos((angle + 2 * math.pi * j) / 3)
            points[cut, j] = mean + deviation * root
    sums, masses = np.zeros((3 * len(cuts), table.shape[1])), np.zeros(3 * len(cuts))
    for i in range(len(fields)):
        for side in range(2):
            cut = cell[i] + side
            for j in range(counts[cut]):
                share = shares[i, side]
                for other in range(counts[cut]):
                    if other != j:
                        at = points[cut, other]
                        share *= (fields[i] - at) / (points[cut, j] - at)
                masses[3 * cut + j] += share
                for column in range(table.shape[1]):
                    sums[3 * cut + j, column] += share * table[i, column]
    return sums, masses
