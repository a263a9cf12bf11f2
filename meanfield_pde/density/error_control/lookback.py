"""The recent past of each output time, over which a closure without grids is judged.

The cruder closure differs from the true one by a signed amount, which passes through 0 where the
bends' effect turns round. The true error is still there at such a time, so the estimate is the
largest distance over the last three quarters of the way.
"""

import numpy as np

from meanfield_pde._support.arrays import Floats

_PROBES_A_DOUBLING, _DOUBLINGS = 2, 2


def probe_times(times: Floats, start: float) -> Floats:
    """Return the earlier times at which to compare. Output times that are close share them."""
    return np.unique(_probes_of(times[times > start], start))


def recent_largest(distances: Floats, times: Floats, start: float) -> Floats:
    """Return for each output time the largest of its `distances`, given at the `probe_times`."""
    out, later = np.zeros(len(times)), times > start
    rows = probe_times(times, start).searchsorted(_probes_of(times[later], start))
    out[later] = distances[rows].max(axis=1)
    return out


def _probes_of(times: Floats, start: float) -> Floats:
    levels = np.ceil(_PROBES_A_DOUBLING * np.log2(times - start))[:, None]
    below = 1 + np.arange(_PROBES_A_DOUBLING * _DOUBLINGS)
    return np.asarray(start + 2 ** ((levels - below) / _PROBES_A_DOUBLING))
