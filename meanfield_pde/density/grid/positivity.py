"""Non-negative masses on the output bins, with their sum kept."""

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde._support.jit import lean_kernel
from meanfield_pde._support.tiles import TILE, read, total, zero


@lean_kernel
def _pass_negative_mass(masses: Floats, n: int, inner: int, peaks: Integers, moved: Floats) -> None:
    """Along the middle axis of the flat `masses` (outer, n, inner), from both ends to `peaks`.

    `peaks` has a bin for each outer index, and `moved` gets the negative mass that each had.
    """
    for o in range(len(peaks)):
        own, doubled = masses[o * n * inner : (o + 1) * n * inner], zero()
        for cell in range(0, len(own), TILE):
            doubled += abs(read(own, cell)) - read(own, cell)
        moved[o] = negative = total(doubled) / 2
        for turn in range(n - 1 if negative else 0):
            row = turn if turn < peaks[o] else n - 1 - turn + peaks[o]
            inward = inner if turn < peaks[o] else -inner
            for cell in range(row * inner, (row + 1) * inner):
                if own[cell] < 0:
                    own[cell + inward] += own[cell]
                    own[cell] = 0.0


def remove_undershoot_of_each(masses: Floats) -> Floats:
    """`remove_undershoot` for each row of the contiguous `masses` (law, bin)."""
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
        _pass_negative_mass(
            flat, n, len(flat) // (outer * n), np.full(outer, peak), undershoots[-1]
        )
        outer *= n
    return float(undershoots[0][0])
