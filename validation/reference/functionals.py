"""Functionals of laws that are known in closed form, by plain sums on a dense grid."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from validation.reference.priors import LAWS
from validation.reference.solution import Array

LogDensity = Callable[[Array, Array], Array]  # of x given u, up to a constant for each u


def normal(overlap: float, variance: float) -> LogDensity:
    return lambda x, u: -((x - overlap * u) ** 2) / (2 * variance)


def gibbs_under_l1(A: float, B: float, D: float, weight: float) -> LogDensity:
    return lambda x, u: (A * x**2 / 2 + B * u * x - weight * abs(x)) / D


def slab(kind: str, sparsity: float, step: float = 0.02) -> tuple[Array, Array]:
    """The midpoints of cells with edges at the multiples of `step`, their masses, and the zero."""
    law = LAWS[kind]
    edges = (
        np.arange(*(law.ppf([1e-9, 1 - 1e-9]) / sparsity**0.5 / step).round() + np.array([-1, 2]))
        * step
    )
    masses = np.diff(law.cdf(edges * sparsity**0.5))
    ends = edges.clip(*np.divide(law.support(), sparsity**0.5))
    u = (ends[1:] + ends[:-1]) / 2
    return np.append(u, 0), np.append(sparsity * masses, 1 - sparsity)


class GridLaw:
    """The masses of (u, x) on cells of x whose edges are the multiples of `step`."""

    def __init__(
        self, law: LogDensity, u: Array, weights: Array, reach: float, step: float = 0.005
    ) -> None:
        self.u, self.weights, self.step = u[:, None], weights, step
        self.x = (np.arange(-round(reach / step), round(reach / step)) + 0.5) * step
        exponent = law(self.x, self.u)
        self.given = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        self.given /= self.given.sum(axis=1, keepdims=True)
        self.pooled = weights @ self.given
        self.posterior_mean = (weights * u) @ self.given / (self.pooled + 1e-300)

    def expect(self, g: Callable[[Array, Array], Array]) -> float:
        return float(self.weights @ (self.given * g(self.x, self.u)).sum(axis=1))

    def information(self) -> dict[str, float]:
        entropy = stats.entropy(self.pooled)
        return {
            "entropy": entropy + np.log(self.step),
            "mutual_information": entropy - self.weights @ stats.entropy(self.given, axis=1),
            "denoised_mse": self.expect(lambda _, u: (u - self.posterior_mean) ** 2),
        }

    def distance(self, other: "GridLaw") -> dict[str, float]:
        pooled, given = self.pooled - other.pooled, self.given - other.given
        return {
            "total_variation": abs(pooled).sum() / 2,
            "wasserstein": abs(pooled.cumsum()).sum() * self.step,
            "conditional_total_variation": self.weights @ abs(given).sum(axis=1) / 2,
            "conditional_wasserstein": self.weights @ abs(given.cumsum(1)).sum(1) * self.step,
        }
