"""The Gibbs density of a stored steady state, from the result alone."""

from typing import NamedTuple

import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.potential import Potential, potential
from meanfield_pde.storage.branches import stored_gibbs


class GibbsForm(NamedTuple):
    """P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x))."""

    a: float
    b: Floats  # (p,)
    t: float
    potential: Potential  # Φ, at unit strength
    kinks: tuple[float, ...]


def gibbs_form(branch: xr.Dataset) -> GibbsForm | None:
    """Return the density of one branch of one estimate, or None if the result lacks it."""
    if (stored := stored_gibbs(branch)) is None:
        return None
    a, b, t, penalty = stored
    return GibbsForm(a, b, t, potential(penalty), penalty.kinks if penalty else ())
