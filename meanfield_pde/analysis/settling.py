"""When a density's run may stop, because every estimate's outcome is certain.

An estimate that is pushed off a source looks lost, or seems to run away, and may yet come back once
the push has ended. So all estimates must be settled together, over the second half of the time.
Each of them either

- rests: its overlaps have stood still for several of its own time scales;
- forgets: they have died away, or are small and fall far faster than the data pull them back; or
- escapes: the drift far out points outward, and no overlap rises. Also, either they are small and
  fall towards a state that cannot hold the norm, or the norm has long been leaving.

Where Ψ has a linear part, a tiny overlap may grow, and motion may be far slower than the data's
pull. There no overlap may creep either: move one way, by more than a small share of its own size.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.ending import FORGOTTEN, Flags
from meanfield_pde.density.method import State
from meanfield_pde.density.runaway import ESCAPED, WEAK_OVERLAP, far_field
from meanfield_pde.equations.protocol import Coefficients, Equation
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.equilibrium.linear_pull import LinearPull
from meanfield_pde.model.problem import Problem, schedules_of

_E_FOLDS_OF_REST, _E_FOLDS_OF_ESCAPE = 4, 12
_FALL = 0.8  # what is left of a weak overlap as the time doubles
_NO_RISE = 0.02  # of an estimate's largest overlap
_STILL_TO_COME = 3  # times the change over the second half of the time, of a drift like 1/√t
_PULLED_JITTER = 2  # times the usual noise, since a linear pull ties the estimates more tightly
_ROUNDING = 1e-12  # an overlap that only rounding moves
_SMALL_OVERLAP = 1e-4  # at which G is linear


class ZeroOverlap(NamedTuple):
    """What becomes of an estimate without any overlap."""

    is_fixed: bool  # whether it gains none, from the penalty or from the other estimates
    runs_away: Flags  # (k,), at the last τ and λ
    repels: Flags  # (k, p): whether a lone estimate's small overlap with that source grows
    is_pulled: bool  # whether Ψ has a linear part that draws it to some source

    @classmethod
    def of(cls, problem: Problem) -> "ZeroOverlap":
        family = GibbsFamily(problem)
        C = family.score_moments(np.zeros((2, problem.p)))[1]
        is_alone = problem.k == 1 or abs(C[0, 1]) < 1e-8 * C[0, 0]  # else they share noise
        pulling = np.flatnonzero(LinearPull(problem)() > 0)
        runs_away, repels = np.zeros(problem.k, bool), np.zeros((problem.k, problem.p), bool)
        rates, strengths = (each.last for each in schedules_of(problem))
        for i in range(problem.k):
            family.tau, family.strength = rates[i], strengths[i]
            at_zero = family(np.zeros(problem.p))
            runs_away[i] = at_zero.runaway
            for source in pulling:
                nudged = family(_SMALL_OVERLAP * np.eye(problem.p)[source])
                repels[i, source] = (nudged.overlap - at_zero.overlap)[source] > _SMALL_OVERLAP
        return cls(family.is_odd and is_alone, runs_away, repels, bool(len(pulling)))


class _Observation(NamedTuple):
    Q: Floats
    outward: Flags
    escaped: Flags


class Settling:
    """Watches one run, whose Q may jitter by `noise` at rest. `tol` is asked of the overlaps.

    Its time counts from `since`, when τ and λ take their last values.
    """

    def __init__(
        self, equation: Equation, at_zero: ZeroOverlap, noise: float, tol: float, since: float
    ) -> None:
        self._since = since
        self._equation, self._at_zero, self._noise, self._tol = equation, at_zero, noise, tol
        self._far, self._far_slope = far_field(equation)
        self._times, self._observations = list[float](), list[_Observation]()
        self.runaway, self.forgets = np.zeros((2, len(equation.initial.spread)), bool)
        self.change = np.inf  # the most that is still to come, in the overlaps that rest

    def is_settled(self, state: State, coefficients: Coefficients) -> bool:
        """After the step that led to `state`."""
        if state.time <= self._since:
            return False
        self._observe(state, coefficients)
        if (first := bisect_right(self._times, (self._since + state.time) / 2) - 1) < 0:
            return False
        Q, outward, escaped = map(np.array, zip(*self._observations[first:], strict=True))
        before, size = abs(Q[[0, -1]]).max(axis=2) + 1e-300
        span = state.time - self._times[first]
        # In e-folds over that span: the data's pull on the overlaps, and diffusion's damping.
        pull = span * abs(coefficients.B).max(axis=1) / np.maximum(size, FORGOTTEN)
        damping = span * coefficients.D.diagonal()
        e_folds = np.maximum(pull, damping)

        rise = (abs(Q[-1]) - abs(Q).min(axis=0)).max(axis=1)
        has_peaked = rise <= self._noise + _NO_RISE * size
        creep, gone = self._creep(Q), min(FORGOTTEN, self._tol / 3)
        has_peaked &= creep.max(axis=1) <= _NO_RISE
        repels = self._at_zero.repels.any(axis=1)
        sinks = (size < np.minimum(WEAK_OVERLAP, _FALL * before - self._noise)) & ~repels
        is_gone = (size <= gone) & (damping >= np.where(repels, _E_FOLDS_OF_REST, 1))
        fades = self._at_zero.is_fixed & sinks & (2 * pull < np.log(before / size))
        self.forgets = has_peaked & (is_gone | fades) & (creep.max(axis=1) <= self._noise)
        leaves = escaped.all(axis=0) & (e_folds >= _E_FOLDS_OF_ESCAPE)
        escapes = outward.all(axis=0) & has_peaked & (leaves | (sinks & self._at_zero.runs_away))
        self.runaway = escapes | (self.forgets & self._at_zero.runs_away)

        # An escape never ends, and may keep the other estimates drifting.
        drifts = self.runaway.any()
        still = max(self._noise, self._tol / (1 + _STILL_TO_COME)) if drifts else self._noise
        moved, others = np.ptp(Q, axis=0).max(axis=1), ~(self.forgets | escapes)
        jitter = _PULLED_JITTER * self._noise if self._at_zero.is_pulled else 0.0
        rests = (moved <= max(still, jitter)) & (e_folds >= _E_FOLDS_OF_REST) & ~outward[-1]
        rests &= (np.where(abs(Q[-1]) > gone, abs(creep), creep) <= still).all(axis=1)
        self.change = float(moved[others].max(initial=0)) * (_STILL_TO_COME if drifts else 1)
        return bool(rests[others].all())

    def _creep(self, Q: Floats) -> Floats:
        """Each overlap's e-folds of growth over the later half of Q, if it moved one way."""
        if not self._at_zero.is_pulled:
            return np.zeros(Q.shape[1:])
        steps = np.diff(np.log(abs(Q[(len(Q) - 1) // 2 :]) + _ROUNDING), axis=0)
        return np.asarray(steps.sum(axis=0) * (np.ptp(np.sign(steps), axis=0) == 0))

    def _observe(self, state: State, coefficients: Coefficients) -> None:
        A, _, _, weight = coefficients
        escaped = outward = A.diagonal() > weight * self._far_slope
        if outward.any():
            escaped = self._equation.weights @ state.squares_beyond(self._far) > ESCAPED
        self._times.append(state.time)
        self._observations.append(_Observation(state.moments.Q, outward, escaped))
