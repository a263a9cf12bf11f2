"""One instance of the model."""

import copy
from typing import Any

import numpy as np

from meanfield_pde.model.priors import Prior
from meanfield_pde.model.regularizers import PENALTIES, Regularizer
from meanfield_pde.model.scores import Score
from meanfield_pde.model.sources import Source
from meanfield_pde.model.start import Start


def _source(keys: dict[str, Any]) -> Source:
    if "values" in keys:
        return Source(tuple(keys["values"]), tuple(keys["probabilities"]))
    if "beta" in keys or keys["kind"] == "rademacher":
        beta = keys.get("beta", 1.0)
        return Source((-beta, beta), (0.5, 0.5), (1 - beta**2) ** 0.5)
    return Source(spread=1.0, shape=keys["kind"])


def _prior(keys: dict[str, Any]) -> Prior:
    if "atoms" in keys:
        return Prior(np.array(keys["atoms"], float), np.array(keys["weights"], float))
    rho = np.array(keys["sparsity"], float)
    atoms, weights = np.vstack([np.diag(rho**-0.5), 0 * rho]), np.append(rho, 1 - rho.sum())
    return Prior(atoms[weights > 1e-12], weights[weights > 1e-12])


def _regularizer(keys: dict[str, Any] | None) -> Regularizer | None:
    if keys is None or keys.get("strength") == 0:
        return None
    strength, scale = keys.get("strength", 1.0), keys.get("scale", 1.0)
    if "function" in keys:
        return Regularizer("custom", strength, 1.0, keys["function"], tuple(keys["kinks"]))
    kinks = tuple(scale * kink for kink in PENALTIES[keys["kind"]].kinks)
    return Regularizer(keys["kind"], strength, scale, None, kinks)


class Problem:
    """A problem, made from the keys of a problem file."""

    def __init__(self, **keys: Any) -> None:
        self._keys = keys
        self.tau: float = keys["tau"]
        score = keys["score"]
        self.score = (
            Score("custom", 1.0, score)
            if callable(score)
            else Score(score.lstrip("+-"), -1.0 if score[0] == "-" else 1.0)
        )
        self.sources = tuple(map(_source, keys["sources"]))
        self.prior = _prior(keys["prior"])
        self.regularizer = _regularizer(keys.get("regularizer"))
        start = keys["initial"]
        self.initial = Start(np.array(start["overlap"], float), start.get("shape", "gaussian"))
        self.orthogonalization: str = keys.get("orthogonalization", "gram-schmidt")
        self.noise: str = keys.get("noise", "exact")
        self.k, self.p = self.initial.overlap.shape

    def to_dict(self) -> dict[str, Any]:
        """The keys that make this problem again."""
        return copy.deepcopy(self._keys)

    def replace(self, changes: dict[str, Any]) -> "Problem":
        """A copy with some keys changed; a dotted key reaches into a table."""
        keys = self.to_dict()
        for path, value in changes.items():
            *tables, last = path.split(".")
            table = keys
            for name in tables:
                table = table[name]
            table[last] = value
        return Problem(**keys)
