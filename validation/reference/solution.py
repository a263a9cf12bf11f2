"""A reference solution, and the distance from it that `tol` bounds."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

Array = np.ndarray

STORED = Path(__file__).parents[2] / "tests" / "data" / "reference"


class Solution(NamedTuple):
    Q: Array  # (time, k, p)
    R: Array  # (time, k, k)
    mass: Array  # (time, atom, bin, ...), given the atom

    @classmethod
    def stored(cls, name: str) -> "Solution":
        with np.load(STORED / f"{name}.npz") as file:
            return cls(file["Q"], file["R"], file["mass"])

    @classmethod
    def of(cls, result: xr.Dataset) -> "Solution":
        widths = np.meshgrid(*[np.diff(result.edge)] * result.sizes["estimate"], indexing="ij")
        return cls(result.Q.values, result.R.values, result.density.values * np.prod(widths, 0))

    @classmethod
    def of_first_estimate(cls, result: xr.Dataset) -> "Solution":
        mass = result.marginal.values[:, 0] * np.diff(result.edge)
        return cls(result.Q.values[:, :1], result.R.values[:, :1, :1], mass)

    def distance(self, other: "Solution", weights: Array) -> Array:
        """At each time, the largest of the weighted L1 distance and the gaps in Q and R."""
        gap = abs(self.mass - other.mass).reshape(len(self.Q), len(weights), -1).sum(-1)
        moments = [abs(d).max(axis=(1, 2)) for d in (self.Q - other.Q, self.R - other.R)]
        return np.max([gap @ weights, *moments], axis=0)


class Marginals(NamedTuple):
    """A solution without its joint density, for any number of estimates."""

    Q: Array  # (time, k, p)
    R: Array  # (time, k, k)
    mass: Array  # (time, estimate, atom, bin), given the atom

    @classmethod
    def of(cls, result: xr.Dataset) -> "Marginals":
        return cls(result.Q.values, result.R.values, result.marginal.values * np.diff(result.edge))

    def gaps(self, other: "Marginals", weights: Array) -> Array:
        """(time, 4): the largest gaps in Q, in R, in an estimate's CDFs and in its masses (L1).

        The last two are weighted means over the atoms.
        """
        gap = self.mass - other.mass
        moments = [abs(d).max(axis=(1, 2)) for d in (self.Q - other.Q, self.R - other.R)]
        laws = [(d @ weights).max(1) for d in (abs(gap.cumsum(-1)).max(-1), abs(gap).sum(-1))]
        return np.stack([*moments, *laws], axis=-1)


def true_error(result: xr.Dataset, reference: Solution) -> Array:
    return reference.distance(Solution.of(result), result.weight.values)


def atoms_and_weights(keys: dict[str, Any]) -> tuple[Array, Array]:
    prior = keys["prior"]
    if "atoms" in prior:
        return np.array(prior["atoms"], float), np.array(prior["weights"], float)
    rho = np.array(prior["sparsity"])
    return np.vstack([np.diag(rho**-0.5), 0 * rho]), np.r_[rho, 1 - rho.sum()]
