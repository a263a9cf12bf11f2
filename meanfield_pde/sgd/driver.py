"""Take the runs of an experiment through its output times, and keep what they reach."""

from collections.abc import Callable

import xarray as xr

from meanfield_pde._support.arrays import Integers
from meanfield_pde._support.interrupts import interruptible, poll
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.errors import InputWarning, RunError
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.recording import LoggedRuns, Recording
from meanfield_pde.sgd.stepwise import nearest_steps


def drive(
    experiment: Experiment, begin: Callable[[Integers, list[int]], LoggedRuns], progress: bool
) -> xr.Dataset:
    """`begin` makes the runs, from the steps that they must log and those at which they stop.

    A NaN or Ctrl-C raises a `RunError` with the times that every run had passed.
    """
    recording = experiment.recording()
    stops = nearest_steps(experiment.settings["times"], experiment.settings["n"]).tolist()
    together: LoggedRuns | None = None
    with interruptible(experiment.kind, lambda: recording.result(together) if together else None):
        together = begin(recording.logged_steps, stops)
        return _run(experiment, together, recording, stops, progress)


def _run(
    experiment: Experiment,
    together: LoggedRuns,
    recording: Recording,
    stops: list[int],
    progress: bool,
) -> xr.Dataset:
    first = experiment.first_step

    def report(reached: float) -> None:
        poll()
        bar.update(reached - first - bar.n)

    try:
        with progress_bar(experiment.kind, stops[-1] - first, progress) as bar:
            for step in stops:
                together.advance(step, report)
                recording.enter(together)
    except InputWarning:  # the forecast, where warnings are errors
        raise
    except NotFinite as error:
        raise RunError(str(error), recording.result(together)) from None
    except Exception as error:  # from a user's function, or for want of memory
        raise RunError(f"The simulation failed: {error!r}.", recording.result(together)) from error
    result = recording.result(together)
    assert result is not None
    return result
