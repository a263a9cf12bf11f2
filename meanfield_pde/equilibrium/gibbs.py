"""The densities that are at rest under frozen coefficients, for one estimate.

Given Q, the coefficients B and D are known, and P_a ∝ exp(a x²/2 + b·u_a x − t Φ(x)) with b = B/D
and t = τλ/D. The multiplier a = A/D is fixed by E x² = 1. A steady state is a Q that this density
gives back as its own overlap.
"""

import math
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.callers import users_level
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.algorithms.ica import ICA, ScoreMoments
from meanfield_pde.equilibrium.gibbs_kernels import gibbs_rule, normalize, workspace
from meanfield_pde.equilibrium.potential import Potential, potential
from meanfield_pde.equilibrium.prior_rule import PriorRule
from meanfield_pde.errors import AccuracyWarning, RunError
from meanfield_pde.model.problem import Problem

_FAINTEST_PUSH = 1e-9  # less may be the error of Φ
_FIRST_SPACING, _LEAST_SPACING = 0.5, 0.02  # of a `PriorRule`
_NEARLY_AT_REST = 0.01
_REMEMBERED = 512  # overlaps whose Ψ and C are kept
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
        self.problem, equation = problem, FokkerPlanck(problem)
        self.tau, self.strength = (float(each.last[0]) for each in equation.schedules)
        equation.forgetting_rate()  # refuses a score without diffusion
        self.score_moments = ICA(problem).score_moments
        self.potential = potential(problem.regularizer)
        self._quadrature = *self.potential[:3], *workspace(self.potential.cuts)
        # A search comes back to the same Q at many τ and λ.
        self._unit_fields = lru_cache(_REMEMBERED)(partial(_unit_fields, self.score_moments))
        self.is_odd = problem.regularizer is None or problem.regularizer.is_odd
        self.atoms = PriorRule(problem.prior, _FIRST_SPACING, self.is_odd)
        self._last_a = -1.0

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

    def resolve_prior(self, overlaps: Iterable[Floats], tol: float) -> bool:
        """Refine the rule for a law until a finer one agrees, far within `tol`; true if it changed.

        It is tried on those of the `overlaps` that are nearly at rest, at the present τ and λ.
        """
        if self.problem.prior.law is None or self.problem.regularizer is None:
            return False  # without a penalty, x is linear in u
        probes = [Q for Q in overlaps if abs(self(Q).overlap - Q).max() < _NEARLY_AT_REST]
        first, states = self.atoms, [self(Q) for Q in probes]
        while True:
            rule = self.atoms
            self.atoms = PriorRule(self.problem.prior, rule.spacing / 2, self.is_odd)
            rough, states = states, [self(Q) for Q in probes]
            pairs = zip(rough, states, strict=True)
            gap = max(
                (abs(a.overlap - b.overlap).max() for a, b in pairs if _has_light_tails(b)),
                default=0,
            )
            if gap <= _MARGIN * tol or self.atoms.spacing < _LEAST_SPACING:
                break
        self.atoms = rule
        if gap > tol:
            message = f"The integral over the prior may put overlaps off by {gap:.0e}."
            warnings.warn(message, AccuracyWarning, stacklevel=users_level())
        return rule is not first

    def fields(self, Q: Floats) -> tuple[Floats, float]:
        """b and t. A search may step outside the unit ball, where they keep their last values."""
        b, t = self._unit_fields(Q.tobytes())
        return b / self.tau, t * self.strength / self.tau

    def __call__(self, Q: Floats) -> GibbsState:
        return self._state(Q, *self.fields(Q))

    def _state(self, Q: Floats, b: Floats, t: float) -> GibbsState:
        atoms, weights, _ = self.atoms(b)
        ceiling, overlap = t * self.potential.far_curvature, np.empty((2, len(b)))
        guess = self._last_a if self._last_a < ceiling - 1e-3 else min(ceiling, 0.0) - 1
        a, runaway = normalize(guess, ceiling, b, t, atoms, weights, *self._quadrature, overlap)
        if math.isnan(a):
            raise RunError(
                f"The steady density at Q = {Q.round(6).tolist()} and tau = {self.tau:g} has too "
                "many peaks, or too narrow ones, to be integrated. Use solve to a late time."
            )
        self._last_a = a
        return GibbsState(a, b, t, overlap[0], runaway, atoms, weights)

    def rules(self, state: GibbsState, fields: Floats | None = None) -> Iterator[Floats]:
        """For each of the `fields` h, or of its atoms: rows of nodes, probabilities and Φ."""
        for h in state.atoms @ state.b if fields is None else fields:
            nodes = gibbs_rule(state.a, h, state.t, *self._quadrature)
            rule = self._quadrature[-1][:, :nodes].copy()
            rule[1] /= rule[1].sum()
            yield rule


def escapes_without_overlap(potential: Potential, stiffness: float) -> bool:
    """Return whether no density ∝ exp(a x²/2 − stiffness Φ) can hold E x² = 1 in its bulk.

    `stiffness` is c/D. This is the `runaway` of the Gibbs state at Q = 0.
    """
    t, ceiling = float(stiffness), float(stiffness) * potential.far_curvature
    no_field = np.zeros(1), t, np.zeros((1, 1)), np.ones(1)
    quadrature = *potential[:3], *workspace(potential.cuts)
    return normalize(min(ceiling, 0.0) - 1, ceiling, *no_field, *quadrature, np.empty((2, 1)))[1]


def _unit_fields(moments: ScoreMoments, overlap: bytes) -> tuple[Floats, float]:
    """b = 2Ψ/C and t = 2/C, which are those at τ = λ = 1."""
    Q = np.frombuffer(overlap)
    psi, C = moments(Q[None] / max(1.0, math.sqrt(Q @ Q)))
    t = 2 / C.item()
    return t * psi[:, 0], t


def _has_light_tails(state: GibbsState) -> bool:
    """Whether the norm is held in the bulk, not by the few rows furthest out."""
    return not state.runaway and abs(state.a) > 1e-2
