"""The runs that measure the steps' error."""

from collections.abc import Iterator

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.batch import Sampler
from meanfield_pde.finite_n.long_steps.dense_output import Passed
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.group import Group
from meanfield_pde.finite_n.long_steps.kernels.matrices import cholesky
from meanfield_pde.finite_n.long_steps.noise import Noise, given_noise
from meanfield_pde.finite_n.long_steps.step import SampleRange, drifted, long_step
from meanfield_pde.sgd.rule import Log


class Pilots(Group):
    """Each has a shadow, which takes one step for two of its own, with the sum of their noises.

    So the two differ by the steps' error, and hardly by chance. `gaps` (step, run, k, p + k) has
    the shadow's [Q, R] less the run's, at the steps of the log.
    """

    _STEPS_AT_ONCE = 2

    def advance(self, last: int, log: Log) -> Iterator[int]:
        self.gaps = np.concatenate([log.Q, log.R], axis=-1) * 0
        return super().advance(last, log)

    def _step(self, sampler: Sampler, fields: list[Field], interval: SampleRange) -> list[Field]:
        (fine, coarse), shadow = fields, self._spans[1]
        for span in self._spans:
            span.turn()
        first, samples, _ = interval
        halves = (first, samples // 2), (first + samples // 2, samples - samples // 2)
        for count, half in enumerate(halves):
            fine = self._move(sampler, fine, SampleRange.of(*half, self.n), count)

        halfway = drifted(self._dynamics, shadow, coarse, interval)
        noise = given_noise(shadow, halfway, interval.dt)
        after = [fine, long_step(self._dynamics, shadow, coarse, halfway, noise, interval).after]
        passed = Passed.of(self._log.steps, interval)
        self.gaps[passed.entry, self._active[passed.run]] = passed.line(_gap(*fields), _gap(*after))
        return after

    def _share(self, noise: Noise, field: Field, steps_since_turn: int) -> None:
        white = cholesky(2 * field.D, 0.0)[1] @ noise.weights()
        self._spans[1].take_noise(white, self._spans[0], is_added=steps_since_turn > 0)


def _gap(fine: Field, coarse: Field) -> Floats:
    return np.concatenate([coarse.Q - fine.Q, coarse.R - fine.R], axis=2)
