"""Densities that lie near an oblique line, as those of two free estimates that are alike do.

A tensor grid must resolve the ridge's width along all its length. The measure of that width is the
least eigenvalue of the correlations given the atom, which is 1 − |ρ| for two estimates.
"""

from typing import Any

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.grid.state import GridState
from meanfield_pde.density.stops import OnALine

# Both are by the number of axes. Cells need not follow a ridge that will have widened before it is
# seen, since the scheme keeps its moments. This is their least width then, in standard deviations.
_EARLY_SPACING = {2: 0.2, 3: 0.5}
_LINE = {2: 1e-3, 3: 1e-2}  # the width below which no grid within the limits would do
_RIDGE = 0.1
_NEGLIGIBLE = 1e-3  # the weight of atoms whose line may go unresolved


def early_spacing(state: GridState[Any]) -> Floats:
    """Return the least spacing (atom, k) well before the first output. It is 0 without a ridge."""
    spread = state.mean_and_spread()[1]
    is_ridge = np.linalg.eigvalsh(_correlations(state))[:, :1] < _RIDGE
    return np.asarray(_EARLY_SPACING[spread.shape[1]] * spread * is_ridge)


def require_width(state: GridState[Any], importance: Floats) -> None:
    """Stop a run whose joint density lies on a line."""
    widths, directions = np.linalg.eigh(_correlations(state))
    if importance @ (widths[:, 0] < _LINE[widths.shape[1]]) > _NEGLIGIBLE:
        shares = abs(directions[widths[:, 0].argmin(), :, 0])
        *others, last = np.flatnonzero(shares > shares.max() / 10) + 1
        raise OnALine(
            f"estimates {', '.join(map(str, others))} and {last} move as one at t = "
            f"{state.time:.3g}, so their joint density is too thin for any grid: give method = "
            '"pairs", which needs no grid for them, or start them further apart'
        )


def _correlations(state: GridState[Any]) -> Floats:
    mean, spread = state.mean_and_spread()
    covariance = state.by_atom[:, :, mean.shape[1] + 1 :] - mean[:, :, None] * mean[:, None]
    out = covariance / (spread[:, :, None] * spread[:, None] + 1e-300)
    return np.asarray(np.where(np.eye(mean.shape[1], dtype=bool), 1.0, out))
