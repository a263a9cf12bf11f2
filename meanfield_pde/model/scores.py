"""The score f."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meanfield_pde._support.arrays import Floats

SCORES: dict[str, Callable[[Floats], Floats]] = {
    "x^3": lambda v: v * v * v,
    "x^2": lambda v: v * v,
    "x": lambda v: 1.0 * v,
    "tanh": np.tanh,
}


@dataclass(frozen=True)
class Score:
    """`sign` times a built-in score, or the user's `function` if `name` is "custom"."""

    name: str
    sign: float = 1.0
    function: Callable[[Floats], Floats] | None = None

    def __call__(self, v: Floats) -> Floats:
        return self.sign * (self.function or SCORES[self.name])(v)
