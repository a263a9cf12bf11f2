"""What one run, at one resolution, records."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde.fokker_planck.binned_start import BinnedStart
from meanfield_pde.fokker_planck.bins import on_bins, settle_debts
from meanfield_pde.fokker_planck.evolve import Evolution
from meanfield_pde.fokker_planck.runaway import running_away
from meanfield_pde.fokker_planck.state import Map, State
from meanfield_pde.fokker_planck.stops import Unresolved
from meanfield_pde.model.problem import Problem

_MOST_OWED = 0.05

# An earlier result's state, or else the problem's start, binned if t = 0 is an output time.
Origin = State | BinnedStart | None


class Run:
    """The solution at the first `reached` of the output times, and the moments at every step.

    `edges` begin at −∞ and end at ∞, so that the bins hold all the mass.
    """

    def __init__(self, problem: Problem, resolution: float, times: Floats, edges: Floats) -> None:
        self.problem, self.resolution, self.times, self.edges = problem, resolution, times, edges
        k, count = problem.k, len(times)
        self.masses = np.zeros((count, len(problem.prior.weights), *[len(edges) - 1] * k))
        self.Q = np.zeros((count, k, problem.p))
        self.R, self.second = np.zeros((2, count, k, k))
        self.runaway = np.zeros((count, k), bool)
        self.known_error = np.zeros(count)  # what shows without a second run to compare with
        self.reached = self.most_cells = 0
        self.state: State | None = None  # at the last time reached
        self.path: list[tuple[float, Floats, Floats]] = []  # the time, Q and R

    def execute(
        self, evolution: Evolution, origin: Origin, report: Callable[[float], object]
    ) -> None:
        """Call `report` with the share of the way that is done, after each step."""
        times = self.times
        if isinstance(origin, State):
            state = evolution.resume(origin)
        else:
            state = evolution.begin(times[times > 0].min(initial=np.inf))
        self._pass(state)
        if times[0] == state.time:
            self._record(state, map, None if isinstance(origin, State) else origin)
        for accepted in evolution.steps(state, times[-1]):
            self._pass(accepted.after)
            while self.reached < len(times) and times[self.reached] <= accepted.after.time:
                now = evolution.within(accepted, times[self.reached])
                self.runaway[self.reached] = running_away(
                    self.problem, now, accepted.coefficients, accepted.before
                )
                self._record(now, evolution.map_over(now))
            report((accepted.after.time - state.time) / (times[-1] - state.time))

    def distance(self, other: "Run") -> Floats:
        """At each time, the distance that `tol` bounds."""
        weights = self.problem.prior.weights
        apart = [
            weights @ abs(ours - theirs).reshape(len(weights), -1).sum(1)
            for ours, theirs in zip(self.masses, other.masses, strict=True)
        ]
        moments = [abs(gap).max(axis=(1, 2)) for gap in (self.Q - other.Q, self.R - other.R)]
        return np.asarray(np.max([apart, *moments], axis=0))

    def _pass(self, state: State) -> None:
        self.path.append((state.time, state.moments.Q, state.moments.R))
        self.most_cells = max(self.most_cells, state.cells)

    def _record(self, state: State, map_: Map, binned: BinnedStart | None = None) -> None:
        row, weights = self.reached, self.problem.prior.weights

        def fill(atom: int) -> float:
            masses = self.masses[row, atom]
            masses[:] = binned.masses[atom] if binned else on_bins(state.patches[atom], self.edges)
            return settle_debts(masses)

        owed = list(map_(fill, range(len(weights))))
        if max(owed) > _MOST_OWED:
            raise Unresolved(f"the density had gone far below zero by t = {state.time:g}")
        error = weights @ owed + (binned.error if binned else 0.0)
        self.Q[row], self.R[row], self.second[row], _ = state.moments
        self.known_error[row] = max(error, abs(self.second[row] - np.eye(self.problem.k)).max())
        self.state, self.reached = state, row + 1
