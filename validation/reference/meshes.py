"""Where the spectral elements end, for a problem's keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from validation.reference.schedules import knots, value_at
from validation.reference.solution import Array, atoms_and_weights


@dataclass(frozen=True)
class Narrow:
    """The φ of a well of depth 1 in Φ, or of a step of height 1, at `centre`."""

    width: float
    centre: float = 0.0
    step: bool = False

    def __call__(self, x: Array) -> Array:
        z = (x - self.centre) / self.width
        return ((2 * np.pi) ** -0.5 if self.step else z) * np.exp(-z * z / 2) / self.width


def one_sided(x: Array) -> Array:
    return -1.0 * (x < 0)


def breaks_for(keys: dict[str, Any]) -> Array:
    """Elements as wide as the peaks wherever those can go, graded into the cusp and outward."""
    penalty, k = keys["regularizer"], len(keys["initial"]["overlap"])
    rates, strengths = (
        [value_at(entry, time, k) for time in (0, *knots(keys))]
        for entry in (keys["tau"], penalty["strength"])
    )
    rates = np.array(rates)
    least = rates[rates > 0].min()  # the peaks freeze before τ reaches 0
    # A linear score has a fifteenth of the cubic's noise.
    tau, strength = least / (15 if keys["score"] == "x" else 1), np.max(strengths)
    delta, one = penalty.get("scale", 0), k == 1
    width, reach = (1.5 if one else 2.5) * tau**0.5, atoms_and_weights(keys)[0].max() + 1
    cusp = min(tau / (4 * strength), delta / 2 or 1) if one else width
    side = np.r_[
        _doubling(min(cusp, width), width),
        np.arange(2 * width, reach, width),
        reach + np.cumsum(width * 1.12 ** np.arange(1, 80) if one else [0.6, 0.8, 1.1, 1.5, 2]),
    ]
    side = side[(side < 150) & (abs(side - delta) > np.minimum(side, width) / 3)]
    side = np.unique(np.r_[0, delta, side])
    breaks = np.r_[-side[:0:-1], side]
    if isinstance(phi := penalty.get("function"), Narrow):
        near = np.r_[phi.width * np.arange(1, 6), _doubling(6 * phi.width, 12 * phi.width + width)]
        far = breaks[abs(breaks - phi.centre) > 1.2 * near[-1]]
        breaks = np.sort(np.r_[far, phi.centre + np.r_[-near, 0, near]])
    return breaks


def _doubling(first: float, last: float) -> Array:
    return np.geomspace(first, last, 1 + int(np.ceil(np.log2(last / first))))
