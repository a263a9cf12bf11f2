"""The penalty's gradient φ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.model.schedules import Schedule


@dataclass(frozen=True)
class Penalty:
    gradient: Callable[[Floats, float], Floats]  # of x and the scale δ, at strength 1
    kinks: tuple[float, ...]  # where φ or its slope jumps, in units of δ
    has_scale: bool = True
    is_odd: bool = True


PENALTIES = {
    "l1": Penalty(lambda x, _: np.sign(x), kinks=(0,), has_scale=False),
    "huber": Penalty(lambda x, delta: np.clip(x / delta, -1, 1), kinks=(-1, 1)),
    "log": Penalty(lambda x, delta: np.sign(x) / (1 + abs(x) / delta), kinks=(0,)),
    "mcp": Penalty(
        lambda x, delta: np.sign(x) * np.maximum(0, 1 - abs(x) / delta), kinks=(-1, 0, 1)
    ),
    "nonnegative": Penalty(
        lambda x, _: np.minimum(np.sign(x), 0), kinks=(0,), has_scale=False, is_odd=False
    ),
}


@dataclass(frozen=True)
class Regularizer:
    """`strength` times a built-in φ, or times the user's `function` if `kind` is "custom"."""

    kind: str
    strength: float | Schedule
    scale: float = 1.0
    function: Callable[[Floats], Floats] | None = None
    kinks: tuple[float, ...] = ()  # sorted positions on the x axis, for built-in kinds too

    @property
    def is_odd(self) -> bool:
        """Return whether φ is known to be odd. A user-defined φ never is."""
        return self.function is None and PENALTIES[self.kind].is_odd

    def at_unit_strength(self, x: Floats) -> Floats:
        if self.function is not None:
            return self.function(x)
        return PENALTIES[self.kind].gradient(x, self.scale)

    def __call__(self, x: Floats) -> Floats:
        if isinstance(self.strength, Schedule):
            raise InputError(
                "regularizer.strength is not one number: multiply strength(t) by "
                "at_unit_strength(x)."
            )
        return self.strength * self.at_unit_strength(x)
