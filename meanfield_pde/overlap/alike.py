"""Estimates that start alike and are treated alike, and so stay alike.

The state that they reach is often a saddle, as on a committee's plateau. Rounding would part them
there, at a time that means nothing.
"""

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck


class AlikeEstimates:
    def __init__(self, equation: FokkerPlanck) -> None:
        Q, S = equation.initial_overlap, equation.initial_second_moment
        k, constraint, rates = len(Q), equation.constraint, equation.schedules.tau.values
        can_swap = np.zeros((k, k), bool)
        if constraint.is_free or constraint.is_symmetric:
            kinds = np.unique(np.hstack([Q, rates.T]), axis=0, return_inverse=True)[1].ravel()
            for i, j in combinations(range(k), 2):
                if kinds[i] == kinds[j]:
                    order = np.arange(k)
                    order[[i, j]] = j, i
                    is_same = np.array_equal(S, S[order][:, order])
                    can_swap[i, j] = is_same and equation.algorithm.commutes_with(order)
        self.any, groups = bool(can_swap.any()), connected_components(can_swap)[1]
        of_Q = (groups[:, None] * Q.shape[1] + np.arange(Q.shape[1])).ravel()
        pairs = np.sort(np.broadcast_arrays(groups[:, None], groups), axis=0)
        of_S = (2 * (pairs[0] * k + pairs[1]) + np.eye(k, dtype=int))[np.triu_indices(k)]
        labels = np.append(of_Q, Q.size + of_S) if equation.is_free else of_Q
        _, self._labels, self._counts = np.unique(labels, return_inverse=True, return_counts=True)

    def averaged(self, moments: Floats) -> Floats:
        """Return the flat Q and upper half of a free S, with their mean for alike entries."""
        return np.asarray((np.bincount(self._labels, moments) / self._counts)[self._labels])
