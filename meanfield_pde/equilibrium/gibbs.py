"""The densities that are at rest under frozen coefficients, for one estimate.

Given Q, the coefficients B and D are known, and P_a ∝ exp(a x²/2 + b·u_a x − t Φ(x)) with b = B/D
and t = τ/D. The multiplier a = A/D is fixed by E x² = 1. A steady state is a Q that this density
gives back as its own overlap.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equilibrium.gibbs_kernels import CAPACITY, gibbs_rule, normalize
from meanfield_pde.equilibrium.potential import potential
from meanfield_pde.errors import RunError
from meanfield_pde.model.problem import Problem

_FAINTEST_PUSH = 1e-9  # less may be the error of Φ


class GibbsState(NamedTuple):
    a: float
    b: Floats  # (p,)
    t: float
    overlap: Floats  # (p,): E[x u] of this density
    runaway: bool  # part of the norm is at infinity, and carries no overlap


class GibbsFamily:
    """The map from Q (p,) to its density. `tau` and the penalty's `factor` may be changed."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tau, self.factor = problem, problem.tau, 1.0
        equation = OnlineICA(problem)
        equation.forgetting_rate()  # refuses a score without diffusion
        self.score_moments = equation.score_moments
        self._potential = potential(problem.regularizer)
        self._room = np.empty((3, CAPACITY + len(self._potential.cuts), 3))
        self._weights = np.array(problem.prior.weights)
        self._last_a = -1.0
        # Known to be odd, that is: a user's φ may be so too.
        self.is_odd = problem.regularizer is None or problem.regularizer.function is None

    @cached_property
    def push(self) -> Floats:
        """E[x] E[u] at Q = 0 and some t, (p,). Unless it is 0, Q = 0 is no fixed point."""
        zero = np.zeros(self.problem.p)
        if not self.is_odd:
            for t in (1e-2, 1.0, 1e2):  # a faint asymmetry shows only under a stronger one
                overlap = self._state(zero, zero, t).overlap
                if abs(overlap).max() > _FAINTEST_PUSH:
                    return overlap
        return zero

    def fields(self, Q: Floats) -> tuple[Floats, float]:
        """b and t. A search may step outside the unit ball, where they keep their last values."""
        psi, C = self.score_moments(Q[None] / max(1.0, float(Q @ Q) ** 0.5))
        tau_over_D = 2 / (self.tau * float(C[0, 0]))
        return tau_over_D * psi[:, 0], tau_over_D * self.factor

    def __call__(self, Q: Floats) -> GibbsState:
        return self._state(Q, *self.fields(Q))

    def _state(self, Q: Floats, b: Floats, t: float) -> GibbsState:
        atoms = self.problem.prior.atoms
        cuts, powers, far_curvature = self._potential
        ceiling = t * far_curvature
        guess = self._last_a if self._last_a < ceiling - 1e-3 else min(ceiling, 0.0) - 1
        a, means, runaway = normalize(
            guess, ceiling, atoms @ b, self._weights, t, cuts, powers, self._room
        )
        if np.isnan(a):
            raise RunError(
                f"The steady density at Q = {Q.round(6).tolist()} and tau = {self.tau:g} has too "
                "many peaks, or too narrow ones, to be integrated. Use solve to a late time."
            )
        self._last_a = a
        return GibbsState(a, b, t, (self._weights * means) @ atoms, runaway)

    def rules(self, state: GibbsState, edges: Floats | None = None) -> list[Floats]:
        """For each atom, rows of nodes, probabilities and Φ; no panel straddles one of `edges`."""
        cuts, powers, _ = self._potential
        breaks = cuts if edges is None else np.union1d(cuts, edges.clip(cuts[0], cuts[-1]))
        room = np.empty((3, 2 * CAPACITY + len(breaks), 3))
        return [
            gibbs_rule(state.a, field, state.t, cuts, powers, breaks, room)
            for field in self.problem.prior.atoms @ state.b
        ]
