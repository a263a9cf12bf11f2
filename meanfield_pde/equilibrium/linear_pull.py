"""The part of Ψ that is linear in an overlap, which only a variance other than 1 gives.

With the variance 1 + ω, a small overlap q has Ψ = ω E[f′(v)] q. So Q = 0 need not be stable, and
neither need the state that holds one source while another pulls harder.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.ica import score_moments
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.sources import Source

# At equal overlaps these two leave the law of v as it is, and their Ψ is linear however large.
_PROBES = tuple(Source(spread=1.0, shape="gaussian").with_variance(each) for each in (1.5, 0.5))
_ROUNDING = 1e-8  # of E f′, beside the size of f


class LinearPull:
    """Ψ/Q of each source at no overlap with it, for an estimate on the axis of `source`."""

    def __init__(self, problem: Problem, source: int = 0) -> None:
        self._omega: Floats = np.array([each.variance - 1 for each in problem.sources])
        sources = problem.sources[source], *_PROBES
        self._moments = score_moments(problem.score, sources) if self._omega.any() else None

    def __call__(self, overlap: float = 0.0) -> Floats:
        """(p,), for an `overlap` below 1 in size. The entry of `source` holds only at 0."""
        if self._moments is None:
            return np.zeros_like(self._omega)
        probe = (1 - overlap**2) ** 0.5 / 2
        psi, C = self._moments(np.array([[overlap, probe, probe]]))
        slope = float(psi[1, 0] - psi[2, 0]) / probe
        return self._omega * (slope if abs(slope) > _ROUNDING * C[0, 0] ** 0.5 else 0.0)
