"""`recovery`: how well the estimates have found the components, and their supports."""

import warnings

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq, linear_sum_assignment

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import finite_array, positive_number, refusal
from meanfield_pde.analysis.recovery_support import support_measures
from meanfield_pde.errors import AccuracyWarning, InputError
from meanfield_pde.storage.layout import derived_result, recipe, require_result

_ENTRY = ["estimate", "source"]
_LONGEST_JUMP = 0.1


def recovery(
    result: xr.Dataset,
    *,
    thresholds: ArrayLike | None = None,
    near_zero: float = 0.1,
    overlap: float = 0.9,
    support: float = 0.01,
) -> xr.Dataset:
    """Measure each estimate against the source that it matches.

    Each is taken with the `sign` that fits best. Under a penalty that is not odd, such as
    "nonnegative", a `sign` of −1 marks a state that differs from the positive one.

    Parameters
    ----------
    result : Dataset
        From `solve`, `simulate`, `steady_states` or `solve_overlap`, or a sweep of one of them.
    thresholds : (threshold,) array_like, optional
        A coordinate is declared in the support if |x| exceeds the threshold. By default 0 and
        the sizes of the bins' edges.
    near_zero : float
        `mass_near_zero` is the probability of |x| below this.
    overlap : float
        The |Q| that `time_to_overlap` waits for.
    support : float
        The true support is where u was given as non-zero, and |u| exceeds this. The entries of u
        have mean square 1.

    Returns
    -------
    Dataset
        Along `estimate` and the result's own `run`, `time` or `branch`: `matched_source`, `sign`
        and `mse`; `time_to_overlap`, NaN if never, or if before a continued run began; and from a
        density `mass_near_zero`, `auc`, and along `threshold` `true_positive_rate` and
        `false_positive_rate`. Without `thresholds`, `roc` is the true rate along `false_rate`.
        `mass_error`, `auc_error` and `rate_error` bound what the bins leave unknown.

    Warns
    -----
    AccuracyWarning
        If the bins, or the prior's classes, are too coarse to give a measure to about 0.02.
    """
    result = require_result(result, None, "result")
    if result.attrs["kind"] in ("compare", "recovery") or not (
        "Q" in result and set(_ENTRY) <= set(result["Q"].dims)
    ):
        raise InputError(
            f"result is from {result.attrs['kind']} and has no Q along estimate and source: give "
            "a whole result of solve, simulate, steady_states or solve_overlap."
        )
    if thresholds is not None:
        thresholds = finite_array("thresholds", thresholds, 1)
        if thresholds.min() < 0:
            raise refusal("thresholds", thresholds, "they bound |x|, so give none below 0")
    near_zero, support = (
        positive_number("near_zero", near_zero),
        positive_number("support", support),
    )
    if (overlap := positive_number("overlap", overlap)) > 1:
        raise refusal("overlap", overlap, "no overlap exceeds 1, so give a smaller one")

    matched = _matching(result["Q"])
    Q = _select(result["Q"], matched)
    measures = {
        "matched_source": _select(result["source"], matched),
        "sign": np.sign(Q) + (Q == 0),
        "mse": _mean_square(result) + 1 - 2 * abs(Q),  # E[(±x − u)²], as E[u²] = 1
    }
    if "Q_path" in result:
        measures["time_to_overlap"] = _time_to_overlap(result["Q_path"], overlap)
    if "marginal" in result or "fine_marginal" in result:
        share = _select(_share_in_support(result, support), matched)
        measures |= support_measures(result, share, thresholds, near_zero)
    settings = {
        "thresholds": thresholds,
        "near_zero": near_zero,
        "overlap": overlap,
        "support": support,
        "result": recipe(result),
    }
    measured = xr.Dataset({name: xr.DataArray(x).drop_attrs() for name, x in measures.items()})
    order = [dim for dim in result["Q"].dims if dim != "source"]
    return derived_result("recovery", result, settings, measured.transpose(*order, ...))


def _matching(Q: xr.DataArray) -> xr.DataArray:
    """1 where an estimate is paired with a source, for the least total error; else 0."""

    def pairs(overlaps: Floats) -> Floats:
        # A sweep fills a failed point with NaN, and the branches, estimates or sources it lacks.
        rows, columns = (np.flatnonzero(~np.isnan(overlaps).all(axis)) for axis in (1, 0))
        paired, known = np.full(overlaps.shape, np.nan), overlaps[np.ix_(rows, columns)]
        if not np.isnan(known).any():
            estimates, sources = linear_sum_assignment(abs(known), maximize=True)
            paired[rows] = 0
            paired[rows[estimates], columns[sources]] = 1
        return paired

    matched: xr.DataArray = xr.apply_ufunc(
        pairs,
        Q,
        input_core_dims=[_ENTRY],
        output_core_dims=[_ENTRY],
        vectorize=True,
        output_dtypes=[float],
    )
    return matched


def _select(values: xr.DataArray, matched: xr.DataArray) -> xr.DataArray:
    return (matched * values).where(matched != 0, 0).sum("source", skipna=False)


def _share_in_support(result: xr.Dataset, least: float) -> xr.DataArray:
    """Of each atom's rows, for each source. Within a class, |u| is taken to be evenly spread."""
    if "support" not in result and "u_spread" not in result:  # a result of release 0.1
        return abs(result["u"]) > least
    if "support" not in result or "u_spread" not in result:
        raise InputError("result lacks support or u_spread: keep both beside its density.")
    radius = 3**0.5 * result["u_spread"] + 1e-300
    below = ((least - result["u"]) / radius).clip(-1, 1) + ((least + result["u"]) / radius).clip(
        -1, 1
    )
    return result["support"] * (1 - below / 2)


def _mean_square(result: xr.Dataset) -> xr.DataArray | float:
    if "second_moment" not in result:
        return 1.0
    return result["second_moment"].sel(partner=result["estimate"]).drop_vars("partner")


def _time_to_overlap(path: xr.DataArray, overlap: float) -> xr.DataArray:
    """The first time at which each estimate has this overlap with the source that it ends on."""
    jumps = [0.0]

    def first_crossing(size: Floats, times: Floats) -> float:
        if not len(reached := np.flatnonzero(size >= overlap)):
            return np.nan
        if (after := reached[0]) == 0:  # in a continued run, that happened in an earlier stage
            return 0.0 if times[0] == 0 else np.nan
        jumps.append(size[after] - size[after - 1])
        near = np.flatnonzero(np.isfinite(size))  # a sweep pads a shorter path with NaN
        near = near[(after - 2 <= near) & (near <= after + 1)]
        excess = PchipInterpolator(times[near], size[near] - overlap)
        if excess(times[after]) <= 0:
            return float(times[after])
        return float(brentq(excess, times[after - 1], times[after]))

    last = (path.notnull().any(_ENTRY).sum("path_time") - 1).clip(min=0)  # before any padding
    size = abs(_select(path, _matching(path.isel(path_time=last).drop_vars("path_time"))))
    crossing: xr.DataArray = xr.apply_ufunc(
        first_crossing, size, path["path_time"], input_core_dims=[["path_time"]] * 2, vectorize=True
    )
    if max(jumps) > _LONGEST_JUMP:
        warnings.warn(
            f"time_to_overlap is rough: |Q| rises by {max(jumps):.2g} between two points of "
            "Q_path. Compute the result again, to an earlier last time if this recurs.",
            AccuracyWarning,
            stacklevel=3,
        )
    return crossing
