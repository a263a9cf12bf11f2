"""Which of a result's steady states is nearest to a source, for plots and summaries."""

import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.storage.record import json_table


def has_free_norm(result: xr.Dataset) -> bool:
    """Say whether no orthogonalization holds E[x²] at 1, so that Q alone hides the error."""
    if "second_moment_path" in result:  # a sweep's point may differ from the stored problem
        return bool(result["second_moment_path"].notnull().any())
    keys = json_table(result.attrs, "problem") if "problem" in result.attrs else {}
    return keys.get("orthogonalization") == "none"


def nearness_if_stable(result: xr.Dataset) -> xr.DataArray:
    """Return each steady state's nearness to a source, or NaN if it is known to be unstable."""
    if "Q" not in result and "mse" not in result:
        raise InputError("Choosing among the branches needs Q or mse: keep one of them.")
    nearness: xr.DataArray = abs(result.Q).max("source") if "Q" in result else -result["mse"]
    if "Q" in result and "second_moment" in result and has_free_norm(result):
        nearness = 2 * nearness - result["second_moment"].sel(partner=result["estimate"])  # 1 − mse
    nearness = nearness.round(8)  # of two mirror images, the first
    return nearness.where(result.stable) if "stable" in result else nearness
