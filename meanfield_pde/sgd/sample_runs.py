"""The full chain on the user's samples: where each run begins, and checksums of what it takes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.callers import warn
from meanfield_pde._support.checks import refusal
from meanfield_pde._support.vectors import aligned_zeros
from meanfield_pde.errors import InputError, InputWarning
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.experiment import Experiment
from meanfield_pde.sgd.full import FullChain
from meanfield_pde.sgd.runs import ChainRuns, Report
from meanfield_pde.sgd.samples import ASK, Samples, SampleSplit
from meanfield_pde.sgd.tiles import TILE
from meanfield_pde.sgd.update import Log
from meanfield_pde.sgd.whiteness import doubts_about
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.record import to_json
from meanfield_pde.storage.stages import Stage, recorded_stages, same_samples

_MOST_NUMBERS_TO_SEARCH = 2**26  # for a NaN. Larger data are read once, and the run finds it


def split_samples(experiment: Experiment, samples: Samples | None) -> SampleSplit | None:
    """Return the rows that each run takes, or None if the samples are drawn."""
    settings = experiment.settings
    stages = recorded_stages(settings.get("start"))
    if samples is None:
        if stages and "data" in stages[-1].settings:
            raise InputError(f"start ran on your samples, which it does not hold: {ASK}.")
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
        warn(doubt, InputWarning)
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


class SampleChain(FullChain):
    """A full chain that takes its run's stretch of the user's samples."""

    could_be_reduced = False

    def __init__(self, split: SampleSplit, *arguments: Any) -> None:
        self.split, self._last = split, 0
        self.checksum = 0  # of the rows that it has taken
        super().__init__(*arguments)

    def _key_and_noise(self, tiles: int) -> tuple[None, Floats]:
        noise = aligned_zeros(2, tiles, TILE)
        noise[self.step % 2].reshape(-1)[: self.n] = self._samples(self.step, 1)[0]
        return None, noise

    def _samples(self, step: int, count: int) -> Floats:
        """Return up to `count` samples from `step` on. The kernel looks ahead: zeros end them."""
        row = self.split.row(self.run, step)
        if len(rows := self.split.samples.rows(row, row + count)):
            return rows
        rows = np.zeros((1, self.n))
        rows.flags.writeable = False  # or the kernel would be compiled again
        return rows

    def draws(self, step: int) -> Floats:
        most = self.split.samples.rows_a_block if self.compiled else 1
        return self._samples(step + 1, min(most, self._last - step))

    def advance(self, last: int, log: Log) -> Iterator[int]:
        self._last, finite_at, samples = last, self.step, self.split.samples
        try:
            for steps in super().advance(last, log):
                self.checksum = samples.checksum(*self._rows_since(finite_at), self.checksum)
                finite_at = self.step
                yield steps
        except NotFinite as error:
            fault = samples.first_fault(*self._rows_since(finite_at))
            raise NotFinite(fault or str(error)) from None

    def _rows_since(self, step: int) -> tuple[int, int]:
        return self.split.row(self.run, step), self.split.row(self.run, self.step)


class SampleRuns(ChainRuns):
    """Runs on the user's samples, with checksums of the rows that they have taken."""

    def __init__(
        self, chains: Sequence[SampleChain], steps: Integers, stops: Sequence[int], workers: int
    ) -> None:
        super().__init__(chains, steps, stops, workers)
        self._sample_chains, self._first = chains, chains[0].step
        self._checksums: dict[int, list[int]] = {}  # by the step at which a leg ended

    def take_leg(self, last: int, report: Report) -> bool:
        has_arrived = super().take_leg(last, report)
        self._checksums[self.chains[0].step] = [chain.checksum for chain in self._sample_chains]
        return has_arrived

    def with_record(self, result: xr.Dataset) -> xr.Dataset:
        """Return the result with the record of its samples among its settings."""
        last = round(result["time"].to_numpy()[-1] * self.chains[0].n)
        record = self._sample_chains[0].split.record(self._first, last, self._checksums[last])
        return result.assign_attrs(settings=to_json(stored_settings(result) | {"data": record}))
