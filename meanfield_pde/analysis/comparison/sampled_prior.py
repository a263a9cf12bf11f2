"""What `compare` grants for a user's U, which is a sample of the prior and not the prior itself.

With independent rows, an atom's count is off by O(√n). Normalized, its rows then lie O(1/√n) from
the atom, and two columns have a cosine of that size. Runs that share the U share all this, so it
does not average out. Each allowance is worked out from the U at hand, and is 0 for an exact one.
"""

import math

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.model.dotted import estimate_count
from meanfield_pde.model.regularizers import make_regularizer
from meanfield_pde.storage.record import json_table, stored_keys

_NEEDED = ("u_offset", "state_components", "rows", "u", "weight", "R")


def with_allowances(sgd: xr.Dataset, given: xr.Dataset, theory: xr.Dataset) -> xr.Dataset:
    """Return the aligned `sgd` with its allowances. `given` and `theory` are the whole results."""
    if not all(name in given for name in _NEEDED):
        return sgd
    rows, runs = given["rows"], [dim for dim in given["rows"].dims if dim == "run"]
    offset = (given["u_offset"] * rows).sum(runs) / rows.sum(runs).clip(min=1)
    U = given["state_components"].transpose(..., "row", "source").to_numpy()
    U = U.reshape(-1, U.shape[-1])
    tilt, Q = U.T @ U / len(U) - np.eye(U.shape[1]), sgd["Q"].mean("run").to_numpy()
    cosines = abs(tilt)
    pull = _change_of_pull(given, rows.sum(runs) / rows.sum(), offset)
    # A penalty holds Q back by about what Q lacks of 1, or of a longer estimate's length.
    lack = mean_second_moment(sgd).diagonal(0, 1, 2).clip(min=1) - (Q**2).sum(-1)
    sgd = sgd.assign(
        is_sampled=bool(offset.any()),
        is_shared=not runs,
        Q_moved=(
            sgd["Q"].dims[1:],
            abs(Q) @ (cosines + cosines @ cosines) + pull * lack.clip(0)[..., None],
        ),
        Q_spreads=math.sqrt(given.sizes["row"]) * (pull + cosines.max()),
    )
    if "u" not in sgd:  # Q alone is judged, or pooled laws, whose weights stray with the rows
        return sgd
    u, offset = (x.sel(atom=sgd["atom"]).transpose("source", "atom") for x in (given["u"], offset))
    # An atom's mean is Q (I + tilt)⁻¹ u, and the tilt moves Q by about as much again.
    shifts = abs(Q @ offset.to_numpy()) + 2 * abs(Q @ tilt @ u.to_numpy())
    return sgd.assign(moved=(sgd["marginal"].dims[:3], _moved(theory, sgd, shifts)))


def mean_second_moment(result: xr.Dataset) -> Floats:
    """Return S (time, k, k) of an aligned result, as the mean of any runs."""
    times, k = result.sizes["time"], result.sizes["estimate"]
    if "second_moment" not in result:
        return np.tile(np.eye(k), (times, 1, 1))
    return np.asarray(result["second_moment"].to_numpy().reshape(-1, times, k, k).mean(0))


def granted_for_U(sgd: xr.Dataset, spread: Floats) -> Floats:
    """Return the allowance for each judged moment, from the `spread` of one run.

    The cosines enter Q directly. They also disturb the path, as the penalty's change does, and the
    dynamics enlarge a disturbance of 1/√n to about the spread.
    """
    if "Q_moved" not in sgd:
        return np.zeros(spread.shape)
    granted: Floats = float(sgd["Q_spreads"]) * np.nan_to_num(spread)
    granted[..., : sgd.sizes["source"]] += sgd["Q_moved"].to_numpy()
    return granted


def _change_of_pull(given: xr.Dataset, share: xr.DataArray, offset: xr.DataArray) -> float:
    """Return the relative change in E|u|, by which a penalty feels the prior. Else return 0."""
    if not given["R"].any():
        return 0.0
    keys = stored_keys(json_table(given.attrs, "problem"))
    penalty = make_regularizer(keys, estimate_count(keys))  # the result may hold fewer
    ours, theirs, weight = given["u"] + offset, given["u"], given["weight"]
    size = (weight * abs(theirs)).sum("atom")
    change = abs((share * abs(ours)).sum("atom") - size)
    if penalty and not penalty.is_odd:
        change += abs((share * ours - weight * theirs).sum("atom"))
    return float((change / size).max())


def _moved(theory: xr.Dataset, sgd: xr.Dataset, shifts: Floats) -> Floats:
    """Return each marginal's distance from itself shifted, on the bins: (time, estimate, atom)."""
    fine = "fine_" * ("fine_marginal" in theory and "fine_edge" in theory.variables)
    density = theory[f"{fine}marginal"].sel(atom=sgd["atom"])
    if "time" not in density.dims:
        density = density.expand_dims("time")
    density = density.sel(time=sgd["time"])
    axis, edges = theory[f"{fine}edge"].to_numpy(), sgd["edge"].to_numpy()
    masses = density.transpose("time", "estimate", "atom", ...).to_numpy() * np.diff(axis)
    moved = np.zeros(shifts.shape)
    for at in np.ndindex(shifts.shape):
        below = np.append(0, masses[at].cumsum())
        passed = np.interp(edges, axis, below) - np.interp(edges - shifts[at], axis, below)
        moved[at] = abs(np.diff(passed, prepend=0, append=0)).sum()
    return moved
