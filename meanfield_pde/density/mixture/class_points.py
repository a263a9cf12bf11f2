"""The fine quadrature over u, by which the laws at single points are mixed into classes."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.model.row_laws import Box, Factor, IndependentEntries, RowLaw, product_rule

_NEGLIGIBLE = 1e-5  # a variance, in units of the squared length, that a factor's mean can stand for
_IN_A_PLANE = 16  # a product rule of two factors is worth so many times the points
_WIDEST_PANEL = 2  # that a light class may have, against the others'
_CORNERS = 1e-7  # the share of all rows that is left out where two tails meet, at panels of 1
_POINTS_A_PEAK = 12  # with which Sobol points leave no speckle
_CELL = 0.7  # of a lattice that needs no blur, in units of a panel
_CELLS = 0.25, 16  # that a lattice may have, against the points of a rule: if straight, and at most
_TILT = 0.1  # of a class's edge, in widths of a peak, at which it may have as many
_SMOOTH = 0.6  # the width, in steps of a lattice, from which peaks on it add up with no ripple


class Points(NamedTuple):
    u: Floats  # (point, p)
    weights: Floats  # (point,), with sum 1 in each class
    labels: Integers
    in_support: Floats  # (point, p or 0): its share of all the rows, in each source's support
    # (point, 2, p), if points stand for cells of u: the variance within each, and the least
    # variance, as one of u, at which its law merges with those of its neighbours.
    cells: Floats | None = None


def class_points(
    law: RowLaw,
    classes: Integers,
    lengths: Floats,
    share: float,
    most: float,
    *,
    marked: bool = False,
) -> Points:
    """Return the points for a marginal: a product rule for each class, or else Sobol points.

    `lengths`, `share` and `marked` are as for `RowLaw.classes`, and `most` is the number of Sobol
    points for all classes. Those in which several entries vary cost most, so they get wider panels
    if they weigh little.
    """
    terms, parts, p = law.classes(lengths, share, marked=marked), [], len(lengths)
    scales = np.append(lengths, np.full(p * marked, np.inf))  # no law depends on a mark
    negligible = _NEGLIGIBLE * share**ORDER
    rules = {label: collapsed(terms[label].factors, scales, negligible) for label in classes}
    if costly := [label for label in classes if _varying(rules[label]) > 1]:
        widening = min(sum(terms[label].weight for label in costly) ** (-1 / ORDER), _WIDEST_PANEL)
        terms = law.classes(lengths, share * widening, marked=marked)
        rules |= {label: collapsed(terms[label].factors, scales, negligible) for label in costly}
    for label, factors in rules.items():
        weight = terms[label].weight
        u, weights = points_of(factors, len(scales), _count(most, weight, len(terms)))
        if label in costly:
            kept, weights = heaviest(weights, _CORNERS * share**ORDER / (weight * len(costly)))
            u = u[kept]
        in_support = weight * weights[:, None] * u[:, p:]
        parts.append((u[:, :p], weights, np.full(len(u), label), in_support))
    return Points(*map(np.concatenate, zip(*parts, strict=True)))


def joint_points(
    law: RowLaw,
    classes: Integers,
    lengths: Floats,
    share: float,
    most: float,
    tail: float,
    bin_width: float,
) -> Points:
    """Return the points for the joint law of some axes, which have these `lengths` (axis, source).

    Where a class spans many widths of a peak in several directions, so few points would show as
    speckle, and cells of u take their place. The share `tail` of all rows is left out.
    """
    least, parts = lengths.min(axis=0), []
    terms, p = law.classes(least, share), len(least)
    for label in classes:
        weight, count = terms[label].weight, _count(most, terms[label].weight, len(terms))
        factors = collapsed(terms[label].factors, least, _NEGLIGIBLE * share**ORDER)
        variances = np.zeros(p)
        for factor in factors if _varying(factors) > 1 else ():
            variances[factor.columns] = _mean_and_variance(factor)[1]
        peaks = np.sqrt(1 + (variances / lengths**2).sum(axis=1)).prod()
        varying, size = _varying(factors), math.prod(len(each.weights) for each in factors)
        if varying < 2 or size <= count or (varying > 2 and count >= _POINTS_A_PEAK * peaks):
            u, weights = points_of(factors, p, count)
            cells = np.zeros((len(u), 2, p))
        else:
            assert isinstance(law, IndependentEntries)  # no other has several factors
            # Fitting to the marginals undoes the cells' blur, unless a class's edges lie obliquely.
            tilt = (variances / np.sort(lengths, axis=0)[1] ** 2).max() / _TILT**2
            counts = _CELLS[0] * count, np.clip(tilt, *_CELLS) * count
            fine = _CELL * share * np.hypot(least, bin_width / 12**0.5)  # a bin blurs too
            u, weights, cells = _lattice(law, law.boxes[label], fine, *counts)
        kept, weights = heaviest(weights, tail / (weight * len(terms)))
        parts.append((u[kept], weights, np.full(len(kept), label), cells[kept]))
    u, weights, labels, cells = map(np.concatenate, zip(*parts, strict=True))
    return Points(u, weights, labels, np.zeros((len(u), 0)), cells if cells.any() else None)


def _lattice(
    law: IndependentEntries, box: Box, fine: Floats, ample: float, most: float
) -> tuple[Floats, Floats, Floats]:
    """Return the means, weights and `Points.cells` of even cells of a box.

    There are an `ample` number, or up to the `most` if it takes more to reach the spacing `fine`.
    """
    p, pairs = len(box), list(zip(law.entries, box, strict=True))
    means, variances = np.transpose([entry.mean_and_variance(piece) for entry, piece in pairs])
    extents = np.array([entry.extent(piece) if piece.high else 0 for entry, piece in pairs])
    for level in itertools.count(-6):
        spacings = fine * 2 ** (level / 4)
        is_split = 12 * variances > spacings**2
        if np.prod((extents // spacings + 2)[is_split]) <= (ample if level < 0 else most):
            break
    factors = []
    for column, (entry, piece) in enumerate(pairs):
        table, weights = np.array([[means[column], variances[column], 0]]), np.ones(1)
        if is_split[column]:
            (centres, weights), within, steps = entry.even_cells(piece, spacings[column])
            table = np.column_stack([centres, within, (_SMOOTH * steps) ** 2])
        factors.append(Factor(column + p * np.arange(3), table, weights))
    table, weights = product_rule(factors, 3 * p)
    return table[:, :p], weights, table[:, p:].reshape(-1, 2, p)


def points_of(factors: list[Factor], p: int, count: int) -> tuple[Floats, Floats]:
    """Return the factors' product rule, or `count` Sobol points if that would be far larger."""
    varying = _varying(factors)
    allowed = math.inf if varying < 2 else _IN_A_PLANE * count if varying == 2 else count
    if math.prod(len(factor.weights) for factor in factors) <= allowed:
        return product_rule(factors, p)
    return _sampled(factors, p, count)


def collapsed(factors: list[Factor], lengths: Floats, negligible: float) -> list[Factor]:
    """Return the factors, with its mean for each whose variance in `lengths` is `negligible`."""
    out = []
    for factor in factors:
        mean, variance = _mean_and_variance(factor)
        is_wide = (variance / lengths[factor.columns] ** 2).sum() > negligible
        out.append(factor if is_wide else Factor(factor.columns, mean[None], np.ones(1)))
    return out


def heaviest(weights: Floats, left_out: float) -> tuple[Integers, Floats]:
    """Return the indices and the new weights of all but the lightest points, up to `left_out`."""
    order = np.argsort(weights, kind="stable")
    kept = np.sort(order[np.cumsum(weights[order]) > min(left_out, 0.1)])
    return kept, weights[kept] / weights[kept].sum()


def _count(most: float, weight: float, classes: int) -> int:
    return int(2 ** round(math.log2(most * max(weight, 1 / classes))))


def _varying(factors: list[Factor]) -> int:
    return sum(len(factor.weights) > 1 for factor in factors)


def _mean_and_variance(factor: Factor) -> tuple[Floats, Floats]:
    mean = np.einsum("i,ij", factor.weights, factor.points)
    return mean, np.einsum("i,ij", factor.weights, (factor.points - mean) ** 2)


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
