"""The full chain on the user's samples, with checksums of the rows that each run has taken."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.tiles import TILE, aligned_zeros
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.full import FullChain
from meanfield_pde.sgd.runs import ChainRuns, Report
from meanfield_pde.sgd.samples import SampleSplit
from meanfield_pde.sgd.update import Log
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.record import to_json


class SampleChain(FullChain):
    could_be_reduced = False

    def __init__(self, split: SampleSplit, *arguments: Any) -> None:
        """Pass the other `arguments` on to `FullChain`."""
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
