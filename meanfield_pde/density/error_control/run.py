"""What one run, at one resolution, records."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.interrupts import poll
from meanfield_pde.algorithms.equation import Equation
from meanfield_pde.density.error_control.joint_record import JointRecord
from meanfield_pde.density.grid.marginals import (
    Marginals,
    binned_distance,
    marginal_distance,
)
from meanfield_pde.density.method import Binned, DensityMethod, Marginal, PairLaws, S, State
from meanfield_pde.density.stepping.faint import Fading
from meanfield_pde.density.stepping.march import March, Step
from meanfield_pde.density.stepping.path import Path

# Of the distance on the marginals' own cells. It is about seven times their error, and the margin
# that `error` keeps for the bins would make many a solve go one resolution further.
FINE_WEIGHT = 1 / 3


class Outputs(NamedTuple):
    """What every run of one solve is asked for."""

    times: Floats
    edges: Floats  # from −∞ to ∞
    # A flag for each axis, from the state at an output time and the step that holds it.
    diagnose: Callable[[Equation, State, Step[Any]], NDArray[np.bool_] | bool] = lambda *_: False
    report: Callable[[float], object] = lambda _: None  # hears the share of the way that is done
    path_weight: float = 1.0  # of an error of Q or R between the output times
    interpolates: bool = False  # within a step that holds several of the times
    probes: Floats = np.zeros(0)  # further times, whose marginals serve only to compare runs


class Run(Generic[S]):
    """The solution at the first `reached` of the output times, and the moments at every step."""

    def __init__(self, method: DensityMethod[S], outputs: Outputs) -> None:
        self.equation, self.resolution, self.outputs = method.equation, method.resolution, outputs
        count, (_, k) = len(outputs.times), self.equation.initial.means.shape
        self.joint: JointRecord | None = None  # if the method gives it
        self.weights = np.zeros(0)  # of the atoms that are recorded
        self.marginals: list[Marginals] = []
        self.probed: list[Marginals] = []
        self.in_support: list[Sequence[Marginal]] = []
        self.pairs: list[PairLaws | None] = []
        self.has_loose_joint = False  # whether `tol` is for the marginals alone
        self.Q = np.zeros((count, k, self.equation.atoms.shape[1]))
        self.R, self.second = np.zeros((2, count, k, k))
        self.flags = np.zeros((count, k), bool)
        self.known_error = np.zeros(count)  # what shows without a second run to compare with
        self.known_joint_error = np.zeros(count)
        self.unfollowed = 0.0  # as much of the last `known_error` as the march could not follow
        self.reached = self.most_cells = self.most_pair_grids = 0
        self.state: S | None = None  # at the last time reached
        self.path, self.cruder = Path(self.equation), method.cruder()

    def execute(
        self, method: DensityMethod[S], state: S, binned: Binned | None, fading: Fading
    ) -> None:
        """Run from `state`. `binned` stands for it, if its time is an output time."""
        times, edges, diagnose, report, _, interpolates, probes = self.outputs
        march = March(method, fading)
        self._pass(state)
        if times[0] == state.time:
            self._record(state, binned or method.on_bins(state, edges))
        for accepted in march.steps(state, times[-1]):
            self._pass(accepted.after)
            self.unfollowed = accepted.error
            passed = times[self.reached : times.searchsorted(accepted.after.time, "right")]
            for now in march.within(accepted, passed, interpolates):
                self.flags[self.reached] = diagnose(self.equation, now, accepted)
                self._record(now, method.on_bins(now, edges))
                poll()
            passed = probes[len(self.probed) : probes.searchsorted(accepted.after.time, "right")]
            for now in march.within(accepted, passed, interpolates=False):
                self.probed.append(method.on_bins(now, edges).marginals)
            poll()
            report((accepted.after.time - state.time) / (times[-1] - state.time))

    def at(self, rows: Integers) -> "Run[S]":
        """At some of its output times, to compare with a run that had only those."""
        part = copy(self)
        part.joint, part.Q, part.R = self.joint and self.joint.at(rows), self.Q[rows], self.R[rows]
        part.marginals = [self.marginals[row] for row in rows]
        return part

    def distance(self, other: "Run[S]", fine_weight: float) -> Floats:
        """At each output time, the distance that `tol` bounds there."""
        pairs = list(zip(self.marginals, other.marginals, strict=True))
        fine = [fine_weight * marginal_distance(*pair, self.weights) for pair in pairs]
        if self.has_loose_joint:
            edges = self.outputs.edges
            binned = np.array([binned_distance(*pair, self.weights, edges) for pair in pairs])
        else:
            binned = self.joint_distance(other)
        moments = [abs(gap).max(axis=(1, 2)) for gap in (self.Q - other.Q, self.R - other.R)]
        return np.asarray(np.max([binned, np.array(fine), *moments], axis=0))

    def probed_distance(self, other: "Run[S]") -> Floats:
        """Return the distance between the marginals at each of the `probes`."""
        pairs = zip(self.probed, other.probed, strict=True)
        return np.array([marginal_distance(*pair, self.weights) for pair in pairs])

    def joint_distance(self, other: "Run[S]") -> Floats:
        return np.array([self._joint_gap(row, other, row) for row in range(len(self.Q))])

    def _joint_gap(self, row: int, other: "Run[S]", its_row: int) -> float:
        if self.joint is None or other.joint is None:
            return 0.0
        return float(self.weights @ self.joint.gaps(row, other.joint, its_row))

    def change(self) -> float:
        """That distance, from the first output time to the last."""
        first, last, weights = self.marginals[0], self.marginals[-1], self.weights
        joint = self._joint_gap(0, self, -1)
        moments = [abs(values[-1] - values[0]).max() for values in (self.Q, self.R)]
        return float(
            max(joint, binned_distance(first, last, weights, self.outputs.edges), *moments)
        )

    def _pass(self, state: S) -> None:
        self.path.add(state.time, state.moments)
        self.most_cells = max(self.most_cells, state.cells)
        self.most_pair_grids = max(self.most_pair_grids, state.pair_grids)

    def _record(self, state: S, binned: Binned) -> None:
        row, equation = self.reached, self.equation
        if not row:
            self.weights, self.has_loose_joint = binned.weights, binned.joint_error is not None
            if binned.masses.size:
                sizes = len(self.Q), len(self.weights), self.Q.shape[1]
                self.joint = JointRecord(*sizes, self.outputs.edges)
        if self.joint:
            self.joint.put(row, binned.masses)
        self.known_joint_error[row] = binned.joint_error or 0.0
        self.marginals[row:], self.pairs[row:] = [binned.marginals], [binned.pairs]
        self.in_support[row:] = [binned.in_support]
        self.Q[row], self.R[row], self.second[row] = equation.observed(state.time, state.moments)
        unfollowed = min(self.unfollowed, 2.0)  # no two laws or overlaps are further apart
        self.known_error[row] = max(
            binned.error, equation.invariant_error(state.moments), unfollowed
        )
        self.state, self.reached = state, row + 1
