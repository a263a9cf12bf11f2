"""The moments at every step of a run, and between the steps."""

from collections.abc import Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import Equation, Moments, moment_gaps

_NO_MOVE = 1e-7


class Path:
    """The moments as a result reports them. Between steps they are cubics, cut at breakpoints."""

    def __init__(self, equation: Equation) -> None:
        self._equation, self._breakpoints = equation, frozenset(equation.breakpoints)
        self.added: list[tuple[float, Moments]] = []  # as they were given
        self._nodes: list[tuple[float, Floats, Floats, Floats]] = []  # the time, and those observed
        self._piece_starts = [0]  # as indices of nodes

    def add(self, time: float, moments: Moments) -> None:
        if self._nodes and time in self._breakpoints:  # what is observed may jump here
            if (before := float(np.nextafter(time, -np.inf))) > self._nodes[-1][0]:
                self._nodes.append((before, *self._equation.observed(before, moments)))
            self._piece_starts.append(len(self._nodes))
        self._nodes.append((time, *self._equation.observed(time, moments)))
        self.added.append((time, moments))

    @property
    def times(self) -> Floats:
        return np.array([node[0] for node in self._nodes])

    @property
    def steps(self) -> int:
        return len(self._nodes) - len(self._piece_starts)

    def interpolants(self) -> list["Cubics"]:
        """Return the curves of Q and R, and of E[x xᵀ] if that is free."""
        times, *moments = list(zip(*self._nodes, strict=True))[: 3 + self._equation.is_free]
        return [Cubics(np.array(times), np.array(each), self._piece_starts) for each in moments]

    def distance(self, other: "Path", times: Floats) -> Floats:
        """Return the largest gap between the paths' moments, up to each of `times`."""
        steps = self.times
        probes = np.unique([*steps, *(steps[1:] + steps[:-1]) / 2])
        ours, theirs = ([curve(probes) for curve in path.interpolants()] for path in (self, other))
        gaps = moment_gaps(ours, theirs)
        return np.asarray(np.maximum.accumulate(gaps)[probes.searchsorted(times, "right") - 1])

    def amplification(self) -> float:
        """Return the most by which the path speeds up, and so magnifies an earlier error.

        The velocity solves the linearized equation, so a shift along the path grows as the speed
        does. That is large for a path that lingers by a saddle and then leaves.
        """
        scale, steps = self._equation.time_scale, self.times
        # Over a whole time scale, a moment's turning round does not pass for lingering.
        starts = steps[steps + scale <= steps[-1]]
        Q = self.interpolants()[0]
        moves = np.linalg.norm(Q(starts + scale) - Q(starts), axis=2) + _NO_MOVE
        return float((moves / np.minimum.accumulate(moves)).max(initial=1))


class Cubics:
    """Local Lagrange interpolation of matrices. Importing SciPy's would outlast a solve."""

    def __init__(self, times: Floats, values: Floats, piece_starts: Sequence[int]) -> None:
        self._times, self._values = times, values
        self._bounds = np.array([*piece_starts, len(times)])

    def __call__(self, wanted: Floats) -> Floats:
        times, bounds = self._times, self._bounds
        piece = np.searchsorted(times[bounds[1:-1]], wanted, "right")
        low, stop = bounds[piece], bounds[piece + 1]
        first = np.maximum(np.minimum(np.searchsorted(times, wanted) - 2, stop - 4), low)
        nodes = first + np.arange(4)[:, None]
        used, nodes = nodes < stop, np.minimum(nodes, stop - 1)  # a piece may have fewer than four
        at, out = times[nodes], np.zeros((len(wanted), *self._values.shape[1:]))
        for j in range(4):
            basis = used[j].astype(float)
            for m in {0, 1, 2, 3} - {j}:
                both = used[j] & used[m]
                basis *= np.divide(wanted - at[m], at[j] - at[m], np.ones(len(both)), where=both)
            out += basis[:, None, None] * self._values[nodes[j]]
        return out
