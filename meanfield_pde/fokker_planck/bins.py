"""From the solver's grids to the output bins."""

import numpy as np

from meanfield_pde._arrays import Floats
from meanfield_pde._runtime.jit import kernel
from meanfield_pde.fokker_planck.grid import around
from meanfield_pde.fokker_planck.state import Patch


def on_bins(patch: Patch, edges: Floats) -> Floats:
    masses = patch.masses
    for i, axis in enumerate(patch.grid.axes):
        masses = axis.rebin(masses, i, edges)
    return masses


@kernel
def _carry_debts(masses: Floats, peak: int) -> None:
    outer, n, inner = masses.shape
    for o in range(outer):
        for turn in range(n - 1):
            cell, inward = (turn, 1) if turn < peak else (n - 1 - turn + peak, -1)
            for i in range(inner):
                debt = min(masses[o, cell, i], 0.0)
                masses[o, cell, i] -= debt
                masses[o, cell + inward, i] += debt


def settle_debts(masses: Floats) -> float:
    """Make the masses non-negative, in place and with their sum kept; return how much was owed.

    A bin that the scheme's ringing left negative is paid from the next bins towards the peak.
    """
    owed = -float(np.minimum(masses, 0).sum())
    for i, peak in enumerate(np.unravel_index(masses.argmax(), masses.shape)):
        _carry_debts(around(masses, i), int(peak))
    return owed
