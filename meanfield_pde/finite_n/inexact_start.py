"""Runs that start as most people's do: X₀ = Q₀ Uᵀ + (I − Q₀Q₀ᵀ)^½ Z, with independent entries in Z.

Once that is orthogonalized, its overlap misses Q₀ by O(1/√n).
"""

import numpy as np
from scipy.stats import wishart

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.start import Start
from meanfield_pde.sgd.chain import START, stream
from meanfield_pde.sgd.components import initial_estimates
from meanfield_pde.sgd.experiment import Experiment


class InexactStart(Experiment):
    def first_estimates(self, run: int) -> Floats:
        assert self.components is not None
        start = Start(self.first_overlap(run), np.eye(self.problem.k), self.problem.initial.shape)
        return initial_estimates(
            start, self.components.U, stream(self.settings["seed"], run, START)
        )

    def first_overlap(self, run: int) -> Floats:
        start, n = self.problem.initial, self.settings["n"]
        (k, p), S, rng = (
            start.overlap.shape,
            start.spread,
            stream(self.settings["seed"], run, START, 1),
        )
        Q = start.overlap + S @ rng.standard_normal((k, p)) / np.sqrt(n)
        rest = np.reshape(wishart.rvs(n - p, np.eye(k) / n, random_state=rng), (k, k))
        return np.asarray(np.linalg.solve(np.linalg.cholesky(Q @ Q.T + S @ rest @ S), Q))
