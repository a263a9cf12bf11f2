"""Whether the user's samples look like the model's, y = U c/√n + a, judged on a few of them.

Off U they should have variance 1, no correlations and no mean. For two independent samples
y·y′ has the mean |E y|², and (y·y′)² − |y|²|y′|²/d has the mean Σ (λ − λ̄)² over the d eigenvalues
of E[y yᵀ]. Each is summed over all pairs and divided by the root of its sum of squares. For white
data of any law that ratio has at worst the tail of (χ²₁ − 1)/√2, whatever n and the count are.

Along U, c = Uᵀy/√n is held to each source's characteristic function, by Hoeffding's bound.
"""

import math
from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.model.sources import Source
from meanfield_pde.sgd.samples import SampleSplit

_MOST_NUMBERS = 2**22  # that a test reads
_MOST_FOR_PAIRS, _MOST_FOR_SOURCES = 1024, 16384  # samples
_FEWEST = 32  # samples; fewer do not show how much they vary
_STRETCH = 16  # consecutive samples

_PAIRS_LIMIT = 10  # (χ²₁ − 1)/√2 exceeds it once in 10,000 times
_NORMAL_LIMIT = 5
_FALSE_ALARMS = 1e-5
_HARMLESS = 0.02  # in a variance, a correlation or a characteristic function
_FREQUENCIES = np.array([0.5, 1, 2, 3])  # for variance 1


def doubts_about(
    split: SampleSplit, steps: range, U: Floats, sources: Sequence[Source]
) -> str | None:
    """Describe what is plainly wrong with the samples that these steps will take, if anything."""
    if split.runs * len(steps) < _FEWEST:
        return None
    Y = _probe(split, steps, _MOST_FOR_PAIRS)
    if faults := _faults_of_whiteness(Y, U, len(split.samples.Y)):
        return (
            f"data are not white: {'; '.join(faults)}. They are used as they are, but the theory "
            "assumes independent samples with mean 0, and with covariance I off the components."
        )
    c = _probe(split, steps, _MOST_FOR_SOURCES) @ U / math.sqrt(len(U))
    if fault := _fault_of_sources(c, sources):
        return (
            f"data do not hold the problem's sources along U: {fault}. Q is measured against U, "
            "so give the data's components as prior.matrix, with their sources in that order."
        )
    return None


def _probe(split: SampleSplit, steps: range, most: int) -> Floats:
    """Return short stretches of samples, spread evenly over all that the runs will take."""
    samples, total = split.samples, split.runs * len(steps)
    stretches = max(_FEWEST, min(most, _MOST_NUMBERS // samples.n)) // _STRETCH
    places = np.arange(min(total, stretches * _STRETCH))
    if len(places) < total:
        places += places // _STRETCH * ((total - len(places)) // (stretches - 1))
    runs, offsets = np.divmod(places, len(steps))
    rows = split.row(0, steps.start) + runs * split.length + offsets
    Y = np.asarray(samples.Y[rows], float)
    for row in rows[~np.isfinite(Y).all(axis=1)]:
        samples.require_finite(row, row + 1)
    return Y


def _faults_of_whiteness(Y: Floats, U: Floats, count: int) -> list[str]:
    """List the faults of Y, a few of `count` samples. Centring takes 1/count off a variance."""
    if not (size := float(abs(Y).max())):
        return ["they are all zero"]
    (n, p), Y = U.shape, Y / size  # so that no square overflows
    c = Y @ U / math.sqrt(n)
    outside = Y - c @ U.T / math.sqrt(n)
    products = outside @ outside.T
    whole = products + c @ c.T
    # Each test takes for granted what those before it have checked.
    if (serial := _serial_correlation(whole)) is not None:
        return [f"each sample has the correlation {serial:.2g} with the next, so shuffle them"]
    if _is_positive(pairs := _off_diagonal(whole)):
        mean = size * math.sqrt(pairs.mean() / n)
        return [f"their mean is not 0, but about {mean:.2g} in size, so subtract it"]
    faults, squares = [], products.diagonal() / (n - p)
    if not _may_have_mean(squares, 1 / size / size, n - p, _HARMLESS + 1 / count):
        deviation = size * math.sqrt(squares.mean())
        faults.append(f"their standard deviation is {deviation:.3g}, not 1{_hint(deviation, n)}")
    if (spread := _spread_of_eigenvalues(products, n - p)) is not None:
        faults.append(
            "their entries are correlated or differ in variance, so that the eigenvalues of the "
            f"covariance spread by {spread:.0%} of their mean"
        )
    return faults


def _serial_correlation(products: Floats) -> float | None:
    """Return the correlation of successive samples, if they plainly have one.

    Each sample's product with a distant one takes off what a mean would add.
    """
    far = len(products) // 2
    terms = products.diagonal(1)[: len(products) - far] - products.diagonal(far)
    if not abs(terms.sum()) > _NORMAL_LIMIT * np.linalg.norm(terms):
        return None
    correlation = terms.mean() / (products.diagonal().mean() - products.diagonal(far).mean())
    return float(correlation) if abs(correlation) > _HARMLESS else None


def _may_have_mean(squares: Floats, expected: float, d: int, slack: float) -> bool:
    """Test the squares' mean as a χ², with fewer degrees if they vary more than normal ones."""
    from scipy.special import chdtri  # slow to load, and drawn samples do without it

    mean, variance = float(squares.mean()), float(squares.var())
    freedom = len(squares) * (min(d, 2 * mean**2 / variance) if variance else d)
    high, low = chdtri(freedom, [_FALSE_ALARMS, 1 - _FALSE_ALARMS]) / freedom
    return bool(low * (1 - slack) * expected <= mean <= high * (1 + slack) * expected)


def _hint(deviation: float, n: int) -> str:
    for remedy, factor in ("multiply", n**-0.5), ("divide", n**0.5):
        if 0.9 < deviation / factor < 1.1:
            return f", so {remedy} them by √n"
    return ""


def _spread_of_eigenvalues(products: Floats, d: int) -> float | None:
    """Return the relative spread of the covariance's eigenvalues, if the products show any."""
    if d == 1:
        return None
    pairs, squares = _off_diagonal(products), products.diagonal()
    isotropic = _off_diagonal(np.outer(squares, squares)) / d
    excess = (pairs - pairs.mean()) ** 2 - isotropic
    return math.sqrt(excess.mean() / isotropic.mean()) if _is_positive(excess) else None


def _off_diagonal(products: Floats) -> Floats:
    return np.asarray(products[np.tri(len(products), k=-1, dtype=bool)])


def _is_positive(terms: Floats) -> bool:
    """Return whether a function of two samples has a mean above 0, from its values on pairs."""
    return bool(terms.sum() > _PAIRS_LIMIT * np.linalg.norm(terms))


def _fault_of_sources(c: Floats, sources: Sequence[Source]) -> str | None:
    tests = 2 * len(_FREQUENCIES) * len(sources)
    limit = _HARMLESS + math.sqrt(2 * math.log(2 * tests / _FALSE_ALARMS) / len(c))
    for number, (column, source) in enumerate(zip(c.T, sources, strict=True), 1):
        omega = _FREQUENCIES / math.sqrt(source.variance)
        exact = np.exp(1j * np.outer(omega, source.values)) @ source.probabilities
        exact *= SHAPES[source.shape].characteristic(source.spread * omega)
        gap = np.exp(1j * np.outer(omega, column)).mean(axis=1) - exact
        if abs(gap.view(float)).max() > limit:
            found = ", ".join(f"{np.mean(column**order):.2g}" for order in range(1, 5))
            wanted = ", ".join(f"{round(source.moment(order), 12):.2g}" for order in range(1, 5))
            return f"the first four moments of source {number} are {found}, and not {wanted}"
    products, squares = np.triu(c.T @ c, 1), c**2
    lengths = np.linalg.norm(c, axis=0)
    limits = np.maximum(
        (_NORMAL_LIMIT + 1) * np.sqrt(squares.T @ squares), _HARMLESS * np.outer(lengths, lengths)
    )
    for a, b in np.argwhere(abs(products) > limits):
        correlation = products[a, b] / lengths[a] / lengths[b]
        return f"sources {a + 1} and {b + 1} have the correlation {correlation:.2g}"
    return None
