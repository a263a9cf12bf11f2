"""Whether a function of one number is odd, from a sampling of it."""

from collections.abc import Callable, Sequence

import numpy as np

from meanfield_pde._support.arrays import Floats

_REACH, _BESIDE = 49.5, 1e-9  # the largest |x|, and the relative distance from a kink


def is_odd(function: Callable[[Floats], Floats], places: Sequence[float] | Floats = ()) -> bool:
    """Return whether a function is odd, but perhaps at the `places` of its kinks or features."""
    marks = np.unique(np.abs([0, *places]))
    x = np.concatenate([(marks[1:] + marks[:-1]) / 2, np.geomspace(1.1e-6, _REACH, 20_000)])
    x = np.append(x, marks[1:] * (1 + _BESIDE))
    with np.errstate(all="ignore"):  # a user's function may overflow far out
        return bool(np.allclose(function(x), -function(-x), rtol=1e-12, atol=1e-14))
