"""The joint law of a pair that has no grid: its two marginals, joined by a Gaussian copula.

With z the normal score of x and h_n the normalized Hermite polynomials, Mehler's formula gives

    P(x_i, x_j) = Σ_n ρⁿ h_n(z_i) P_i(x_i) · h_n(z_j) P_j(x_j)

and ρ is chosen to give the pair's covariance. That is exact for a normal law.
"""

from functools import cached_property

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.grid.products import add_products
from meanfield_pde.density.grid.stencils import X

_LAST_TERM, _NO_MASS = 1e-9, 1e-14
_MOST_CORRELATION = 0.997  # where the series has 7,000 terms
_MOMENT_TERMS = 16  # x(z) is smooth, so its own series is short
_NEWTON_STEPS = 8
_MISSED_MARGIN = 1.5  # for what the conditional means do not show


def hermite_masses(masses: Floats, correlation: float) -> Floats:
    """The integral of h_n(z) P over each cell, (law, n, cell), from `masses` (law, cell).

    There are enough terms for a copula with this correlation.
    """
    from scipy.special import ndtri

    below, z, now = (
        np.cumsum(masses, axis=1)[:, :-1],
        *np.zeros((2, len(masses), masses.shape[1] + 1)),
    )
    z[:, 1:-1] = ndtri(below.clip(_NO_MASS, 1 - _NO_MASS))
    now[:, 1:-1] = SHAPES["gaussian"].density(z[:, 1:-1]) * (abs(below - 0.5) < 0.5 - _NO_MASS)
    before = 0 * now
    out = np.empty((len(masses), max(_terms(correlation), _MOMENT_TERMS), masses.shape[1]))
    out[:, 0] = masses
    for n in range(1, out.shape[1]):
        out[:, n] = (now[:, :-1] - now[:, 1:]) / n**0.5
        before, now = now, (z * now - (n - 1) ** 0.5 * before) / n**0.5
    return out


def joined(first: Floats, second: Floats, correlation: float) -> Floats:
    """The masses (cell, cell), from the `hermite_masses` of two laws."""
    count, out = _terms(correlation), np.zeros((first.shape[1], second.shape[1]))
    add_products(first[:count] * (correlation ** np.arange(count))[:, None], second[:count], out)
    return out


def _terms(correlation: float) -> int:
    return int(np.log(_LAST_TERM) / np.log(max(abs(correlation), _LAST_TERM))) + 1


def _powers(rho: Floats) -> Floats:
    """ρ⁰, ρ¹ and so on along a new axis, one for each term of x(z) but the first."""
    return np.vander(rho.ravel(), _MOMENT_TERMS - 1, increasing=True).reshape(*rho.shape, -1)


class Copulas:
    """Those of all the pairs of one atom. Its tables are padded as the lines are."""

    def __init__(self, law: ReducedLaw) -> None:
        self._law, self._x = law, law.grid.integrals[:, X]
        self._marginals = np.einsum("iic->ic", law.padded_lines).copy()
        self._series = hermite_masses(self._marginals, 0.0)
        self._moments = np.einsum("inc,ic->in", self._series, self._x)  # E[x h_n(z)]
        self._spread = np.sqrt(law.covariance.diagonal())

    @cached_property
    def correlations(self) -> Floats:
        """ρ, (i, j), and 0 on the diagonal."""
        wanted = self._law.correlation
        np.fill_diagonal(wanted, 0)
        terms = self._moments[:, 1:] / np.linalg.norm(self._moments[:, 1:], axis=1, keepdims=True)
        products, n, rho = (
            terms[:, None] * terms,
            np.arange(1, _MOMENT_TERMS),
            wanted.clip(-_MOST_CORRELATION, _MOST_CORRELATION),
        )
        for _ in range(_NEWTON_STEPS):
            parts = products * _powers(rho)
            excess = rho * parts.sum(axis=2) - wanted
            if abs(excess).max() < 1e-8:
                break
            rho = rho - excess / (parts * n).sum(axis=2).clip(0.1)
            rho = rho.clip(-_MOST_CORRELATION, _MOST_CORRELATION)
        return rho

    @cached_property
    def _linear(self) -> Floats:
        """(x − m) P / S_ii, (i, cell)."""
        return np.asarray(self._law.tabulated()[0] / self._spread[:, None] ** 2)

    @cached_property
    def _missed(self) -> Floats:
        """The part of E[x_l | x_i] P_i that the copula misses, (i, l, cell)."""
        weights = self.correlations[..., None] * _powers(self.correlations) * self._moments[:, 1:]
        linear = self._law.covariance[..., None] * self._linear[:, None]
        own = np.einsum("iln,inc->ilc", weights, self._series[:, 1:])
        return np.asarray(linear + self._law.padded_lines - own)

    def errors(self) -> Floats:
        """(i, j): from the L1 norm of the least change that would give the conditional means."""
        sizes = _MISSED_MARGIN * abs(self._missed).sum(axis=2) / self._spread
        return np.asarray(sizes + sizes.T + (abs(self.correlations) == _MOST_CORRELATION))

    def on_own_cells(self, pair: Pair) -> Floats:
        """The pair's masses with that change made, from which a grid of its own can go on."""
        (i, j), rho, linear = pair, self.correlations[pair], self._linear
        first, second = hermite_masses(self._marginals[list(pair)], rho)
        twice = (self._missed[i, j] * self._x[i]).sum()  # the covariance that both sides add
        masses = joined(first, second, rho) + np.outer(
            self._missed[i, j] - twice * linear[i], linear[j]
        )
        masses += np.outer(linear[i], self._missed[j, i])
        return np.array(masses[: self._law.grid.shape[i], : self._law.grid.shape[j]])
