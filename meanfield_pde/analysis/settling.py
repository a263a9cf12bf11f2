"""When a density's run may stop, because every estimate's outcome is certain.

An estimate that is pushed off a source looks lost, or seems to run away, and may yet come back once
the push has ended. So all estimates must be settled together, over the second half of the time.
Each of them either

- rests: its overlaps have stood still for several of its own time scales;
- forgets: they have died away, or are small and fall far faster than the data pull them back; or
- escapes: the drift far out points outward, and no overlap rises. Also, either they are small and
  fall towards a state that cannot hold the norm, or the norm has long been leaving.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.ending import FORGOTTEN, Flags
from meanfield_pde.density.method import State
from meanfield_pde.equations.protocol import Coefficients, Equation
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.model.problem import Problem

_E_FOLDS_OF_REST, _E_FOLDS_OF_ESCAPE = 4, 12
_FAR = 4.0  # beyond the largest entry of any atom
_ESCAPED = 0.05  # the share of the norm out there that counts as leaving
_SMALL, _FALL = 0.25, 0.8  # an overlap, and what is left of it as the time doubles
_NO_RISE = 0.02  # of an estimate's largest overlap
_STILL_TO_COME = 3  # times the change over the second half of the time, of a drift like 1/√t


class LostState(NamedTuple):
    """That of an estimate without any overlap."""

    is_fixed: bool  # whether it gains none, from the penalty or from the other estimates
    runs_away: bool

    @classmethod
    def of(cls, problem: Problem) -> "LostState":
        family = GibbsFamily(problem)
        C = family.score_moments(np.zeros((2, problem.p)))[1]
        is_alone = problem.k == 1 or abs(C[0, 1]) < 1e-8 * C[0, 0]  # else they share noise
        return cls(family.is_odd and is_alone, bool(family(np.zeros(problem.p)).runaway))


class _Look(NamedTuple):
    Q: Floats
    outward: Flags
    escaped: Flags


class Settling:
    """Watches one run, whose Q may jitter by `noise` at rest. `tol` is asked of the overlaps."""

    def __init__(self, equation: Equation, lost: LostState, noise: float, tol: float) -> None:
        self._equation, self._lost, self._noise, self._tol = equation, lost, noise, tol
        self._far = abs(equation.atoms).max() + _FAR
        walls = 100 * self._far * np.array([-1.0, 1.0])
        with np.errstate(all="ignore"):  # a user's φ may overflow so far out
            self._far_slope = np.min(equation.phi(walls) / walls) if equation.phi else 0.0
        self._times, self._looks = list[float](), list[_Look]()
        self.runaway, self.forgets = np.zeros((2, len(equation.initial.spread)), bool)
        self.change = np.inf  # the most that is still to come, in the overlaps that rest

    def is_settled(self, state: State, coefficients: Coefficients) -> bool:
        """After the step that led to `state`."""
        self._look_at(state, coefficients)
        if (first := bisect_right(self._times, state.time / 2) - 1) < 0:
            return False
        Q, outward, escaped = map(np.array, zip(*self._looks[first:], strict=True))
        before, size = abs(Q[[0, -1]]).max(axis=2) + 1e-300
        span = state.time - self._times[first]
        # In e-folds over that span: the data's pull on the overlaps, and diffusion's damping.
        pull = span * abs(coefficients.B).max(axis=1) / np.maximum(size, FORGOTTEN)
        damping = span * coefficients.D.diagonal()
        e_folds = np.maximum(pull, damping)

        rise = (abs(Q[-1]) - abs(Q).min(axis=0)).max(axis=1)
        has_peaked = rise <= self._noise + _NO_RISE * size
        sinks = size < np.minimum(_SMALL, _FALL * before - self._noise)
        is_gone = (size <= min(FORGOTTEN, self._tol / 3)) & (damping >= 1)
        fades = self._lost.is_fixed & sinks & (2 * pull < np.log(before / size))
        self.forgets = has_peaked & (is_gone | fades)
        leaves = escaped.all(axis=0) & (e_folds >= _E_FOLDS_OF_ESCAPE)
        escapes = outward.all(axis=0) & has_peaked & (leaves | (sinks & self._lost.runs_away))
        self.runaway = escapes | (self.forgets & self._lost.runs_away)

        # An escape never ends, and may keep the other estimates drifting.
        drifts = self.runaway.any()
        still = max(self._noise, self._tol / (1 + _STILL_TO_COME)) if drifts else self._noise
        moved, others = np.ptp(Q, axis=0).max(axis=1), ~(self.forgets | escapes)
        rests = (moved <= still) & (e_folds >= _E_FOLDS_OF_REST) & ~outward[-1]
        self.change = float(moved[others].max(initial=0)) * (_STILL_TO_COME if drifts else 1)
        return bool(rests[others].all())

    def _look_at(self, state: State, coefficients: Coefficients) -> None:
        A, _, _, weight = coefficients
        escaped = outward = A.diagonal() > weight * self._far_slope
        if outward.any():
            escaped = self._equation.weights @ state.squares_beyond(self._far) > _ESCAPED
        self._times.append(state.time)
        self._looks.append(_Look(state.moments.Q, outward, escaped))
