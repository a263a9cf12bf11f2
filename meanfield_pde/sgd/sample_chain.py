"""The full chain on the user's samples, in place of drawn ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.tiles import TILE, aligned_zeros
from meanfield_pde.sgd.chain import NotFinite
from meanfield_pde.sgd.full import FullChain
from meanfield_pde.sgd.rule import Log
from meanfield_pde.sgd.samples import SampleSplit


class SampleChain(FullChain):
    def __init__(self, split: SampleSplit, *arguments: Any) -> None:
        """The other `arguments` are those of `FullChain`."""
        self._split, self._last = split, 0
        self.checksum = 0  # of the rows that it has taken
        super().__init__(*arguments)

    def _key_and_noise(self, tiles: int) -> tuple[None, Floats]:
        noise = aligned_zeros(2, tiles, TILE)
        noise[self.step % 2].reshape(-1)[: self.n] = self._samples(self.step, 1)[0]
        return None, noise

    def _samples(self, step: int, count: int) -> Floats:
        """At most `count`, from this step's on. The kernel looks ahead, so zeros end them."""
        row = self._split.row(self.run, step)
        if len(rows := self._split.samples.rows(row, row + count)):
            return rows
        rows = np.zeros((1, self.n))
        rows.flags.writeable = False  # or the kernel would be compiled again
        return rows

    def draws(self, step: int) -> Floats:
        most = self._split.samples.rows_a_block if self.compiled else 1
        return self._samples(step + 1, min(most, self._last - step))

    def advance(self, last: int, log: Log) -> Iterator[int]:
        self._last, finite_at, samples = last, self.step, self._split.samples
        try:
            for steps in super().advance(last, log):
                self.checksum = samples.checksum(*self._rows_since(finite_at), self.checksum)
                finite_at = self.step
                yield steps
        except NotFinite as error:
            fault = samples.first_fault(*self._rows_since(finite_at))
            raise NotFinite(fault or str(error)) from None

    def _rows_since(self, step: int) -> tuple[int, int]:
        return self._split.row(self.run, step), self._split.row(self.run, self.step)
