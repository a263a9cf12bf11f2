"""The densities that are at rest under frozen coefficients, for one estimate.

Given Q, the coefficients B and D are known, and P_a ∝ exp(a x²/2 + b·u_a x − t Φ(x)) with b = B/D
and t = τλ/D. The multiplier a = A/D is fixed by E x² = 1. A steady state is a Q that this density
gives back as its own overlap.
"""

import warnings
from collections.abc import Iterable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equations.online_ica import OnlineICA
from meanfield_pde.equilibrium.gibbs_kernels import CAPACITY, gibbs_rule, normalize
from meanfield_pde.equilibrium.potential import potential
from meanfield_pde.equilibrium.projection import Atoms, projected
from meanfield_pde.errors import AccuracyWarning, RunError
from meanfield_pde.model.problem import Problem

_FAINTEST_PUSH = 1e-9  # less may be the error of Φ
_GRADING = 0.3  # of the field's root mean square, from which on the cuts widen
_FIRST_SPACING, _LEAST_SPACING = 0.5, 0.02  # of the cuts, as a share of the field there
_NEARLY_AT_REST = 0.01
_MARGIN = 0.02  # since a fixed point moves further than the map does


class GibbsState(NamedTuple):
    a: float
    b: Floats  # (p,)
    t: float
    overlap: Floats  # (p,): E[x u] of this density
    runaway: bool  # part of the norm is at infinity, and carries no overlap
    atoms: Floats  # (atom, p): the prior's own, or those that stand for its law under this b
    weights: Floats


class GibbsFamily:
    """The map from Q (p,) to its density.

    `tau` and `strength` begin as the first estimate's last values, and may be changed.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, equation = problem, OnlineICA(problem)
        self.tau, self.strength = (float(each.last[0]) for each in equation.schedules)
        equation.forgetting_rate()  # refuses a score without diffusion
        self.score_moments = equation.score_moments
        self.potential = potential(problem.regularizer)
        self._room = np.empty((3, CAPACITY + len(self.potential.cuts), 3))
        self._set_spacing(_FIRST_SPACING)
        self._last_a = -1.0
        self.is_odd = problem.regularizer is None or problem.regularizer.is_odd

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

    def atoms(self, b: Floats, *, scatter: bool = False) -> Atoms:
        prior = self.problem.prior
        if prior.law is None:
            return Atoms(prior.atoms, prior.weights.copy())
        # With the scatter, each cut has one atom in place of three, and of lower order.
        spacing = min(self._spacing, _FIRST_SPACING / 25) if scatter else self._spacing
        cuts_for = partial(_graded_cuts, spacing)
        return projected(
            self._terms, b, cuts_for, scatter=scatter, folded=self.is_odd and not scatter
        )

    def resolve_prior(self, overlaps: Iterable[Floats], tol: float) -> bool:
        """Refine the rule for a law until a finer one agrees, far within `tol`; true if it changed.

        It is tried on those of the `overlaps` that are nearly at rest, at the present τ and λ.
        """
        if self.problem.prior.law is None or self.problem.regularizer is None:
            return False  # without a penalty, x is linear in u
        probes = [Q for Q in overlaps if abs(self(Q).overlap - Q).max() < _NEARLY_AT_REST]
        first, states = self._spacing, [self(Q) for Q in probes]
        while True:
            self._set_spacing(self._spacing / 2)
            rough, states = states, [self(Q) for Q in probes]
            pairs = zip(rough, states, strict=True)
            gap = max(
                (abs(a.overlap - b.overlap).max() for a, b in pairs if _is_tame(b)), default=0
            )
            if gap <= _MARGIN * tol or self._spacing < _LEAST_SPACING:
                break
        self._set_spacing(2 * self._spacing)
        if gap > tol:
            message = f"The integral over the prior may put overlaps off by {gap:.0e}."
            warnings.warn(message, AccuracyWarning, stacklevel=4)
        return self._spacing < first

    def _set_spacing(self, spacing: float) -> None:
        law = self.problem.prior.law
        self._spacing, self._terms = spacing, law.terms(round(12 / spacing)) if law else []

    def fields(self, Q: Floats) -> tuple[Floats, float]:
        """b and t. A search may step outside the unit ball, where they keep their last values."""
        psi, C = self.score_moments(Q[None] / max(1.0, float(Q @ Q) ** 0.5))
        tau_over_D = 2 / (self.tau * float(C[0, 0]))
        return tau_over_D * psi[:, 0], tau_over_D * self.strength

    def __call__(self, Q: Floats) -> GibbsState:
        return self._state(Q, *self.fields(Q))

    def _state(self, Q: Floats, b: Floats, t: float) -> GibbsState:
        atoms, weights, _ = self.atoms(b)
        cuts, powers, far_curvature = self.potential
        ceiling = t * far_curvature
        guess = self._last_a if self._last_a < ceiling - 1e-3 else min(ceiling, 0.0) - 1
        a, means, runaway = normalize(
            guess, ceiling, atoms @ b, weights, t, cuts, powers, self._room
        )
        if np.isnan(a):
            raise RunError(
                f"The steady density at Q = {Q.round(6).tolist()} and tau = {self.tau:g} has too "
                "many peaks, or too narrow ones, to be integrated. Use solve to a late time."
            )
        self._last_a = a
        return GibbsState(a, b, t, (weights * means) @ atoms, runaway, atoms, weights)

    def rules(self, state: GibbsState) -> list[Floats]:
        """For each of its atoms, rows of nodes, probabilities and Φ."""
        cuts, powers, _ = self.potential
        fields = state.atoms @ state.b
        return [gibbs_rule(state.a, h, state.t, cuts, powers, self._room) for h in fields]


def _graded_cuts(spacing: float, fields: Floats, weights: Floats) -> Floats:
    """They widen with |h|, since the penalty bends x(h) most sharply at a small field."""
    unit = _GRADING * float(np.average(fields**2, weights=weights)) ** 0.5 or 1.0
    count = int(np.arcsinh(abs(fields).max() / unit) / spacing) + 1
    return np.asarray(unit * np.sinh(spacing * np.arange(-count, count + 1)))


def _is_tame(state: GibbsState) -> bool:
    """Whether the norm is held in the bulk, not by the few rows furthest out."""
    return not state.runaway and abs(state.a) > 1e-2
