"""The information limit from its definition, by sums over dense grids.

It shares no code with the package, and is accurate while the noise is wider than a law's cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import stats
from scipy.integrate import solve_ivp

Rate = Callable[[float], float]  # ds/dt, from mmse

_SHAPES = {  # each with variance 1, and the interval that holds it
    "gaussian": (stats.norm(), -8, 8),
    "uniform": (stats.uniform(-(3**0.5), 12**0.5), -(3**0.5), 3**0.5),
    "laplace": (stats.laplace(scale=0.5**0.5), -20, 20),
    "exponential": (stats.expon(-1), -1, 28),
}
_Z = np.linspace(-8.5, 8.5, 137)
_Z_WEIGHTS = stats.norm.pdf(_Z) * (_Z[1] - _Z[0])


class Law(NamedTuple):
    values: np.ndarray
    weights: np.ndarray


def continuous(kind: str, scale: float = 1.0, sparsity: float = 1.0, cells: int = 40) -> Law:
    """Return 0, or with probability `sparsity` the shape `kind` times `scale`/√`sparsity`."""
    (shape, low, high), (nodes, weights) = _SHAPES[kind], leggauss(8)
    half = (high - low) / cells / 2
    z = (np.linspace(low + half, high - half, cells)[:, None] + half * nodes).ravel()
    masses = shape.pdf(z) * np.tile(half * weights, cells)
    return Law(np.append(z * scale / sparsity**0.5, 0), np.append(sparsity * masses, 1 - sparsity))


def _likelihoods(law: Law, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Return y = u + σz on a grid, and the probability (y, u) of each pair."""
    y = np.arange(law.values.min() - 9 * sigma, law.values.max() + 9 * sigma, step := sigma / 8)
    joint = np.exp(-np.minimum(((y[:, None] - law.values) / sigma) ** 2 / 2, 500)) * law.weights
    return y, joint * step / (sigma * (2 * np.pi) ** 0.5)


def mmse(prior: Law, snr: float) -> float:
    _, joint = _likelihoods(prior, snr**-0.5)
    means = joint @ prior.values / joint.sum(axis=1)
    return float((joint * (prior.values - means[:, None]) ** 2).sum())


def score_rate(f: Callable, source: Law, overlaps: int = 1) -> Rate:
    """Return the largest Ψ²/C over so many overlaps from Q down to −Q. E f′ is by Stein's lemma."""

    def at(q: float) -> float:
        spread, c = (1 - q * q) ** 0.5, source.values[:, None]
        values = f(q * c + spread * _Z)
        psi = source.weights @ (values * (c - q * _Z / spread)) @ _Z_WEIGHTS
        return psi**2 / (source.weights @ values**2 @ _Z_WEIGHTS)

    return lambda m: max(map(at, (1 - m) ** 0.5 * np.linspace(1, -1, overlaps)))


def best_rate(source: Law) -> Rate:
    """Return E f² for f = (E[c | v] − Q v)/(1 − Q²)."""

    def rate(m: float) -> float:
        Q = (1 - m) ** 0.5
        v, joint = _likelihoods(Law(Q * source.values, source.weights), m**0.5)
        masses = joint.sum(axis=1)
        return float(masses @ ((joint @ source.values / masses - Q * v) / m) ** 2)

    return rate


def best_rate_with_labels(source: Law, sigma: float) -> Rate:
    """Return E g² for g = E[c − (v − Q c)/m | v, label], at Q = S = 1 − m."""

    def rate(m: float) -> float:
        c, Q = source.values, 1 - m
        v, with_v = _likelihoods(Law(Q * c, source.weights), (Q * m) ** 0.5)
        _, with_label = _likelihoods(Law(c, np.ones(len(c))), sigma)
        pulls = (with_v * (c - (v[:, None] - Q * c) / m)) @ with_label.T
        return float((pulls**2 / (with_v @ with_label.T + 1e-300)).sum())

    return rate


def time_between(prior: Law, rate: Rate, first: float, last: float) -> float:
    """Return the time in which s grows from `first` to `last`, both above 0."""
    (nodes, weights), half = leggauss(12), np.log(last / first) / 2
    snrs = first * np.exp(half * (nodes + 1))
    return float(half * weights @ [s / rate(mmse(prior, s)) for s in snrs])


def errors(prior: Law, rate: Rate, first: float, times: list[float]) -> np.ndarray:
    """Return mmse at the `times`, from s = `first`."""
    course = solve_ivp(
        lambda _, s: [rate(mmse(prior, s[0]))], (0, times[-1]), [first], t_eval=times, rtol=1e-6
    )
    return np.array([mmse(prior, s) for s in course.y[0]])
