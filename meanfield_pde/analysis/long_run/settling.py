"""When a density's run may stop, because every estimate's outcome is certain.

An estimate that is pushed off a source looks lost, or seems to run away, and may yet come back once
the push has ended. So all estimates must be settled together, over the second half of the time.
Each of them either

- forgets: its overlaps have died away, or are small and fall far faster than the data pull them
  back, and no source that is free would draw them up again;
- escapes: it passes the test of `algorithms.runaway` all through that time; or
- is steady: it passes the test of `algorithms.steady_state`, with all others that are left.
"""

from bisect import bisect_right
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats
from meanfield_pde.algorithms.ica import linear_pulls
from meanfield_pde.algorithms.runaway import WEAK_OVERLAP, runs_away
from meanfield_pde.algorithms.steady_state import (
    E_FOLDS_OF_DECAY,
    LongRun,
    relaxation_rates,
    steadiness,
)
from meanfield_pde.analysis.long_run.ending import FORGOTTEN, held_sources
from meanfield_pde.density.method import DensityMethod
from meanfield_pde.density.runaway import tail_signs
from meanfield_pde.density.stepping.integrate import Observer
from meanfield_pde.density.stepping.march import Step
from meanfield_pde.density.stepping.perturbation import growth_rate, least_rate
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.model.problem import Problem, schedules_of

_E_FOLDS_OF_ESCAPE = 12
_FALL = 0.8  # what is left of a weak overlap as the time doubles
_NO_RISE = 0.02  # of an estimate's largest overlap
_STILL_TO_COME = 3  # times the change over the second half of the time, of a drift like 1/√t
_SMALL_OVERLAP = 1e-4  # at which G is linear
_NEXT_LOOK, _NEXT_PERTURBATION = 1.02, 1.5  # the factors by which the time grows in between


class ZeroOverlap(NamedTuple):
    """What becomes of an estimate without any overlap."""

    is_fixed: bool  # whether it gains none, from the penalty or from the other estimates
    is_unheld: Booleans  # (k,), at the last τ and λ
    repels: Booleans  # (k, p): whether a lone estimate's small overlap with that source grows

    @classmethod
    def of(cls, problem: Problem) -> "ZeroOverlap":
        family = GibbsFamily(problem)
        C = family.equation.algorithm.expectations(np.zeros((2, problem.p)), np.eye(2)).C
        is_alone = problem.k == 1 or abs(C[0, 1]) < 1e-8 * C[0, 0]  # else they share noise
        pulling = np.flatnonzero(linear_pulls(problem)(0.0) > 0)
        is_unheld, repels = np.zeros(problem.k, bool), np.zeros((problem.k, problem.p), bool)
        rates, strengths = (each.last for each in schedules_of(problem))
        for i in range(problem.k):
            family = family.at(rates[i], strengths[i])
            at_zero = family(np.zeros(problem.p))
            is_unheld[i] = at_zero.runaway
            for source in pulling:
                perturbed = family(_SMALL_OVERLAP * np.eye(problem.p)[source])
                repels[i, source] = (perturbed.overlap - at_zero.overlap)[source] > _SMALL_OVERLAP
        return cls(family.is_odd and is_alone, is_unheld, repels)


class Settling(Observer[Any]):
    """The watch over one run, whose steady Q may jitter by `noise`, and is wanted to `tol`.

    Its time counts from when τ and λ take their last values. It gives up at the `horizon`, unless
    the state is drifting slowly. A mode whose relative rate is below `bias` counts as neutral.
    """

    def __init__(
        self,
        method: DensityMethod[Any],
        at_zero: ZeroOverlap,
        noise: float,
        tol: float,
        horizon: float,
        bias: float,
    ) -> None:
        super().__init__(method)
        self._since = method.equation.constant_since(np.inf)
        self._at_zero, self._noise, self._tol, self._horizon = at_zero, noise, tol, horizon
        self._times, self._observations = list[float](), list[tuple[Floats, Booleans, Booleans]]()
        self._bias, self._drifted_at = bias, 0.0
        self._growth = 0.0, b"", np.nan  # the time, the estimates and the rate of the last test
        self.runaway, self.forgets = np.zeros((2, len(at_zero.is_unheld)), bool)
        self.long_run = LongRun.UNDECIDED  # of the estimates that do neither
        self.change = np.inf  # the most that is still to come in their overlaps
        self.is_lost = False  # whether an overlap has grown from the error of the grids

    def begin(self) -> Any:
        return self.method.begin(self.equation.time_scale)

    def is_over(self, step: Step[Any]) -> bool:
        self.is_lost, time = step.error > 0, step.after.time - self._since
        if step.trend is not None or step.is_growing:
            self._drifted_at = time
        if time > _NEXT_LOOK * (self._times[-1] if self._times else 0):
            signs = tail_signs(self.equation, step.after, step.coefficients)
            self._times.append(time)
            self._observations.append((step.after.moments.Q, *signs))
            if (first := bisect_right(self._times, time / 2) - 1) >= 0 and not step.is_growing:
                self.long_run = self._verdict(step, first)
        is_spent = time > max(self._horizon, 2 * self._drifted_at)
        return self.is_lost or is_spent or self.long_run is not LongRun.UNDECIDED

    def _verdict(self, step: Step[Any], first: int) -> LongRun:
        """Judge by the observations from the `first` on."""
        Q, outward, escaped = map(np.array, zip(*self._observations[first:], strict=True))
        before, size = abs(Q[[0, -1]]).max(axis=2) + 1e-300
        span, (_, B, D, _) = self._times[-1] - self._times[first], step.coefficients
        # In e-folds over that span: the data's pull on the overlaps, and diffusion's damping.
        pull = span * abs(B).max(axis=1) / np.maximum(size, FORGOTTEN)
        damping = span * D.diagonal()
        e_folds = np.maximum(pull, damping)

        rise = (abs(Q[-1]) - abs(Q).min(axis=0)).max(axis=1)
        has_peaked = (rise <= self._noise + _NO_RISE * size) & ~self._may_return(Q[-1])
        sinks = size < np.minimum(WEAK_OVERLAP, _FALL * before - self._noise)
        is_gone = (size <= min(FORGOTTEN, self._tol / 3)) & (damping >= 1)
        fades = self._at_zero.is_fixed & sinks & (2 * pull < np.log(before / size))
        self.forgets = has_peaked & (is_gone | fades)
        leaves = escaped.all(axis=0) & (e_folds >= _E_FOLDS_OF_ESCAPE)
        escapes = runs_away(
            np.asarray(outward.all(axis=0)), has_peaked, leaves, sinks & self._at_zero.is_unheld
        )
        self.runaway = escapes | (self.forgets & self._at_zero.is_unheld)

        others = ~(self.forgets | escapes)
        moved = float(np.ptp(Q, axis=0)[others].max(initial=0))
        if not others.any():
            self.change = 0.0
            return LongRun.STABLE
        self.change = moved
        if outward[-1, others].any() or e_folds[others].min() < E_FOLDS_OF_DECAY:
            return LongRun.UNDECIDED
        if self.runaway.any():  # it never ends, and keeps the others drifting as no mode does
            self.change *= _STILL_TO_COME
            still = max(self._noise, self._tol / (1 + _STILL_TO_COME))
            return steadiness(moved, span, lambda: -e_folds[others].min() / span, still, 0.0)
        least = least_rate(self.method, step.after, step.coefficients, others)
        least = max(least, self._bias * relaxation_rates(step.coefficients)[others].min())
        rate = partial(self._growth_rate, step, span, others)
        verdict = steadiness(moved, span, rate, max(self._noise, self._tol), least)
        if verdict is LongRun.STABLE:
            self.change *= np.exp(-E_FOLDS_OF_DECAY)
        return verdict

    def _may_return(self, Q: Floats) -> Booleans:
        """Return for each estimate with only weak overlaps whether a free source draws it."""
        is_free = ~np.isin(np.arange(Q.shape[1]) + 1, held_sources(Q, WEAK_OVERLAP))
        is_drawn = self._at_zero.repels & is_free & (self.equation.initial_overlap.any(axis=0))
        return np.asarray(is_drawn.any(axis=1) & (abs(Q).max(axis=1) < WEAK_OVERLAP))

    def _growth_rate(self, step: Step[Any], span: float, rows: Booleans) -> float:
        time, last_rows, rate = self._growth
        if self._times[-1] > _NEXT_PERTURBATION * time or last_rows != rows.tobytes():
            rate = growth_rate(self.method, step.after, span, rows)
            self._growth = self._times[-1], rows.tobytes(), rate
        return rate
