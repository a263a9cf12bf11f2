"""From the runs to the dataset."""

from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.components import Components
from meanfield_pde.sgd.histograms import Histograms
from meanfield_pde.sgd.runs import Runs, RunStates
from meanfield_pde.sgd.stepwise import nearest_steps
from meanfield_pde.storage.axes import finer_path_times, path_times
from meanfield_pde.storage.layout import Variables, make_result
from meanfield_pde.storage.schedule_paths import schedule_times, schedule_variables


def path_axis(problem: Problem, schedules: Schedules, first: float, last: float) -> Floats:
    """It must be fixed before the runs, so it is as fine as any path may need.

    That is a tenth of the shortest time scale at first, and later a hundredth of the time gone by.
    The scale is 1/τ, or less with sources of variance σ² > 1, which a cubic score feels as σ⁴.
    """
    variance = max(1, *(source.variance for source in problem.sources))
    ends = (last - first) * 2.0 ** np.arange(-60, 1)
    spacings = np.maximum(0.1 * schedules.time_scale / variance / variance, ends / 100)
    starts = np.append(0, ends[:-1])
    finer = finer_path_times(first, last, first + starts, first + ends, spacings)
    corners = schedule_times(schedules, first, last)
    return np.unique(np.concatenate([path_times(first, last), finer, corners]))


class Recording:
    """The output times that every run has passed. The reduced chain has no `components`."""

    def __init__(
        self,
        kind: str,
        problem: Problem,
        schedules: Schedules,
        settings: dict[str, Any],
        first: float,
        components: Components | None,
    ) -> None:
        self._problem, self._settings, self._components = problem, settings, components
        self._times, self._n, runs = settings["times"], settings["n"], settings["runs"]
        self._kind, self._schedules = kind, schedules
        self._path = path_axis(problem, schedules, first, self._times[-1])
        self.logged_steps = np.unique(nearest_steps(np.append(self._times, self._path), self._n))
        self._second_moment = np.tile(np.eye(problem.k), (runs, len(self._times), 1, 1))
        self._histograms = components and Histograms(
            problem,
            settings["bins"],
            components.atom,
            len(self._times),
            runs,
            components.in_support,
        )
        # One value, so that Ctrl-C cannot part the count of times from the estimates at the last.
        self._reached: tuple[int, Floats | None] = 0, None

    @property
    def count(self) -> int:
        """The number of times that have been recorded."""
        return self._reached[0]

    def enter(self, together: Runs[Any]) -> None:
        """Record the next output time, at which the runs now stand."""
        self._enter(together.estimates() if self._histograms else None)

    def end_early(self, together: Runs[Any], states: RunStates) -> None:
        """Record the step at which the runs were stopped, in place of all the times to come."""
        count, step, time = self._reached[0], states.step, states.step / self._n
        passed = nearest_steps(np.append(self._path[0], self._times[:count]), self._n)
        if step <= passed.max():
            return
        entry = self.logged_steps.searchsorted(step)
        together.Q[:, entry], together.R[:, entry] = states.Q, states.R
        self.logged_steps = np.append(self.logged_steps[:entry], step)
        if step < nearest_steps(self._times, self._n)[count]:
            self._times = np.append(self._times[:count], time)
        self._path = np.union1d(self._path, self._times[count])
        self._enter(states.X if self._histograms else None)

    def _enter(self, X: Floats | None) -> None:
        time = self._reached[0]
        if self._histograms and X is not None:
            self._second_moment[:, time] = X @ X.swapaxes(1, 2) / self._n
            self._histograms.count(time, X)
        self._reached = time + 1, X

    def result(self, together: Runs[Any]) -> xr.Dataset | None:
        """None if no output time was reached."""
        count, X = self._reached
        if not count:
            return None
        times = self._times[:count]
        coordinates: Variables = {"time": times, "path_time": self._path[self._path <= times[-1]]}
        variables = schedule_variables(self._schedules, coordinates["path_time"])
        for suffix, axis in ("", "time"), ("_path", "path_time"):
            entries = self.logged_steps.searchsorted(nearest_steps(coordinates[axis], self._n))
            variables[f"Q{suffix}"] = (("run", axis, "estimate", "source"), together.Q[:, entries])
            R = together.R[:, entries] * self._schedules.strength(coordinates[axis])[:, None]
            variables[f"R{suffix}"] = (("run", axis, "estimate", "partner"), R)
        variables["second_moment"] = (variables["R"][0], self._second_moment[:, :count])
        coordinates["run"] = np.arange(len(together.Q))
        if self._histograms and self._components:
            densities, bins = self._histograms.variables(count)
            coordinates |= bins
            variables = (
                densities
                | variables
                | {
                    "state_time": ((), times[-1]),
                    "state_estimates": (("run", "estimate", "row"), X),
                    "state_components": (("row", "source"), self._components.U.copy()),
                    "state_atom": ("row", self._components.atom.copy()),
                }
            )
        settings = self._settings | {"times": times}
        return make_result(self._kind, self._problem, settings, variables, coordinates)
