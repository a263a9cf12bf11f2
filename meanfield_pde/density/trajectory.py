"""The density's `Trajectory`: a solve that is continued stage by stage."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from meanfield_pde.density.solver import Solution, Solver
from meanfield_pde.equations.trajectory import Segment


class DensityTrajectory:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self.time, self.change, self.running_away = 0.0, np.inf, False
        self.last_stage: Solution | None = None

    def advance(self, end: float) -> Iterator[Segment]:
        start = self.last_stage.checkpoint if self.last_stage else None
        self.last_stage = stage = self._solver.solve(np.array([self.time, end]), start)
        self.time, self.change = end, stage.run.change()
        self.running_away = bool(stage.run.flags[-1].any())
        Q, R = stage.run.path.interpolants()
        for step in pairwise(stage.run.path.times):
            yield Segment(*step, Q, R)
