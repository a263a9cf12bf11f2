"""Take the runs of an experiment through its output times, and keep what they reach."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.interrupts import hold, interruptible, poll
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.errors import InputWarning, RunError
from meanfield_pde.model.problem import is_free
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.full import StepSums
from meanfield_pde.sgd.runs import Runs, RunStates, StartedOver
from meanfield_pde.sgd.stepwise import nearest_steps
from meanfield_pde.sgd.variables import Histograms, moment_variables, state_variables
from meanfield_pde.storage.layout import Variables, make_result

Together = TypeVar("Together", bound=Runs[Any])


def drive(
    experiment: Experiment,
    begin: Callable[[Integers, list[int]], Together],
    progress: bool,
    finish: Callable[[xr.Dataset, Together], xr.Dataset],
) -> xr.Dataset:
    """Return the experiment's result.

    `begin` makes the runs, from the steps that they must log and those at which they stop. A NaN,
    a divergence or Ctrl-C raises a `RunError` with the output times that every run had passed, and
    the time that they had reached. `finish` adds to the result, and to such a part of one.
    """
    recording, first = Recording(experiment), experiment.first_step
    stops = nearest_steps(experiment.settings["times"], experiment.settings["n"]).tolist()
    together: Together | None = None

    def recorded() -> xr.Dataset | None:
        if together is None or (result := recording.result(together)) is None:
            return None
        return finish(result, together)

    def so_far() -> xr.Dataset | None:
        with suppress(Exception, KeyboardInterrupt):  # which must not cost the output times
            if together and (states := together.latest_states()):
                recording.end_early(together, states)
        return recorded()

    with interruptible(experiment.kind, so_far):
        together = begin(recording.logged_steps, stops)
        with (
            failing_with(so_far),
            progress_bar(experiment.kind, stops[-1] - first, progress) as bar,
        ):
            report = reporter(bar, first)
            hold()  # from here on a signal waits for a report
            while recording.count < len(stops):
                try:
                    together.advance(step := stops[recording.count], report)
                except StartedOver:
                    recording = Recording(experiment)
                else:
                    recording.enter(together)
                    report(step)
        result = recorded()
    assert result is not None
    return result


def reporter(bar: Any, first: int) -> Callable[[float], None]:
    """Return a callback for the step that the runs have reached. Ctrl-C takes effect in it."""

    def report(reached: float) -> None:
        poll()
        bar.update(reached - first - bar.n)

    return report


@contextmanager
def failing_with(so_far: Callable[[], xr.Dataset | None]) -> Iterator[None]:
    """Turn the failure of a run into a `RunError` with the result `so_far`."""
    try:
        yield
    except InputWarning:  # the forecast, where warnings are errors
        raise
    except NotFinite as error:
        raise RunError(str(error), so_far()) from None
    except Exception as error:  # from a user's function, or for want of memory
        raise RunError(f"The simulation failed: {error!r}.", so_far()) from error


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
        self._reached: tuple[int, Floats | None, StepSums | None] = 0, None, None

    @property
    def count(self) -> int:
        """Return the number of times that have been recorded."""
        return self._reached[0]

    def enter(self, together: Runs[Any]) -> None:
        """Record the next output time, at which the runs now stand."""
        X = together.estimates() if self._histograms else None
        self._enter(together, X, together.step_sums())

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
        self._enter(together, states.X if self._histograms else None, states.sums)

    def _entries(self, times: Floats) -> Integers:
        return np.asarray(self.logged_steps.searchsorted(nearest_steps(times, self._n)))

    def _enter(self, together: Runs[Any], X: Floats | None, sums: StepSums | None) -> None:
        time = self._reached[0]
        if self._histograms and X is not None:
            if not is_free(self._experiment.problem):  # the log assumes I, and this measures it
                together.S[:, self._entries(self._times[time])] = X @ X.swapaxes(1, 2) / self._n
            self._histograms.count(time, X)
        self._reached = time + 1, X, sums

    def result(self, together: Runs[Any]) -> xr.Dataset | None:
        """Return the dataset, or None if no output time was reached."""
        (count, X, sums), experiment = self._reached, self._experiment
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
            state = state_variables(times[-1], X, rows.U, rows.atom, sums)
            variables, coordinates = densities | variables | state, coordinates | bins
        settings = experiment.settings | {"times": times}
        return make_result(experiment.kind, problem, settings, variables, coordinates)
