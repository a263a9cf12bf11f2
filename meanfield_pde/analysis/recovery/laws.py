"""The law of an estimate's coordinates in the support of its source, and outside it.

A class of rows that lies wholly on one side gives that side its law. Where the prior's classes mix
the sides, a result also holds the part of the pooled law that lies in each source's support, as
`support_marginal` or `support_counts`, and the rest of the pooled law lies outside.

Each law ends in one more entry, after its bins: the point mass at 0 of a cumulative penalty.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.callers import warn
from meanfield_pde.errors import InputError
from meanfield_pde.model.priors import SMALLEST_ENTRY
from meanfield_pde.model.problem import is_cumulative
from meanfield_pde.storage.layout import stored_problem
from meanfield_pde.storage.swept import swept_keys

TOLERATED = 0.02  # the likely error of a measure, up to which there is no warning
_NO_ROWS = 1e-7  # a share of the rows that is only the tails which the fine axis leaves out

OfMatchedSource = Callable[[xr.DataArray], xr.DataArray]  # takes `source` to `estimate`


class SupportLaws(NamedTuple):
    """The probability of each bin of one axis, and last of x = 0. A side without rows has NaN."""

    edges: Floats
    pooled: xr.DataArray
    inside: xr.DataArray
    outside: xr.DataArray


class _Recorded(NamedTuple):
    """The two laws as a result holds them, on its finest axis."""

    inside: xr.DataArray
    outside: xr.DataArray
    share: xr.DataArray  # of all the rows that lie inside; NaN at a sweep's point without them


def support_laws(result: xr.Dataset, matched: OfMatchedSource, least: float) -> list[SupportLaws]:
    """Return the laws on the bins and then on the fine axis, for a support where |u| > `least`."""
    shares, axes = matched(_share_in_support(result, least)), _masses(result)
    weight = result["weight"].fillna(0)  # a sweep pads the atoms of its points with NaN
    if "rows" in result:
        weight = weight.where(result["rows"] > 0, 0)
    parts = [
        (weight * part).where(weight > 0, 0) for part in (1, shares.round(), 1 - shares.round())
    ]
    laws = [
        SupportLaws(edges, *(_mixture(mass.where(weight > 0, 0), part) for part in parts))
        for edges, mass in axes
    ]
    inside, outside = (
        (side * abs(shares - shares.round())).sum("atom") / side.sum("atom").clip(min=1e-300)
        for side in parts[1:]
    )
    misplaced = inside.where(inside > outside, outside)  # the share of a side's rows
    if recorded := _recorded(result, matched, laws[-1]):
        moved = _moved(result, matched, least, recorded.share)
        taken = recorded.share.notnull() & (moved <= misplaced)
        misplaced = misplaced.where(~taken, moved)
        for i, law in enumerate(laws):
            sides = recorded[:2] if i == len(laws) - 1 else (np.nan, np.nan)
            inside = law.inside.where(~taken, sides[0])
            laws[i] = law._replace(inside=inside, outside=law.outside.where(~taken, sides[1]))
    if (worst := misplaced.fillna(0).to_numpy().max(initial=0)) > TOLERATED:
        remedy = "Compute the result again and keep it whole."
        if least != SMALLEST_ENTRY:
            remedy = "Raise prior.max_atoms, or leave `support` at its default."
        warn(
            "Some classes of the prior hold rows both in and out of the support, which may put off "
            f"the rates and auc by about {worst:.2g}. {remedy}"
        )
    return laws


def zero_share(result: xr.Dataset) -> xr.DataArray:
    """Return P(x = 0) over all the atoms that have rows, and for each run if there are counts."""
    has_runs = "zero_counts" in result and "rows" in result
    mass = result["zero_counts"] / result["rows"] if has_runs else result["zero_mass"]
    return mass.weighted(result["weight"].fillna(0)).mean("atom")


def _recorded(
    result: xr.Dataset, matched: OfMatchedSource, finest: SupportLaws
) -> _Recorded | None:
    if all(name in result for name in ("support_counts", "support_rows", "counts")):
        inside = matched(_with_zeros(result["support_counts"], result, "support_zero_counts"))
        outside = _with_zeros(result["counts"], result, "zero_counts").sum("atom") - inside
        rows, n = matched(result["support_rows"]), result["rows"].sum("atom")
        return _Recorded(
            inside / rows.where(rows > 0), outside / (n - rows).where(rows < n), rows / n
        )
    if "support_marginal" not in result or not _has_fine_marginal(result):
        return None
    inside = _on_bins(result["support_marginal"], finest.edges)
    inside = matched(_with_zeros(inside, result, "support_zero_mass"))
    share = inside.sum("x", skipna=False)
    outside = (finest.pooled - inside).clip(min=0).where(finest.pooled.sum("x") - share > _NO_ROWS)
    return _Recorded(inside / share, outside / outside.sum("x", skipna=False), share)


def _moved(
    result: xr.Dataset, matched: OfMatchedSource, least: float, share: xr.DataArray
) -> xr.DataArray:
    """Return the share of a side's rows that lie between `least` and the recorded threshold."""
    if least < SMALLEST_ENTRY:  # at most all those that were given as non-zero and left out
        rows = abs(matched((result["weight"] * result["support"]).sum("atom")) - share)
    else:
        gap = _share_in_support(result, SMALLEST_ENTRY) - _share_in_support(result, least)
        rows = matched((result["weight"] * gap).sum("atom"))
    return rows / share.where(share < 0.5, 1 - share).clip(min=_NO_ROWS)


def _share_in_support(result: xr.Dataset, least: float) -> xr.DataArray:
    """Return the share of each atom's rows in each support, with |u| even within a class."""
    if "support" not in result or "u_spread" not in result:
        raise InputError("result lacks support or u_spread: keep both beside its density.")
    radius = 3**0.5 * result["u_spread"] + 1e-300
    low, high = (((end - result["u"]) / radius).clip(-1, 1) for end in (-least, least))
    return result["support"] * (1 - (high - low) / 2)


def _masses(result: xr.Dataset) -> list[tuple[Floats, xr.DataArray]]:
    """Return the edges, and each bin's probability given the atom, for each axis.

    A simulation has them for each run.
    """
    prefixes = [""] * ("marginal" in result) + ["fine_"] * _has_fine_marginal(result)
    edges = [result[f"{prefix}edge"].to_numpy() for prefix in prefixes]
    if (
        not prefixes
        or edges[0].shape != (result.sizes.get(f"{prefixes[0]}x", 0) + 1,)
        or "atom" not in result.dims
        or (abs(result["weight"].sum("atom", min_count=1) - 1) > 1e-6).any()
    ):
        raise InputError("result holds only a part of its density: give all of its bins and atoms.")
    if "counts" in result:
        return [(edges[0], _with_zeros(result["counts"], result, "zero_counts") / result["rows"])]
    pairs = zip(edges, prefixes, strict=True)
    binned = ((axis, _on_bins(result[f"{prefix}marginal"], axis)) for axis, prefix in pairs)
    return [(axis, _with_zeros(mass, result, "zero_mass")) for axis, mass in binned]


def _with_zeros(binned: xr.DataArray, result: xr.Dataset, name: str) -> xr.DataArray:
    """Return masses or counts along `x`, followed by the variable that has those of x = 0."""
    if name not in result and _needs_zeros(result):
        raise InputError(f"result lacks {name}, its point mass at 0: keep it beside its density.")
    binned = binned.drop_vars("x", errors="ignore")
    zeros = result[name].fillna(0) if name in result else 0  # a sweep pads its other points
    last = xr.zeros_like(binned.isel(x=[0])) + zeros
    return xr.concat([binned, last], "x", coords="minimal", compat="override", join="exact")


def _needs_zeros(result: xr.Dataset) -> bool:
    if "zero_mass" in result or "zero_counts" in result:
        return True
    return not swept_keys(result) and is_cumulative(stored_problem(result))


def _on_bins(density: xr.DataArray, edges: Floats) -> xr.DataArray:
    """Return the masses along an unlabelled `x`, whichever axis the density has."""
    axis = "fine_x" if "fine_x" in density.dims else "x"
    return density.drop_vars(axis).rename({axis: "x"}) * xr.DataArray(np.diff(edges), dims="x")


def _has_fine_marginal(result: xr.Dataset) -> bool:
    """Return whether the fine marginal is whole, which it is not after a join of different axes."""
    if not all(name in result.variables for name in ("fine_marginal", "fine_x", "fine_edge")):
        return False
    edges, centres = result["fine_edge"].to_numpy(), result["fine_x"].to_numpy()
    fits = edges.shape == (centres.size + 1,)
    return fits and np.allclose(edges[1:] + edges[:-1], 2 * centres, rtol=0, atol=1e-11)


def _mixture(mass: xr.DataArray, weight: xr.DataArray) -> xr.DataArray:
    """Return the mean law, or NaN without weight: a dense component has no false positives."""
    total = weight.sum("atom", skipna=False)
    mixture: xr.DataArray = xr.dot(mass, weight / total.where(total > 0), dim="atom")
    return mixture
