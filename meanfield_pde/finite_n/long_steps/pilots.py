"""The runs that measure the steps' error."""

from collections.abc import Iterator

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.dense_output import Passed
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.group import Group
from meanfield_pde.finite_n.long_steps.scheme import Scheme
from meanfield_pde.finite_n.long_steps.step import SampleRange
from meanfield_pde.sgd.rule import Log


class Pilots(Group):
    """Each has a shadow, which takes one step for two of its own, with the sum of their noises.

    So the two differ by the steps' error, and hardly by chance. `gaps` (step, run, k, p + k) has
    the shadow's [Q, R] less the run's, at the steps of the log.
    """

    _STEPS_AT_ONCE = 2

    def advance(self, last: int, log: Log) -> Iterator[int]:
        if not self.taken.any():
            self.gaps = np.concatenate([log.Q, log.R], axis=-1) * 0
        return super().advance(last, log)

    def _step(self, scheme: Scheme, fields: list[Field], interval: SampleRange) -> list[Field]:
        fine, coarse = fields
        for span in self._spans:
            span.turn()
        first, samples, _ = interval
        halves = (first, samples // 2), (first + samples // 2, samples - samples // 2)
        for count, half in enumerate(halves):
            fine = self._move(scheme, fine, SampleRange.of(*half, self.n), count)
        after = [fine, scheme.move_shadow(coarse, interval)]
        passed = Passed.of(self._log.steps, interval)
        self.gaps[passed.entry, self._active[passed.run]] = passed.line(_gap(*fields), _gap(*after))
        return after


def _gap(fine: Field, coarse: Field) -> Floats:
    return np.concatenate([coarse.Q - fine.Q, coarse.R - fine.R], axis=2)
