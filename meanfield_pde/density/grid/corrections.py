"""Corrections of masses on the output bins: none may be negative, and the marginals must fit."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import kernel, lean_kernel
from meanfield_pde._support.tiles import TILE, read, total, zero
from meanfield_pde.density.grid.mesh import around

_MOST_ROUNDS, _CLOSE = 200, 1e-9
_SEED = 1e-9  # of the marginals' product, so that tails whose points were left out can be filled


@lean_kernel
def _pass_negative_mass(masses: Floats, n: int, inner: int, peaks: Integers, moved: Floats) -> None:
    """Pass negative mass inwards to `peaks`, along n of the flat `masses` (outer, n, inner).

    `peaks` has a bin for each outer index, and `moved` gets the negative mass that each had.
    """
    for o in range(len(peaks)):
        block, doubled = masses[o * n * inner : (o + 1) * n * inner], zero()
        for cell in range(0, len(block), TILE):
            doubled += abs(read(block, cell)) - read(block, cell)
        moved[o] = negative = total(doubled) / 2
        for turn in range(n - 1 if negative else 0):
            row = turn if turn < peaks[o] else n - 1 - turn + peaks[o]
            inward = inner if turn < peaks[o] else -inner
            for cell in range(row * inner, (row + 1) * inner):
                if block[cell] < 0:
                    block[cell + inward] += block[cell]
                    block[cell] = 0.0


def remove_undershoot_of_each(masses: Floats) -> Floats:
    """Apply `remove_undershoot` to each row of the contiguous `masses` (law, bin)."""
    assert masses.flags.c_contiguous
    undershoot = np.empty(len(masses))
    _pass_negative_mass(masses.reshape(-1), masses.shape[1], 1, masses.argmax(1), undershoot)
    return undershoot


def remove_undershoot(masses: Floats) -> float:
    """Make the contiguous masses non-negative, in place; return how much negative mass there was.

    A bin that the scheme's ringing left negative is filled from the next bins towards the peak.
    """
    flat, outer, undershoots = masses.reshape(-1), 1, []
    assert masses.flags.c_contiguous
    for n, peak in zip(masses.shape, np.unravel_index(flat.argmax(), masses.shape), strict=True):
        undershoots.append(np.empty(outer))
        inner = len(flat) // (outer * n)
        _pass_negative_mass(flat, n, inner, np.full(outer, peak), undershoots[-1])
        outer *= n
    return float(undershoots[0][0])


def rake(joint: Floats, marginals: Sequence[Floats]) -> float:
    """Fit `joint` in place to marginals that are known far better; return its negative mass before.

    Once that is removed, it is scaled along each axis in turn (Deming and Stephan, 1940).
    """
    undershoot = remove_undershoot(joint)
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
    return undershoot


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
