"""What a group of runs needs of a way to take a long step."""

from typing import NamedTuple, Protocol

from meanfield_pde._support.arrays import Floats
from meanfield_pde.finite_n.long_steps.dense_output import Passed
from meanfield_pde.finite_n.long_steps.field import Field
from meanfield_pde.finite_n.long_steps.span import Span
from meanfield_pde.finite_n.long_steps.step import SampleRange
from meanfield_pde.sgd.generator import RandomKeys


class Moved(NamedTuple):
    after: Field
    slopes: Floats  # (run, k): φ's, as the coordinates met it
    Q: Floats  # at the entries of the log that the step passed


class Scheme(Protocol):
    """It steps the runs of one group, and the shadows of pilots, which take one step for two."""

    def move(
        self, span: Span, here: Field, interval: SampleRange, keys: RandomKeys, passed: Passed
    ) -> Moved:
        """Step a span whose G is drawn and whose field is `here`, with the samples of `keys`."""

    def move_shadow(self, here: Field, interval: SampleRange) -> Field:
        """Step the shadows with the noise of the last two moves, and return their new field."""
