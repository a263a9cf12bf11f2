"""The coordinates of the runs, counted into the output bins."""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.model.problem import Problem
from meanfield_pde.storage.layout import Variables, density_variables

MAX_JOINT_ESTIMATES = 3


class Histograms:
    def __init__(self, problem: Problem, edges: Floats, atom: Integers, times: int, runs: int):
        self._problem, self._edges, self._atom = problem, edges, atom
        atoms, k, bins = len(problem.prior.weights), problem.k, len(edges) - 1
        self._rows = np.bincount(atom, minlength=atoms)
        self._marginal = np.zeros((runs, times, k, atoms, bins), np.int32)
        self._outside = np.zeros((times, atoms))
        self._joint = np.zeros((times, atoms, *[bins] * k)) if k <= MAX_JOINT_ESTIMATES else None
        self._run_distance = np.zeros((runs, times))

    def count(self, time: int, X: Floats) -> None:
        """Enter the estimates X (run, k, n) at the output time with this index."""
        runs, _, k, atoms, bins = self._marginal.shape
        cells = np.empty((runs, len(self._atom)), np.int64)  # of the joint histogram
        for run, estimates in enumerate(X):
            index = self._edges.searchsorted(estimates, "right") - 1
            inside = (index >= 0) & (index < bins)
            flat = (np.arange(k)[:, None] * atoms + self._atom) * bins + index
            counts = np.bincount(flat[inside], minlength=k * atoms * bins)
            self._marginal[run, time] = counts.reshape(k, atoms, bins)
            inside = inside.all(0)
            self._outside[time] += np.bincount(self._atom[~inside], minlength=atoms)
            if self._joint is not None:
                cell = np.where(inside, bins ** np.arange(k)[::-1] @ index, bins**k)
                cells[run] = self._atom * (bins**k + 1) + cell  # what lies outside is one cell
        if self._joint is not None:
            pooled = np.bincount(cells.ravel(), minlength=atoms * (bins**k + 1))
            self._joint[time].flat = pooled.reshape(atoms, -1)[:, :-1]
            self._run_distance[:, time] = [self._distance(c, pooled, runs) for c in cells]

    def _distance(self, cells: Integers, pooled: Integers, runs: int) -> float:
        """The weighted L1 distance of one run's histogram from the pooled one."""
        occupied, counts = np.unique(cells, return_counts=True)
        atom = occupied // (len(pooled) // len(self._rows))
        excess = np.maximum(counts - pooled[occupied] / runs, 0)  # the deficits sum to the same
        return float(2 * (self._problem.prior.weights[atom] / self._rows[atom]) @ excess)

    def variables(self, times: int) -> tuple[Variables, Variables]:
        """The variables and the coordinates, for the first so many times."""
        marginal, joint = self._marginal[:, :times], self._joint
        samples = len(marginal) * np.where(self._rows, self._rows, np.nan)  # a class may be empty
        variables, coordinates = density_variables(
            self._problem,
            self._edges,
            joint=None
            if joint is None
            else joint[:times] / samples.reshape(-1, *[1] * (joint.ndim - 2)),
            marginal=marginal.sum(0) / samples[:, None],
            outside=self._outside[:times] / samples,
        )
        variables["rows"] = ("atom", self._rows)
        variables["counts"] = (("run", "time", "estimate", "atom", "x"), marginal)
        if joint is not None:
            variables["run_distance"] = (("run", "time"), self._run_distance[:, :times])
        return variables, coordinates
