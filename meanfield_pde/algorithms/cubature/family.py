"""What the families of cubature rules share.

A sample is z ~ N(0, I_k), the sources c and the noise ε. They make g's arguments, with

    v = Q c + L z        L = (S − QQᵀ)^½
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from meanfield_pde._support.arrays import Floats

Levels = tuple[int, ...]  # how fine a rule is, along each of its family's axes


class Frame(NamedTuple):
    """The moments, as the map from a sample to g's arguments."""

    Q: Floats
    L: Floats

    def arguments(self, samples: Floats) -> Floats:
        """Return the rows v, c and ε, from the rows z, c and ε."""
        k, out = len(self.Q), samples.copy()
        out[:k] = self.L @ samples[:k] + self.Q @ samples[k:-1]
        return out


class Family(Protocol):
    """Cubature rules for a sample's law. A higher level on any axis is more accurate."""

    lowest: Levels
    shifted_axis: int | None  # along which two seeds have independent errors

    def finer(self, levels: Levels) -> Sequence[Levels]:
        """Return for each axis the levels that are fine enough along it to show its error."""

    def size(self, levels: Levels) -> float:
        """Return about how many points a rule has."""

    def rule(self, levels: Levels, frame: Frame) -> tuple[Floats, Floats]:
        """Return the samples (k + p + 1, point) and their weights."""


def raised(levels: Levels, axis: int, level: int) -> Levels:
    return (*levels[:axis], level, *levels[axis + 1 :])
