"""The variables of a result with runs: their moments, last state and histograms."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, Integers
from meanfield_pde.model.problem import Problem, is_cumulative, is_free
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.full import StepSums
from meanfield_pde.storage.axes import check_result_size
from meanfield_pde.storage.layout import Variables, density_variables
from meanfield_pde.storage.schedule_paths import schedule_variables

_MAX_JOINT_ESTIMATES = 3


def moment_variables(
    problem: Problem,
    schedules: Schedules,
    coordinates: Variables,
    moments_at: Callable[[Floats], list[Floats]],
) -> Variables:
    """Return the runs' moments along `time` and `path_time`, with the schedules.

    `moments_at(times)` gives Q, R at unit strength, and S, each (run, time, k, ·), in new arrays.
    """
    variables = schedule_variables(schedules, coordinates["path_time"])
    for suffix, axis in ("", "time"), ("_path", "path_time"):
        Q, R, S = moments_at(times := coordinates[axis])
        square = "run", axis, "estimate", "partner"
        variables[f"Q{suffix}"] = ("run", axis, "estimate", "source"), Q
        variables[f"R{suffix}"] = square, R * schedules.strength(times)[:, None]
        if axis == "time" or is_free(problem):
            variables[f"second_moment{suffix}"] = square, S
    return variables


def state_variables(
    time: float, X: Floats | None, U: Floats, atom: Integers, sums: StepSums | None = None
) -> Variables:
    """Return the last estimates X, and U with its rows' atoms, which may have a run axis."""
    run = ("run",) * (U.ndim == 3)
    variables: Variables = {
        "state_time": ((), time),
        "state_estimates": (("run", "estimate", "row"), X),
        "state_components": ((*run, "row", "source"), U.copy()),
        "state_atom": ((*run, "row"), atom.copy()),
    }
    if sums:
        variables["state_sums"] = ("run", "estimate", "row"), sums.Z
        variables["state_threshold"] = (), sums.theta
    return variables


def histogram_size(problem: Problem, runs: int, times: int, bins: int) -> int:
    """Return how many counts the runs' histograms hold, unless the result would be too large."""
    check_result_size(problem, times=times, bins=bins, joint=problem.k <= _MAX_JOINT_ESTIMATES)
    return runs * times * problem.k * len(problem.prior.weights) * bins


class Histograms:
    """The counts for each atom, and for each source's support if the atoms do not tell that.

    `atom` (row,) and `in_support` (row, source) begin with a run axis if the runs differ in U.
    Under a cumulative penalty the exact zeros are counted apart, as one more bin after the last.
    """

    def __init__(
        self,
        problem: Problem,
        edges: Floats,
        atom: Integers,
        times: int,
        runs: int,
        in_support: Booleans | None = None,
    ) -> None:
        self._problem, self._edges, self._in_support = problem, edges, in_support
        atoms, k, bins = len(problem.prior.weights), problem.k, len(edges) - 1
        self._given_rows = np.apply_along_axis(np.bincount, -1, atom, minlength=atoms)
        self._atom = np.broadcast_to(atom, (runs, atom.shape[-1]))
        self._rows = np.broadcast_to(self._given_rows, (runs, atoms))
        self._all_rows = self._rows.sum(0)
        self._has_zeros = is_cumulative(problem)
        bins += self._has_zeros
        self._marginal = np.zeros((runs, times, k, atoms, bins), np.int32)
        sources = 0 if in_support is None else problem.p
        self._support_counts = np.zeros((runs, times, k, sources, bins), np.int32)
        self._outside = np.zeros((times, atoms))
        self._joint = np.zeros((times, atoms, *[bins] * k)) if k <= _MAX_JOINT_ESTIMATES else None
        self._run_distance = np.zeros((runs, times))

    def count(self, time: int, X: Floats) -> None:
        """Enter the estimates X (run, k, n) at the output time with this index."""
        runs, _, k, atoms, bins = self._marginal.shape
        cells = np.empty(self._atom.shape, np.int64)  # of the joint histogram
        self._outside[time] = 0  # an interrupt may have left a part of a count
        for run, (estimates, atom) in enumerate(zip(X, self._atom, strict=True)):
            index = self._edges.searchsorted(estimates, "right") - 1
            inside = (index >= 0) & (index < len(self._edges) - 1)
            if self._has_zeros:
                index[estimates == 0], inside[estimates == 0] = bins - 1, True
            flat = (np.arange(k)[:, None] * atoms + atom) * bins + index
            counts = np.bincount(flat[inside], minlength=k * atoms * bins)
            self._marginal[run, time] = counts.reshape(k, atoms, bins)
            if self._in_support is not None:
                marks = self._in_support[run] if self._in_support.ndim == 3 else self._in_support
                for source, rows in enumerate(marks.T):
                    flat = (np.arange(k)[:, None] * bins + index[:, rows])[inside[:, rows]]
                    counts = np.bincount(flat, minlength=k * bins)
                    self._support_counts[run, time, :, source] = counts.reshape(k, bins)
            inside = inside.all(0)
            self._outside[time] += np.bincount(atom[~inside], minlength=atoms)
            if self._joint is not None:
                cell = np.where(inside, bins ** np.arange(k)[::-1] @ index, bins**k)
                cells[run] = atom * (bins**k + 1) + cell  # what lies outside is one cell
        if self._joint is not None:
            pooled = np.bincount(cells.ravel(), minlength=atoms * (bins**k + 1))
            self._joint[time].flat = pooled.reshape(atoms, -1)[:, :-1]
            self._run_distance[:, time] = [self._distance(cells, pooled, r) for r in range(runs)]

    def _distance(self, cells: Integers, pooled: Integers, run: int) -> float:
        """Return the weighted L1 distance of one run's histogram from the pooled one."""
        occupied, counts = np.unique(cells[run], return_counts=True)
        atom = occupied // (len(pooled) // len(self._all_rows))
        excess = counts / self._rows[run, atom] - pooled[occupied] / self._all_rows[atom]
        return float(2 * self._problem.prior.weights[atom] @ excess.clip(0))  # as much is missing

    def variables(self, times: int) -> tuple[Variables, Variables]:
        """Return the variables and the coordinates, for the first so many times."""
        bins, joint = len(self._edges) - 1, self._joint
        marginal = self._marginal[:, :times, ..., :bins]
        samples = np.where(self._all_rows, self._all_rows, np.nan)  # a class may be empty
        density = None
        if joint is not None:
            widths = [np.diff(self._edges)] * (joint.ndim - 2)
            density = joint[:times, ..., :bins] / reduce(np.multiply.outer, widths, samples)
        variables, coordinates = density_variables(
            self._problem,
            self._edges,
            density=density,
            marginal=marginal.sum(0) / samples[:, None],
            outside=self._outside[:times] / samples,
        )
        variables["rows"] = (("run", "atom")[-self._given_rows.ndim :], self._given_rows)
        variables["counts"] = (("run", "time", "estimate", "atom", "x"), marginal)
        if self._has_zeros:
            axes, zeros = ("run", "time", "estimate"), self._marginal[:, :times, ..., bins]
            variables["zero_mass"] = (*axes[1:], "atom"), zeros.sum(0) / samples
            variables["zero_counts"] = (*axes, "atom"), zeros
            if self._in_support is not None:
                zeros = self._support_counts[:, :times, ..., bins]
                variables["support_zero_counts"] = (*axes, "source"), zeros
        if (marks := self._in_support) is not None:
            run, counts = ("run",) * (marks.ndim == 3), self._support_counts[:, :times, ..., :bins]
            variables["support_counts"] = ("run", "time", "estimate", "source", "x"), counts
            variables["support_rows"] = (*run, "source"), marks.sum(axis=-2)
            variables["state_support"] = (*run, "row", "source"), marks.copy()
        if joint is not None:
            variables["run_distance"] = (("run", "time"), self._run_distance[:, :times])
        return variables, coordinates
