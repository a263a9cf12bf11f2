"""Where a function changes over lengths so short that a grid or a quadrature could step over it.

It is sampled about 10⁻⁴ apart, and far more finely around 0 and its kinks. A feature is a place
where the third difference stands out from the values.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats

_SPACING, _REACH = 1e-4, 200.0  # beyond |x| = 2 the spacing grows with x
_ZOOM = 8  # from one sampling to the next
_STANDS_OUT = 1e-4  # relative; far above rounding, even in single precision
_LEAST_AREA = 1e-11
_LONGEST = 0.5


class Features(NamedTuple):
    """The narrow features of f, from left to right.

    On cells as wide as a feature's length, ∫f is off by about 1.
    """

    places: Floats
    lengths: Floats  # |f‴|^(−1/4)


NO_FEATURES = Features(np.zeros(0), np.zeros(0))


def narrow_features(f: Callable[[Floats], Floats], kinks: Sequence[float]) -> Features:
    """Find the narrow features of f, apart from its known `kinks`, given in increasing order."""
    with np.errstate(all="ignore"):  # a user's function may overflow far out
        found = [_standing_out(x, values, np.array(kinks)) for x, values in _samplings(f, kinks)]
    places, lengths = map(np.concatenate, zip(*found, strict=True))
    # The shortest length in each stretch of about that length stands for the others.
    order, octave = np.argsort(lengths), np.floor(np.log2(lengths))
    stretch = np.floor(places / 2 ** (octave - 1)) + 1j * octave
    kept = order[np.unique(stretch[order], return_index=True)[1]]
    kept = kept[np.argsort(places[kept])]
    return Features(places[kept], lengths[kept])


def _samplings(
    f: Callable[[Floats], Floats], kinks: Sequence[float]
) -> Iterator[tuple[Floats, Floats]]:
    """Yield rows of almost evenly spaced x, with f there."""
    end = np.arcsinh(_REACH / 2)
    x = 2 * np.sinh(np.arange(-end, end, _SPACING / 2))
    values = f(x)
    for stride in 1, _ZOOM, _ZOOM**2:
        yield x[None, ::stride], values[None, ::stride]
    for depth in range(1, 6):
        near = np.union1d(kinks, [0.0])[:, None] + _SPACING / _ZOOM**depth * np.r_[-127.5:128]
        yield near, f(near.ravel()).reshape(near.shape)


def _standing_out(x: Floats, values: Floats, kinks: Floats) -> Features:
    third, size = abs(np.diff(values, 3)), np.maximum(abs(values[:, :-3]), abs(values[:, 3:]))
    stands_out = np.isfinite(third) & (third > _STANDS_OUT * size)
    left, right, third = x[:, :-3][stands_out], x[:, 3:][stands_out], third[stands_out]
    step = (right - left) / 3
    lengths = (step**3 / third) ** 0.25
    is_smooth = kinks.searchsorted(left, "left") == kinks.searchsorted(right, "right")
    kept = is_smooth & (third * step > _LEAST_AREA) & (lengths < _LONGEST)
    return Features((left + right)[kept] / 2, lengths[kept])
