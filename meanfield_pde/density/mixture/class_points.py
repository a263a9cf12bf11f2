"""The fine quadrature over u, by which the laws at single points are mixed into classes."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.model.row_laws import Factor, RowLaw, product_rule

_NEGLIGIBLE = 1e-5  # a variance, in units of the squared length, that a factor's mean can stand for
_IN_A_PLANE = 16  # a product rule of two factors is worth so many times the points


class Points(NamedTuple):
    u: Floats  # (point, p)
    weights: Floats  # (point,), with sum 1 in each class
    labels: Integers
    in_support: Floats  # (point, p or 0): its share of all the rows, in each source's support


def class_points(
    law: RowLaw,
    classes: Integers,
    lengths: Floats,
    share: float,
    most: float,
    tail: float = 0.0,
    *,
    marked: bool = False,
) -> Points:
    """Return a product rule for each of the `classes`, or Sobol points where that passes `most`.

    `lengths`, `share` and `marked` are as for `RowLaw.classes`. The lightest points of a class are
    left out, up to the share `tail` of all rows.
    """
    terms, parts, p = law.classes(lengths, share, marked=marked), [], len(lengths)
    lengths = np.append(lengths, np.full(p * marked, np.inf))  # no law depends on a mark
    for label in classes:
        weight, factors = terms[label]
        factors = [_collapsed(factor, lengths, share) for factor in factors]
        count = 2 ** round(math.log2(most * max(weight, 1 / len(terms))))
        varying = sum(len(factor.weights) > 1 for factor in factors)
        allowed = math.inf if varying < 2 else _IN_A_PLANE * count if varying == 2 else count
        if math.prod(len(factor.weights) for factor in factors) <= allowed:
            u, weights = product_rule(factors, len(lengths))
        else:
            u, weights = _sampled(factors, len(lengths), count)
        if tail:
            order = np.argsort(weights, kind="stable")
            kept = order[np.cumsum(weights[order]) > min(tail / (weight * len(terms)), 0.1)]
            u, weights = u[kept], weights[kept] / weights[kept].sum()
        in_support = weight * weights[:, None] * u[:, p:]
        parts.append((u[:, :p], weights, np.full(len(u), label), in_support))
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def _collapsed(factor: Factor, lengths: Floats, share: float) -> Factor:
    columns, points, weights = factor
    mean = np.einsum("i,ij", weights, points)
    variance = np.einsum("i,ij->", weights, ((points - mean) / lengths[columns]) ** 2)
    is_wide = variance > _NEGLIGIBLE * share**ORDER
    return factor if is_wide else Factor(columns, mean[None], np.ones(1))


def _sampled(factors: list[Factor], p: int, count: int) -> tuple[Floats, Floats]:
    """Return Sobol points. The factors with most points get the first, most even, dimensions."""
    u, ranked = np.zeros((count, p)), sorted(factors, key=lambda factor: -len(factor.weights))
    for (columns, points, weights), levels in zip(ranked, _sobol(len(factors), count), strict=True):
        order = np.argsort(points[:, 0])
        u[:, columns] = points[order[np.cumsum(weights[order])[:-1].searchsorted(levels)]]
    return u, np.full(count, 1 / count)


@cache
def _sobol(dimensions: int, count: int) -> Floats:
    from scipy.stats.qmc import Sobol

    return np.asarray(Sobol(dimensions, seed=0).random(count).T)
