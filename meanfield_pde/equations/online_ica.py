"""The Fokker–Planck equation of online ICA, in the form of `protocol`.

With τ and λ the diagonal matrices of each estimate's learning rate and strength of penalty,

    B = τ Ψᵀ        D = τ C τ / 2        c = τ λ        E = Q Bᵀ − R c        A = −T(D) − T′(E)

R = E[x φ(x)ᵀ] is at unit strength here, and results report R λ. T is the orthogonalization:
Gram–Schmidt folds a matrix onto its lower triangle, and Löwdin's takes its symmetric part. T′ is T,
or with the tangent gradient the symmetric part. This A is the one that keeps E[x xᵀ] = I.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.equations.protocol import Coefficients, InitialLaw, Moments, PenaltyGradient
from meanfield_pde.equations.score_moments import score_moments
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import Problem, schedules_of
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.model.schedules import Schedules


class OnlineICA:
    """The `Equation` of one problem, up to the time `end`. The solvers learn τ and λ from here."""

    def __init__(self, problem: Problem, end: float = np.inf) -> None:
        start, penalty = problem.initial, problem.regularizer
        self.atoms, self.weights = problem.prior.atoms, problem.prior.weights
        self.initial_overlap = start.overlap
        self.initial = InitialLaw(self.atoms @ start.overlap.T, start.spread, start.shape)
        self.phi = _at_unit_strength(penalty) if penalty else None
        self.score_moments = score_moments(problem.score, problem.sources, problem.noise)
        self._identity, self._symmetric = np.eye(problem.k), symmetric_parts(problem)
        self._follow(schedules_of(problem, end))

    def _follow(self, schedules: Schedules) -> None:
        self.schedules = schedules
        # R is reported with λ in it, so steps must end even on the noise of λ.
        stops = np.union1d(schedules.tau.breakpoints_above_noise, schedules.strength.breakpoints)
        self.breakpoints: Sequence[float] = stops.tolist()
        self.time_scale = schedules.time_scale
        self._fixed = None if schedules.varies else (schedules.tau.last, schedules.strength.last)

    def constant_since(self, time: float) -> float:
        return max(schedule.constant_since(time) for schedule in self.schedules)

    def with_schedules(self, schedules: Schedules) -> "OnlineICA":
        """The same equation with another τ and λ, without expanding the score again."""
        other = copy(self)
        other._follow(schedules)  # noqa: SLF001
        return other

    def on_atoms(self, atoms: Floats, weights: Floats) -> "OnlineICA":
        """The same equation, with another rule for the expectation over u."""
        other = copy(self)
        other.atoms, other.weights = atoms, weights
        other.initial = self.initial._replace(means=atoms @ self.initial_overlap.T)
        return other

    def coefficients(self, time: float, moments: Moments) -> Coefficients:
        # Fresh copies have one layout and are writable, so that the kernel compiles once.
        Q, R = np.array(moments.Q, float, order="C"), np.array(moments.R, float, order="C")
        psi, C = self.score_moments(Q)
        psi, k = np.ascontiguousarray(psi.T), len(Q)
        out = Coefficients(np.zeros(C.shape), np.empty(Q.shape), np.empty(C.shape), np.empty(k))
        assemble_coefficients(Q, R, psi, C, *self._at(time), *self._symmetric, *out)
        return out

    def observed(self, time: float, moments: Moments) -> Moments:
        return Moments(moments.Q, moments.R * self.schedules.strength.at(time), moments.second)

    def invariant_error(self, moments: Moments) -> float:
        return float(abs(moments.second - self._identity).max())

    def overlap_velocity(self, time: float, Q: Floats) -> Floats:
        """dQ/dt = A Q + B, (k, p), which holds when there is no penalty."""
        Q = np.array(Q, float, order="C")
        psi, C = self.score_moments(Q)
        psi = np.ascontiguousarray(psi.T)
        return _overlap_velocity(Q, psi, C, self._at(time)[0], *self._symmetric)

    def forgetting_rate(self) -> float:
        """The last D at Q = 0, at which a small overlap decays: the slowest rate of all."""
        self.schedules.require_learning()
        _, C = self.score_moments(np.zeros((1, self.atoms.shape[1])))
        if not C[0, 0] > 0:
            raise InputError("score is zero everywhere, so nothing moves: give another.")
        return float(self.schedules.tau.last.min() ** 2 * C[0, 0] / 2)

    def _at(self, time: float) -> tuple[Floats, Floats]:
        return self._fixed or (self.schedules.tau.at(time), self.schedules.strength.at(time))


def symmetric_parts(problem: Problem) -> tuple[bool, bool]:
    """Whether T, and whether T′, takes the symmetric part."""
    is_lowdin = problem.orthogonalization == "lowdin"
    return is_lowdin, is_lowdin or problem.gradient == "tangent"


def _at_unit_strength(penalty: Regularizer) -> PenaltyGradient:
    if penalty.function is not None:  # it may change between calls, so it is not remembered
        return PenaltyGradient(penalty.function, penalty.kinks)
    return _built_in(replace(penalty, strength=1.0))


@lru_cache(maxsize=32)
def _built_in(penalty: Regularizer) -> PenaltyGradient:
    return PenaltyGradient(penalty, penalty.kinks)


@kernel
def assemble_coefficients(
    Q: Floats,
    R: Floats,
    psi: Floats,
    C: Floats,
    tau: Floats,
    strength: Floats,
    symmetric_noise: bool,
    symmetric_drift: bool,
    A: Floats,
    B: Floats,
    D: Floats,
    c: Floats,
) -> None:
    """Fill in A, which must hold zeros, and B, D and c, by the formulas above.

    Parameters
    ----------
    Q, R : (k, p), (k, k)
    psi, C : (k, p), (k, k)
        Ψᵀ and C at this Q.
    tau, strength : (k,)
    symmetric_noise, symmetric_drift
        Whether T, and whether T′, takes the symmetric part.
    """
    k, p = Q.shape
    for j in range(k):
        c[j] = tau[j] * strength[j]
        for m in range(p):
            B[j, m] = tau[j] * psi[j, m]
        for i in range(k):
            D[i, j] = tau[i] * tau[j] / 2 * C[i, j]
            E = -R[i, j] * c[j]
            for m in range(p):
                E += Q[i, m] * B[j, m]
            # D and E are each split across the diagonal, or else folded below it.
            halved = symmetric_noise * D[i, j] + symmetric_drift * E
            A[i, j] -= halved / 2
            A[j, i] -= halved / 2
            A[max(i, j), min(i, j)] -= (1 - symmetric_noise) * D[i, j] + (1 - symmetric_drift) * E


@kernel
def _overlap_velocity(
    Q: Floats, psi: Floats, C: Floats, tau: Floats, symmetric_noise: bool, symmetric_drift: bool
) -> Floats:
    """A Q + B at R = 0, from the arguments of `assemble_coefficients`."""
    k, p = Q.shape
    A, D, R, velocity = np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, p))
    strength, c = np.zeros(k), np.zeros(k)
    assemble_coefficients(
        Q, R, psi, C, tau, strength, symmetric_noise, symmetric_drift, A, velocity, D, c
    )
    for i in range(k):
        for j in range(k):
            for m in range(p):
                velocity[i, m] += A[i, j] * Q[j, m]
    return velocity
