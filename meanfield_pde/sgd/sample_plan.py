"""Before any work on given samples: where the runs begin in them, and whether they will do."""

import warnings

from meanfield_pde._support.callers import users_level
from meanfield_pde._support.checks import refusal
from meanfield_pde.errors import InputError, InputWarning
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.samples import ASK, Samples, SampleSplit
from meanfield_pde.sgd.whiteness import doubts_about
from meanfield_pde.storage.stages import Stage, recorded_stages, same_samples

_MOST_NUMBERS_TO_SEARCH = 2**26  # for a NaN. Larger data are read once, and the run finds it


def split_samples(experiment: Experiment, samples: Samples | None) -> SampleSplit | None:
    """Return the rows that each run takes, or None if the samples are drawn."""
    settings = experiment.settings
    stages = recorded_stages(settings.get("start"))
    if samples is None:
        if stages and "data" in stages[-1].settings:
            raise InputError(f"start ran on your own samples, which it does not hold: {ASK}.")
        return None
    if experiment.components is None:
        raise refusal("method", "reduced", "it follows Q alone and takes no data, so use 'full'")
    steps = range(experiment.first_step, round(settings["times"][-1] * samples.n))
    split = _shared_out(samples, settings["runs"], steps.start, stages)
    _require_enough(split, steps.stop)
    if split.runs * len(steps) * samples.n <= _MOST_NUMBERS_TO_SEARCH:
        for run in range(split.runs):
            samples.require_finite(split.row(run, steps.start), split.row(run, steps.stop))
    if doubt := doubts_about(split, steps, experiment.components.U, experiment.problem.sources):
        warnings.warn(doubt, InputWarning, stacklevel=users_level())
    return split


def _shared_out(samples: Samples, runs: int, step: int, stages: list[Stage]) -> SampleSplit:
    """Share the samples among runs at `step`. If an earlier stage began them, go on from there."""
    record = samples.outline()
    for stage in reversed(stages):
        if same_samples(used := stage.settings.get("data", {}), record):
            if runs != stage.settings["runs"] or (runs > 1 and used["rows"] != record["rows"]):
                raise InputError(
                    f"start shared {used['rows']:,} of these samples among "
                    f"{stage.settings['runs']:,} run(s), and another split would use some twice: "
                    "continue all those runs on the same rows, or give new samples."
                )
            if not samples.have_the_rows_of(used):
                raise InputError(
                    "data are the samples that start ran on, but rows that it took have changed "
                    "or are missing: give them as they were, or only the rows to come."
                )
            taken = round(stage.settings["times"][-1] * samples.n) - used["origin"]
            return SampleSplit(samples, runs, step - taken)
    return SampleSplit(samples, runs, step)


def _require_enough(split: SampleSplit, step: int) -> None:
    if step <= (end := split.origin + split.length):
        return
    (count, n), runs = split.samples.Y.shape, split.runs
    each = f", or {split.length:,} for each of {runs:,} runs," if runs > 1 else ","
    remedy = "Stop earlier, or give more samples" + " or fewer runs" * (runs > 1)
    if count < n:
        remedy += ". If the samples are the columns, transpose data"
    raise InputError(
        f"data would run out at t = {end / n:.10g}, before t = {step / n:.10g}: there are "
        f"{count:,} samples{each} and a unit of time takes n = {n:,}. None is used twice. {remedy}."
    )
