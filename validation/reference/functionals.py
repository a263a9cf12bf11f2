"""Functionals of laws that are known in closed form, by plain sums on even grids."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from validation.reference.priors import LAWS
from validation.reference.solution import Array

LogDensity = Callable[[Array, Array], Array]  # of x given u, up to a constant for each u
Function = Callable[[Array, Array], Array]

# Their jumps lie on the edges of the cells.
FUNCTIONS: dict[str, Function] = {
    "squared error": lambda x, u: (x - u) ** 2,
    "missed": lambda x, u: (abs(x) < 0.1) & (u != 0),
    "jump in u": lambda x, u: (abs(u) > 1) * x * u,
    "tail": lambda x, _: x > 2,
}


def normal(overlap: float, variance: float) -> LogDensity:
    return lambda x, u: -((x - overlap * u) ** 2) / (2 * variance)


def gibbs_under_l1(A: float, B: float, D: float, weight: float) -> LogDensity:
    return lambda x, u: (A * x**2 / 2 + B * u * x - weight * abs(x)) / D


class ExactLaw:
    """The law of (x, u) for one entry, which is of this `kind` or else takes one non-zero value.

    Every sum is extrapolated from cells of two sizes, of which the smaller is `step` in x.
    """

    def __init__(
        self, law: LogDensity, kind: str | None, sparsity: float, step: float = 0.0125
    ) -> None:
        self._grids = [_Grid(law, *_entry(kind, sparsity, 2 * h), h) for h in (step, 2 * step)]

    def expect(self, g: Function) -> float:
        return self._limit([{"value": grid.expect(g)} for grid in self._grids])["value"]

    def information(self) -> dict[str, float]:
        return self._limit([grid.information() for grid in self._grids])

    def posterior_mean(self, x: Array) -> Array:
        return np.interp(x, self._grids[0].x, self._grids[0].posterior_mean)

    def distance(self, other: "ExactLaw") -> dict[str, float]:
        return self._limit(list(map(_Grid.distance, self._grids, other._grids)))

    @staticmethod
    def _limit(values: list[dict[str, float]]) -> dict[str, float]:
        fine, coarse = values
        return {name: (4 * fine[name] - coarse[name]) / 3 for name in fine}


def _entry(kind: str | None, sparsity: float, step: float) -> tuple[Array, Array]:
    """The midpoints of cells with edges at the multiples of `step`, the zero, and their masses."""
    if kind is None:
        return np.array([sparsity**-0.5, 0]), np.array([sparsity, 1 - sparsity])
    law, scale = LAWS[kind], sparsity**-0.5
    first, last = (law.ppf([1e-8, 1 - 1e-8]) * scale / step).round()
    edges = (np.arange(first - 1, last + 2) * step).clip(*np.multiply(law.support(), scale))
    masses = sparsity * np.diff(law.cdf(edges / scale))
    return np.append((edges[1:] + edges[:-1]) / 2, 0), np.append(masses, 1 - sparsity)


class _Grid:
    def __init__(self, law: LogDensity, u: Array, weights: Array, step: float) -> None:
        self.u, self.weights, self.step = u[:, None], weights, step
        count = round((1.2 * abs(u).max() + 5) / step)
        self.x = (np.arange(-count, count) + 0.5) * step
        exponent = law(self.x, self.u)
        self.given = np.exp((exponent - exponent.max(axis=1, keepdims=True)).clip(-200))
        self.given /= self.given.sum(axis=1, keepdims=True)
        self.pooled = weights @ self.given
        self.posterior_mean = (weights * u) @ self.given / self.pooled

    def expect(self, g: Function) -> float:
        return float(self.weights @ (self.given * g(self.x, self.u)).sum(axis=1))

    def information(self) -> dict[str, float]:
        entropy = stats.entropy(self.pooled)
        return {
            "entropy": entropy + np.log(self.step),
            "mutual_information": entropy - self.weights @ stats.entropy(self.given, axis=1),
            "denoised_mse": self.expect(lambda _, u: (u - self.posterior_mean) ** 2),
        }

    def distance(self, other: "_Grid") -> dict[str, float]:
        pooled, given = self.pooled - other.pooled, self.given - other.given
        return {
            "total_variation": abs(pooled).sum() / 2,
            "wasserstein": abs(pooled.cumsum()).sum() * self.step,
            "conditional_total_variation": self.weights @ abs(given).sum(axis=1) / 2,
            "conditional_wasserstein": self.weights @ abs(given.cumsum(1)).sum(1) * self.step,
        }
