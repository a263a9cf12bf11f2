"""What many runs say of each source: the chance that it is recovered, and when.

If h of r runs hold a source, the chance is h/r. Its interval is Clopper and Pearson's, from the
2.5% quantile of Beta(h, r − h + 1) to the 97.5% quantile of Beta(h + 1, r − h).
"""

import warnings

import numpy as np
import xarray as xr
from scipy.special import betaincinv

CONFIDENCE = 0.95
_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]


def best_overlap(sizes: xr.DataArray) -> xr.DataArray:
    """Return the largest overlap that any estimate has with each source."""
    return sizes.reduce(np.fmax.reduce, "estimate")  # which passes over a sweep's padding


def probabilities(sizes: xr.DataArray, overlap: float) -> dict[str, xr.DataArray]:
    """Return the chance and its interval, from `overlap_sizes`. NaN where a sweep has no runs."""
    size = best_overlap(sizes)
    runs = size.count("run")
    held = (size >= overlap).sum("run").where(runs > 0)
    tail = (1 - CONFIDENCE) / 2
    return {
        "probability": held / runs,
        "probability_low": betaincinv(held, runs - held + 1, tail).where(held != 0, 0),
        "probability_high": betaincinv(held + 1, runs - held, 1 - tail).where(held != runs, 1),
    }


def arrival_quantiles(arrivals: xr.DataArray) -> xr.DataArray:
    """Return the least time by which each share of all the runs has arrived.

    A run that never does counts with the time +∞. All are cut off at the same last time, so this is
    Kaplan and Meier's estimate. A quantile that came before the path began is unknown.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")  # a sweep's failed point
        times = arrivals.quantile(_QUANTILES, "run", method="inverted_cdf")
    return times.where(times > -np.inf).transpose(..., "quantile")
