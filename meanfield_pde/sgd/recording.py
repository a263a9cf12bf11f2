"""What the runs have reached at the output times, as a dataset."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.schedules import Schedules
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.histograms import Histograms
from meanfield_pde.sgd.orthogonalization import is_free
from meanfield_pde.sgd.runs import Runs, RunStates
from meanfield_pde.sgd.stepwise import nearest_steps
from meanfield_pde.storage.layout import Variables, make_result
from meanfield_pde.storage.schedule_paths import schedule_variables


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


def state_variables(time: float, X: Floats | None, U: Floats, atom: Integers) -> Variables:
    """Return the last estimates X, and U with its rows' atoms, which may have a run axis."""
    run = ("run",) * (U.ndim == 3)
    return {
        "state_time": ((), time),
        "state_estimates": (("run", "estimate", "row"), X),
        "state_components": ((*run, "row", "source"), U.copy()),
        "state_atom": ((*run, "row"), atom.copy()),
    }


class Recording:
    """The output times that every run has passed."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, settings = experiment, experiment.settings
        self._times, self._n, self._path = settings["times"], settings["n"], experiment.path_times()
        self.logged_steps = np.unique(nearest_steps(np.append(self._times, self._path), self._n))
        self._histograms = None
        if rows := experiment.components:  # the reduced chain has none
            sizes = len(self._times), settings["runs"]
            self._histograms = Histograms(
                experiment.problem, settings["bins"], rows.atom, *sizes, rows.in_support
            )
        # One value, so that Ctrl-C cannot part the count of times from the estimates at the last.
        self._reached: tuple[int, Floats | None] = 0, None

    @property
    def count(self) -> int:
        """Return the number of times that have been recorded."""
        return self._reached[0]

    def enter(self, together: Runs[Any]) -> None:
        """Record the next output time, at which the runs now stand."""
        self._enter(together, together.estimates() if self._histograms else None)

    def end_early(self, together: Runs[Any], states: RunStates) -> None:
        """Record the step at which the runs were stopped, in place of all the times to come."""
        count, step, time = self._reached[0], states.step, states.step / self._n
        passed = nearest_steps(np.append(self._path[0], self._times[:count]), self._n)
        if step <= passed.max():
            return
        entry = self.logged_steps.searchsorted(step)
        together.Q[:, entry], together.R[:, entry] = states.Q, states.R
        together.S[:, entry] = states.S
        self.logged_steps = np.append(self.logged_steps[:entry], step)
        if step < nearest_steps(self._times, self._n)[count]:
            self._times = np.append(self._times[:count], time)
        self._path = np.union1d(self._path, self._times[count])
        self._enter(together, states.X if self._histograms else None)

    def _entries(self, times: Floats) -> Integers:
        return np.asarray(self.logged_steps.searchsorted(nearest_steps(times, self._n)))

    def _enter(self, together: Runs[Any], X: Floats | None) -> None:
        time = self._reached[0]
        if self._histograms and X is not None:
            if not is_free(self._experiment.problem):  # the log assumes I, and this measures it
                together.S[:, self._entries(self._times[time])] = X @ X.swapaxes(1, 2) / self._n
            self._histograms.count(time, X)
        self._reached = time + 1, X

    def result(self, together: Runs[Any]) -> xr.Dataset | None:
        """Return the dataset, or None if no output time was reached."""
        (count, X), experiment = self._reached, self._experiment
        if not count:
            return None

        def moments_at(times: Floats) -> list[Floats]:
            return [log[:, self._entries(times)] for log in (together.Q, together.R, together.S)]

        times, problem = self._times[:count], experiment.problem
        coordinates: Variables = {"time": times, "path_time": self._path[self._path <= times[-1]]}
        variables = moment_variables(problem, experiment.schedules, coordinates, moments_at)
        coordinates["run"] = np.arange(len(together.Q))
        if self._histograms and (rows := experiment.components):
            densities, bins = self._histograms.variables(count)
            state = state_variables(times[-1], X, rows.U, rows.atom)
            variables, coordinates = densities | variables | state, coordinates | bins
        settings = experiment.settings | {"times": times}
        return make_result(experiment.kind, problem, settings, variables, coordinates)
