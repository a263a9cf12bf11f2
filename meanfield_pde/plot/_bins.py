"""A density on its bins: their edges, the sum over the atoms, and where the mass lies."""

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.errors import InputError
from meanfield_pde.storage.pair_axes import PAIR_AXES


def bin_edges(result: xr.Dataset, axis: str = "x") -> Floats:
    """The edges of the bins along `axis`, which the user may have cropped."""
    own = "pair_edge" if axis in PAIR_AXES else f"{axis}_edge"
    edges, centres = result.get(own, result.get("edge")), np.atleast_1d(result[axis])
    if edges is None:
        raise InputError(f"This dataset lacks the edges of its bins along {axis}: keep them.")
    first = int(np.searchsorted(edges.values, centres[0])) - 1
    kept = np.array(edges[first : first + len(centres) + 1])
    if len(kept) != len(centres) + 1 or not np.allclose(kept[1:] + kept[:-1], 2 * centres):
        raise InputError(f"The bins along {axis} have gaps: select neighbouring bins only.")
    return kept


def pooled(result: xr.Dataset, variable: str) -> xr.DataArray:
    return (result[variable] * result["weight"]).sum("atom", min_count=1)


def mass_interval(edges: Floats, density: Floats, tail: float = 1e-3) -> tuple[float, float]:
    """The interval that holds all but `tail` of the mass at each end, with a margin."""
    below = np.cumsum(np.nan_to_num(density) * np.diff(edges))
    if below[-1] <= 0:
        return edges[0], edges[-1]
    first, last = np.searchsorted(below, [tail * below[-1], (1 - tail) * below[-1]])
    margin = 0.08 * (edges[last + 1] - edges[first])
    return max(edges[0], edges[first] - margin), min(edges[-1], edges[last + 1] + margin)
