"""The density's `Trajectory`: a solve that is continued stage by stage."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from meanfield_pde.algorithms.trajectory import Segment
from meanfield_pde.density.solver import Solution, Solver
from meanfield_pde.density.stepping.perturbation import least_rate

_RATES_AGREE = 0.3  # relative; at a fold, neighbouring resolutions differ by a factor of √8 or more


class DensityTrajectory:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._tol = solver, solver.tol
        self.time, self.change, self.running_away = 0.0, np.inf, False
        self.last_stage: Solution | None = None
        self._at_limit = False  # once a stage from t = 0 has missed, no other will do better

    @property
    def least_rate(self) -> float:
        assert self.last_stage is not None
        run, state = self.last_stage.run, self.last_stage.checkpoint.state
        return least_rate(run.method, state, run.equation.coefficients(state.time, state.moments))

    def advance(self, end: float) -> Iterator[Segment]:
        times, stage = np.array([self.time, end]), None
        if self.last_stage:
            stage = self._solver.solve(times, self.last_stage.checkpoint, tol=self._tol)
        # An error that the earlier stages could afford may have grown since, as by a saddle.
        if stage is None or (stage.shortfall and not self._at_limit):
            stage = self._solver.solve(times, tol=self._tol)
            self._at_limit = stage.shortfall is not None
        self.last_stage, self.time, self.change = stage, end, stage.run.change()
        self.running_away = bool(stage.run.flags[-1].any())
        Q = stage.run.path.interpolants()[0]
        for step in pairwise(np.union1d(times, stage.run.path.times.clip(*times))):
            yield Segment(*step, Q)

    def growth_rate(self) -> float:
        assert self.last_stage is not None
        fine, coarse = self._solver.growth_rates(self.last_stage.checkpoint, self.time / 2)
        if abs(fine - coarse) <= _RATES_AGREE * abs(fine) or abs(fine) <= self.least_rate:
            return fine
        # So near a fold, the state may exist only by the grids' error.
        if abs(fine) * self.time > 1 and not self._at_limit:
            self._tol /= 8
        return np.nan
