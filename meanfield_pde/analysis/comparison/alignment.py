"""A theory and a simulation, brought to the same times, or refused with the reason."""

# mypy: allow-untyped-calls

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.checks import shown
from meanfield_pde.analysis.comparison.sampled_prior import with_allowances
from meanfield_pde.analysis.comparison.zeros import uncounted_zeros, with_point_masses
from meanfield_pde.errors import InputError
from meanfield_pde.model.problem import is_cumulative, is_free
from meanfield_pde.model.start import Start
from meanfield_pde.storage.layout import RUN_KINDS, require_result, stored_problem
from meanfield_pde.storage.swept import as_point

_THEORY_KINDS = ("solve", "solve_overlap", "fluctuations", "optimize")
_ERRORS = ("error", "density_error", "closure_error")


def comparable(pde: xr.Dataset, sgd: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the theory and the simulation at their shared times, each with its `moments`.

    They keep `second_moment` only where the theory lets it move. Both have `zero_mass`, or neither.
    """
    pde, sgd = (
        as_point(require_result(pde, None, "pde")),
        as_point(require_result(sgd, None, "sgd")),
    )
    if pde.attrs["kind"] in RUN_KINDS:
        pde, sgd = sgd, pde
    if pde.attrs["kind"] not in _THEORY_KINDS or sgd.attrs["kind"] not in RUN_KINDS:
        raise InputError(
            f"pde and sgd are results of {pde.attrs['kind']} and {sgd.attrs['kind']}: give one "
            f"of {' or '.join(_THEORY_KINDS)}, and one of {' or '.join(RUN_KINDS)}."
        )
    theory, given, problem = pde, sgd, stored_problem(pde)
    joint = "density" in pde and "density" in sgd
    binned = joint or ("marginal" in pde and "marginal" in sgd)
    parts = binned, joint, is_free(problem)
    pde, sgd = _with_axes(pde, "pde", *parts), _with_axes(sgd, "sgd", *parts)
    if binned and _differ_in_classes(pde, sgd):
        pde, sgd = _pooled(pde, pde["weight"]), _pooled(sgd, sgd["rows"])
    for name in ("estimate", "source", *["atom"] * binned):
        if not np.array_equal(pde[name], sgd[name]):
            raise InputError(
                f"pde has the {name}s {shown(pde[name].values)} and sgd has "
                f"{shown(sgd[name].values)}: give results with the same {name}s."
            )
    if binned:
        _check_bins(pde, sgd)
        pde, sgd = with_point_masses(pde, sgd, uncounted_zeros(given) > 0)
        pde, sgd = (result.isel(atom=sgd["rows"].to_numpy() > 0) for result in (pde, sgd))
    pde, sgd = _at_shared_times(*_with_moments(pde, sgd, problem.initial))
    return pde, with_allowances(sgd.assign_coords(time=pde["time"]), given, theory)


def judged_moments(Q: Floats, S: Floats | None) -> Floats:
    """Return Q, and beside it S − QQᵀ if S is free.

    That variance of x about Q u shows a wrong noise far better than S, which strays with Q.
    """
    return Q if S is None else np.concatenate([Q, S - Q @ Q.mT], axis=-1)


def _with_axes(result: xr.Dataset, name: str, binned: bool, joint: bool, free: bool) -> xr.Dataset:
    """Return what is compared on its usual axes, with a selected time or run put back as one."""
    k = result.sizes.get("estimate", 0)
    runs = ["run"] * (result.attrs["kind"] in RUN_KINDS)
    layout = {"Q": [*runs, "time", "estimate", "source"]}
    layout |= {key: ["time"] for key in _ERRORS if key in result}
    if free:
        layout["second_moment"] = [*runs, "time", "estimate", "partner"]
    if result.attrs["kind"] == "fluctuations":
        layout["Q_std"], layout["is_linear"] = layout["Q"], ["time"]
    if joint:
        layout["density"] = ["time", "atom", *(f"x{i + 1}" for i in range(k))]
    if binned:
        layout["marginal"] = ["time", "estimate", "atom", "x"]
        layout["weight"] = ["atom"]
        layout |= {key: ["atom", "source"] for key in ("u", "u_spread") if key in result}
    if binned and runs:
        layout["counts"], layout["rows"] = ["run", *layout["marginal"]], ["atom"]
        if "rows" in result:  # with a U for each run, they differ
            rows, layout["run_rows"] = result["rows"], ["run", "atom"]
            result = result.assign(
                run_rows=rows.broadcast_like(result.get("run", rows)),
                rows=rows.mean("run") if "run" in rows.dims else rows,
            )
    if binned and _has_zero_mass(result):
        layout["zero_mass"] = layout["marginal"][:-1]
        layout |= {"zero_counts": layout["counts"][:-1]} if runs else {}
    if joint and runs:
        layout["run_distance"] = ["run", "time"]
    variables = {key: _along(result, name, key, axes) for key, axes in layout.items()}
    for key, array in variables.items():
        if "atom" in array.dims and "rows" in variables:  # a class without rows has no density
            array = variables[key] = array.where(result["rows"].variable > 0, 0)
        if not array.size or (key != "Q_std" and np.isnan(array.to_numpy()).any()):
            raise InputError(f"{name}.{key} is empty or holds NaN: give a finished result.")
    dims = {dim for axes in layout.values() for dim in axes if dim in result.coords}
    labels = {dim: np.atleast_1d(result.variables[dim]) for dim in dims}
    if "reduction_error" in result:
        variables["reduction_error"] = result.variables["reduction_error"]
    if binned and "edge" not in result.variables:
        raise InputError(f"{name} has no edge: give the result as it was returned.")
    edges = {"edge": result["edge"].to_numpy()} if binned else {}
    return xr.Dataset(variables, labels | edges, result.attrs)


def _along(result: xr.Dataset, name: str, key: str, axes: list[str]) -> xr.Variable:
    """Return a variable of the argument `name` along these axes, or refuse it."""
    if key not in result:
        raise InputError(f"{name} has no {key}: give the result as it was returned.")
    array, selected = result.variables[key], {"run", "time"}.intersection(axes)
    if {*array.dims, *selected} != set(axes) or "time" not in result.coords:
        raise InputError(
            f"{name}.{key} lies along {array.dims}, not {tuple(axes)}: give one whole result, or a "
            "selection of its times."
        )
    return array.set_dims(axes)  # type: ignore[no-any-return]


def _has_zero_mass(result: xr.Dataset) -> bool:
    """Return whether the result has a point mass, or should. A sweep pads other points with NaN."""
    if "zero_mass" in result:
        return bool(result["zero_mass"].notnull().any())
    return is_cumulative(stored_problem(result))


def _with_moments(pde: xr.Dataset, sgd: xr.Dataset, start: Start) -> tuple[xr.Dataset, xr.Dataset]:
    """Add the `moments`, the theory's `start`, and the runs' `start_gap`: NaN without t = 0."""
    entries = np.ix_(pde["estimate"].to_numpy() - 1, pde["source"].to_numpy() - 1)
    has_S, axes = "second_moment" in pde, ("run", "time", "estimate", "entry")
    first = judged_moments(start.overlap[entries], start.second_moment if has_S else None)
    limit, runs = (
        judged_moments(each["Q"].to_numpy(), each["second_moment"].to_numpy() if has_S else None)
        for each in (pde, sgd)
    )
    gaps = abs(runs[:, sgd["time"].to_numpy() == 0] - first)
    return (
        pde.assign(moments=(axes[1:], limit), start=(axes[2:], first)),
        sgd.assign(moments=(axes, runs), start_gap=gaps.max() if gaps.size else np.nan),
    )


def _differ_in_classes(pde: xr.Dataset, sgd: xr.Dataset) -> bool:
    """Return whether one has classes of rows, and the other neither those nor an atom for each."""
    classes = ["u_spread" in result and bool(result["u_spread"].any()) for result in (pde, sgd)]
    if pde.sizes["atom"] != sgd.sizes["atom"]:
        return any(classes)
    held = sgd["rows"].to_numpy() > 0
    return all(classes) and not np.allclose(pde["u"][held], sgd["u"][held])


def _pooled(result: xr.Dataset, weight: xr.DataArray) -> xr.Dataset:
    """Return the result with one atom for all rows."""
    share = weight / weight.sum()
    laws = [name for name in ("density", "marginal", "zero_mass") if name in result]
    sums = {name: xr.dot(result[name], share, dim="atom") for name in laws}
    counted = ("weight", "rows", "run_rows", "counts", "zero_counts")
    sums |= {name: result[name].sum("atom") for name in counted if name in result}
    if "u_spread" in result:
        sums["u_spread"] = result["u_spread"].max("atom")
    pooled = result.drop_dims("atom").assign(
        {name: sums[name].expand_dims(atom=[0]).transpose(*result[name].dims) for name in sums}
    )
    if "run_distance" in pooled:  # it was measured atom by atom, and says nothing of the sum
        pooled["run_distance"] = 0 * pooled["run_distance"]
    return pooled


def _check_bins(pde: xr.Dataset, sgd: xr.Dataset) -> None:
    ours, theirs = pde["edge"].to_numpy(), sgd["edge"].to_numpy()
    if len(ours) != len(theirs) or abs(ours - theirs).max() > 1e-9 * np.diff(ours).min():
        raise InputError(
            f"pde has {len(ours) - 1} bins on [{ours[0]:g}, {ours[-1]:g}], and they are not "
            f"sgd's {len(theirs) - 1} on [{theirs[0]:g}, {theirs[-1]:g}]: give both calls the "
            "same bins, such as bins=pde.edge."
        )
    for name, result in ("pde", pde), ("sgd", sgd):
        joint = result["density"].shape[2:] if "density" in result else ()
        if {result.sizes["x"], *joint} != {len(ours) - 1}:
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
