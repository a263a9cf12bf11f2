"""Non-negative masses on the output bins, with their sum kept."""

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.density.grid.mesh import around


@kernel
def _pass_negative_mass(masses: Floats, peak: int) -> None:
    """Along the middle axis of `masses` (outer, bin, inner), from both ends to the bin `peak`."""
    outer, n, inner = masses.shape
    for o in range(outer):
        for turn in range(n - 1):
            cell, inward = (turn, 1) if turn < peak else (n - 1 - turn + peak, -1)
            for i in range(inner):
                negative = min(masses[o, cell, i], 0.0)
                masses[o, cell, i] -= negative
                masses[o, cell + inward, i] += negative


@kernel
def remove_undershoot_of_each(masses: Floats) -> Floats:
    """`remove_undershoot` for each row of `masses` (law, bin)."""
    undershoot = np.zeros(len(masses))
    for law in range(len(masses)):
        peak = 0
        for cell in range(masses.shape[1]):
            undershoot[law] -= min(masses[law, cell], 0.0)
            if masses[law, cell] > masses[law, peak]:
                peak = cell
        _pass_negative_mass(masses[law].reshape(1, masses.shape[1], 1), peak)
    return undershoot


def remove_undershoot(masses: Floats) -> float:
    """Make the masses non-negative, in place; return how much negative mass there was.

    A bin that the scheme's ringing left negative is filled from the next bins towards the peak.
    """
    undershoot = -float(np.minimum(masses, 0).sum())
    for i, peak in enumerate(np.unravel_index(masses.argmax(), masses.shape)):
        _pass_negative_mass(around(masses, i), int(peak))
    return undershoot
