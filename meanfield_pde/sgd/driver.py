"""Take the runs of an experiment through its output times, and keep what they reach."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import xarray as xr

from meanfield_pde._support.arrays import Integers
from meanfield_pde._support.interrupts import hold, interruptible, poll
from meanfield_pde._support.progress import progress_bar
from meanfield_pde.errors import InputWarning, RunError
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.recording import Recording
from meanfield_pde.sgd.runs import Runs, StartedOver
from meanfield_pde.sgd.stepwise import nearest_steps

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
