"""A joint law fitted to marginals that are known far better (Deming and Stephan, 1940)."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.mesh import around

_MOST_ROUNDS, _CLOSE = 200, 1e-9
_SEED = 1e-9  # of the marginals' product, so that tails whose points were left out can be filled


def rake(joint: Floats, marginals: Sequence[Floats]) -> None:
    """Scale `joint` along each axis in turn, in place, until it has these marginals."""
    held = [np.flatnonzero(marginal > 0) for marginal in marginals]
    window = tuple(slice(bins[0], bins[-1] + 1) for bins in held)
    wanted = [marginal[bins].copy() for marginal, bins in zip(marginals, window, strict=True)]
    part = joint[window] + _SEED * reduce(np.multiply.outer, wanted)
    views = [around(part, axis) for axis in range(part.ndim)]
    for _ in range(_MOST_ROUNDS):
        if max(map(_fit, views, wanted)) < _CLOSE:
            break
    joint[...] = 0
    joint[window] = part


@kernel
def _fit(masses: Floats, wanted: Floats) -> float:
    """Give the middle axis of `masses` (outer, bin, inner) its marginal; return the gap before."""
    outer, n, inner = masses.shape
    factors, gap, rows = np.zeros(n), 0.0, masses.reshape(outer, n * inner)
    for o in range(outer):
        if inner == 1:  # so that the loop vectorizes
            for j in range(n):
                factors[j] += rows[o, j]
            continue
        for j in range(n):
            total = 0.0
            for i in range(inner):
                total += masses[o, j, i]
            factors[j] += total
    for j in range(n):
        gap += abs(factors[j] - wanted[j])
        factors[j] = wanted[j] / (factors[j] + 1e-300)
    for o in range(outer):
        if inner == 1:
            for j in range(n):
                rows[o, j] *= factors[j]
            continue
        for j in range(n):
            for i in range(inner):
                masses[o, j, i] *= factors[j]
    return gap
