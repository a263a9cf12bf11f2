"""Runs on the user's samples, which know at each stop the rows that they have taken."""

from collections.abc import Sequence

import xarray as xr

from meanfield_pde._support.arrays import Integers
from meanfield_pde.sgd.runs import ChainRuns, Report
from meanfield_pde.sgd.sample_chain import SampleChain
from meanfield_pde.sgd.samples import SampleSplit
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.record import to_json


class SampleRuns(ChainRuns):
    def __init__(
        self,
        split: SampleSplit,
        chains: Sequence[SampleChain],
        steps: Integers,
        stops: Sequence[int],
        workers: int,
    ) -> None:
        super().__init__(chains, steps, stops, workers)
        self._split, self._sample_chains, self._first = split, chains, chains[0].step
        self._checksums: dict[int, list[int]] = {}  # by the step at which a leg ended

    def take_leg(self, last: int, report: Report) -> bool:
        has_arrived = super().take_leg(last, report)
        self._checksums[self.chains[0].step] = [chain.checksum for chain in self._sample_chains]
        return has_arrived

    def with_record(self, result: xr.Dataset) -> xr.Dataset:
        """Return the result with the record of its samples among its settings."""
        last = round(result["time"].to_numpy()[-1] * self._split.samples.n)
        record = self._split.record(self._first, last, self._checksums[last])
        return result.assign_attrs(settings=to_json(stored_settings(result) | {"data": record}))
