"""Whether U could be a sample of the prior. Each test raises a `Misfit` that says how it is not.

U has columns of mean square 1. A sample of independent rows fails a test about once in a million.
"""

import math
from itertools import combinations

import numpy as np
from scipy import special

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.rounding import second_moment

_CHANCE = 1e-6
_DEVIATIONS = 5.5  # as rare, with room for a skewed statistic
_ROUNDED_TO_ZERO = 1e-3  # the share of entries that may be
_ZERO = 1e-9
_SIDEWAYS = 0.02  # how far rounding may move a value


class Misfit(Exception):
    """U is no sample of the prior. The text completes "U does not fit the prior: "."""


def check_support(support: Booleans, prior: Prior) -> None:
    """Check the share of non-zero entries in each column, and in each two."""
    n, shares = len(support), prior.weights @ prior.support
    both, counts = second_moment(prior.support, prior.weights), support.T.astype(float) @ support
    for j, share in enumerate(shares):
        if _is_unlikely(counts[j, j], n, share * (1 - _ROUNDED_TO_ZERO), share):
            raise Misfit(
                f"column {j + 1} is non-zero in {counts[j, j] / n:.1%} of the rows, and the "
                f"prior's sparsity there is {share:.1%}"
            )
    check_disjoint(support, prior)
    for i, j in combinations(range(len(shares)), 2):
        if _is_unlikely(counts[i, j], n, both[i, j] * (1 - 2 * _ROUNDED_TO_ZERO), both[i, j]):
            raise Misfit(
                f"the supports of columns {i + 1} and {j + 1} overlap in {counts[i, j] / n:.1%} of "
                f"the rows, and in the prior they do in {both[i, j]:.1%}"
            )


def check_disjoint(support: Booleans, prior: Prior) -> None:
    given = prior.support if prior.matrix is None else abs(prior.matrix) > _ZERO
    counts = support.T.astype(float) @ support * (given.T @ given == 0)
    for i, j in np.argwhere(counts):
        raise Misfit(
            f"the supports of columns {i + 1} and {j + 1} overlap in {counts[i, j]:.0f} rows, and "
            "in the prior they are disjoint"
        )


def check_counts(atom: Integers, prior: Prior) -> None:
    weights, n = prior.weights, len(atom)
    counts = np.bincount(atom, minlength=len(weights))
    if (faults := _is_unlikely(counts, n, weights, weights, len(weights))).any():
        a = faults.argmax()
        raise Misfit(
            f"{counts[a] / n:.1%} of the rows are at the atom {as_row(prior.atoms[a])}, whose "
            f"weight is {weights[a]:.1%}"
        )


def check_cosines(U: Floats) -> None:
    """Check the cosine of each two columns against the spread that its terms give it."""
    products, spread = U.T @ U, np.sqrt((U**2).T @ U**2)
    excess = np.triu(abs(products) - _DEVIATIONS * spread - 1e-9, 1)
    if excess.max() > 0:
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        raise Misfit(
            f"columns {i + 1} and {j + 1} are not orthogonal. Their cosine is "
            f"{products[i, j] / len(U):.2g}, where chance would give {spread[i, j] / len(U):.1g}"
        )


def check_values(values: Floats, law: Floats, what: str, blur: float) -> None:
    """Check values at any scale against a law's sorted quantiles: by mean size, then by shape.

    `blur` is the typical distance by which orthogonalization may have moved a value.
    """
    m = len(values)
    values, law = (x / math.sqrt(np.mean(x**2)) for x in (np.sort(values), law))
    size, expected = abs(values).mean(), abs(law).mean()
    spread = np.std(abs(law) - expected * law**2 / 2) / math.sqrt(m)  # by the delta method
    bias = _DEVIATIONS**2 / m * (1 - expected)  # a ratio of few values is skewed
    if abs(size - expected) > _DEVIATIONS * spread + bias + _SIDEWAYS / 2 + blur:
        raise Misfit(
            f"{what} have a mean size of {size:.3g} times their root mean square, and the prior's "
            f"have {expected:.3g}, so their tails differ"
        )
    # The band of Dvoretzky, Kiefer and Wolfowitz, widened by the error of the scale.
    slack = _SIDEWAYS + _DEVIATIONS * (blur + abs(values) * np.std(law**2) / 2 / math.sqrt(m))
    found = values.searchsorted(values, "right") / m, values.searchsorted(values) / m
    bounds = law.searchsorted([values + slack, values - slack]) / len(law)
    gaps = np.array([found[0] - bounds[0], bounds[1] - found[1]])
    if gaps.max() > math.sqrt(math.log(2 / _CHANCE) / (2 * m)):
        side, at = np.unravel_index(gaps.argmax(), gaps.shape)
        raise Misfit(
            f"of {what}, {found[side][at]:.0%} lie below {values[at]:.2g} times their root mean "
            f"square, and of the prior's about {bounds[side][at]:.0%}"
        )


def as_row(row: Floats) -> str:
    return f"({', '.join(f'{entry + 0:.3g}' for entry in row.round(6))})"


def _is_unlikely(
    count: Floats | Integers, n: int, least: Floats, most: Floats, tests: int = 1
) -> Booleans:
    """Return whether a binomial count is unlikely at any chance between `least` and `most`."""
    below = special.bdtr(count, n, np.clip(least, 0, 1))
    above = special.bdtr(n - count, n, np.clip(1 - most, 0, 1))
    return np.asarray(np.minimum(below, above) < _CHANCE / 2 / tests)
