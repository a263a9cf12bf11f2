"""The law of one source."""

from dataclasses import dataclass, replace
from math import comb

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES


@dataclass(frozen=True)
class Source:
    """A discrete law plus `spread` times an independent `shape`: mean 0 and `variance` in all."""

    values: tuple[float, ...] = (0.0,)
    probabilities: tuple[float, ...] = (1.0,)
    spread: float = 0.0
    shape: str = "uniform"
    variance: float = 1.0

    def with_variance(self, variance: float) -> "Source":
        factor = (variance / self.variance) ** 0.5
        values = tuple(factor * value for value in self.values)
        return replace(self, values=values, spread=factor * self.spread, variance=variance)

    @property
    def is_gaussian(self) -> bool:
        return self.shape == "gaussian" and not any(self.values)

    @property
    def is_symmetric(self) -> bool:
        """Return whether −c has the law of c, as far as its odd moments show."""
        return all(abs(self.moment(r)) < 1e-12 * self.variance ** (r / 2) for r in (3, 5, 7, 9))

    def moment(self, order: int) -> float:
        return sum(
            comb(order, j)
            * float(np.dot(self.probabilities, np.power(self.values, order - j)))
            * self.spread**j
            * SHAPES[self.shape].moment(j)
            for j in range(order + 1)
        )

    def cumulants(self, highest: int) -> Floats:
        """Return the cumulants of order 0 to `highest`, indexed by their order."""
        m = [self.moment(order) for order in range(highest + 1)]
        kappa = np.zeros(highest + 1)
        for r in range(1, highest + 1):
            kappa[r] = m[r] - sum(comb(r - 1, j - 1) * kappa[j] * m[r - j] for j in range(1, r))
        return kappa

    def sample(self, rng: np.random.Generator, size: int) -> Floats:
        discrete: Floats = rng.choice(np.array(self.values), size, p=self.probabilities)
        return discrete + self.spread * SHAPES[self.shape].sample(rng, size)
