"""A theory and a simulation, brought to the same times, or refused with the reason."""

import numpy as np
import xarray as xr

from meanfield_pde.errors import InputError
from meanfield_pde.model.checks import shown
from meanfield_pde.results.layout import require_result


def aligned(pde: xr.Dataset, sgd: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """The theory and the simulation at their shared times."""
    kinds = ("solve", "solve_overlap", "simulate")
    pde, sgd = require_result(pde, kinds, "pde"), require_result(sgd, kinds, "sgd")
    if pde.attrs["kind"] == "simulate":
        pde, sgd = sgd, pde
    if pde.attrs["kind"] == "simulate" or sgd.attrs["kind"] != "simulate":
        raise InputError(
            f"pde and sgd are results of {pde.attrs['kind']} and {sgd.attrs['kind']}: give one "
            "of solve or solve_overlap, and one of simulate."
        )
    pde, sgd = _with_axes(pde, "pde", "time"), _with_axes(sgd, "sgd", "run", "time")
    binned = "density" in pde and "density" in sgd
    for name in ("estimate", "source", *["atom"] * binned):
        if not np.array_equal(pde[name], sgd[name]):
            raise InputError(
                f"pde has the {name}s {shown(pde[name].values)} and sgd has "
                f"{shown(sgd[name].values)}: give results with the same {name}s."
            )
    if binned:
        _check_bins(pde, sgd)
    return _at_shared_times(pde, sgd)


def _with_axes(result: xr.Dataset, name: str, *axes: str) -> xr.Dataset:
    """The result with any of the `axes` put back that a selection has dropped."""
    whole = (*axes, "estimate", "source")
    if "Q" not in result or not set(result["Q"].dims) <= set(whole) <= set(result["Q"].coords):
        raise InputError(f"{name} has no Q along {whole}: give one result, as it was returned.")
    if dropped := [axis for axis in ("time", "estimate", "source") if axis not in result.dims]:
        if dropped != ["time"]:
            raise InputError(
                f"{name} lacks its {dropped[-1]}s: give the result as it was returned."
            )
        kept = result[[key for key in ("weight", "rows") if key in result]]
        result = result.expand_dims("time").assign(kept.drop_vars("time", errors="ignore"))
    Q = result["Q"].expand_dims([axis for axis in axes if axis not in result.dims])
    if not Q.size or not np.isfinite(Q).all():
        raise InputError(f"{name} has no values, or NaN, in Q: give a finished result.")
    return result.drop_vars([] if "run" in result.dims else "run", errors="ignore").assign(
        Q=Q.transpose(*whole)
    )


def _check_bins(pde: xr.Dataset, sgd: xr.Dataset) -> None:
    ours, theirs = pde["edge"].to_numpy(), sgd["edge"].to_numpy()
    if len(ours) != len(theirs) or abs(ours - theirs).max() > 1e-9 * np.diff(ours).min():
        raise InputError(
            f"pde has {len(ours) - 1} bins on [{ours[0]:g}, {ours[-1]:g}], and they are not "
            f"sgd's {len(theirs) - 1} on [{theirs[0]:g}, {theirs[-1]:g}]: give both calls the "
            "same bins, such as bins=pde.edge."
        )
    for name, result in ("pde", pde), ("sgd", sgd):
        sizes = [result.sizes.get(f"x{i + 1}") for i in range(result.sizes["estimate"])]
        if result["density"].ndim != 2 + len(sizes) or set(sizes) != {len(ours) - 1}:
            raise InputError(f"{name} holds only a part of its density: give all of its bins.")


def _at_shared_times(pde: xr.Dataset, sgd: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    fewer, more = sorted((pde, sgd), key=lambda result: result.sizes["time"])
    try:
        rounding = 1e-12 * float(fewer["time"].max())
        more = more.sortby("time").sel(time=fewer["time"], method="nearest", tolerance=rounding)
    except KeyError:
        raise InputError(
            f"pde has times = {shown(pde['time'].values)} and sgd has "
            f"{shown(sgd['time'].values)}: give both calls the same times, or select them."
        ) from None
    return (fewer, more) if fewer is pde else (more, fewer)
