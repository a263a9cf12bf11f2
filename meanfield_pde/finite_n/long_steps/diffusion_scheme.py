"""The `Scheme` for small samples: any number of them add up to a drift and a noise."""

from meanfield_pde.finite_n.long_steps.batch import Sampler
from meanfield_pde.finite_n.long_steps.dense_output import Passed, overlaps_within
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.kernels.matrices import cholesky
from meanfield_pde.finite_n.long_steps.noise import drawn_noise, given_noise
from meanfield_pde.finite_n.long_steps.scheme import Moved
from meanfield_pde.finite_n.long_steps.span import Span
from meanfield_pde.finite_n.long_steps.step import SampleRange, drifted, long_step
from meanfield_pde.sgd.generator import RandomKeys


class DiffusionScheme:
    def __init__(self, dynamics: Dynamics, sampler: Sampler, shadow: Span | None) -> None:
        self._dynamics, self._sampler, self._shadow = dynamics, sampler, shadow
        self._shadow_has_noise = False

    def move(
        self, span: Span, here: Field, interval: SampleRange, keys: RandomKeys, passed: Passed
    ) -> Moved:
        halfway = drifted(self._dynamics, span, here, interval)
        batch = self._sampler.batch(halfway.field, interval.samples, keys)
        noise = drawn_noise(span, halfway, batch, interval.dt)
        if self._shadow:  # before the step changes the rows that the noise is a sum of
            white = cholesky(2 * halfway.field.D, 0.0)[1] @ noise.weights()
            self._shadow.take_noise(white, span, is_added=self._shadow_has_noise)
            self._shadow_has_noise = True
        stepped = long_step(self._dynamics, span, here, halfway, noise, interval)
        Q = here.Q[:0]
        if len(passed.run):
            Q = overlaps_within(passed, self._dynamics, here, halfway.field, batch, stepped)
        return Moved(stepped.after, stepped.slopes, Q)

    def move_shadow(self, here: Field, interval: SampleRange) -> Field:
        assert self._shadow
        self._shadow_has_noise = False
        halfway = drifted(self._dynamics, self._shadow, here, interval)
        noise = given_noise(self._shadow, halfway, interval.dt)
        return long_step(self._dynamics, self._shadow, here, halfway, noise, interval).after
