"""Q against time in a result of the theory or of runs, with its centre and its spread."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

from meanfield_pde._support.arrays import Floats
from meanfield_pde.plot import _origin as origin
from meanfield_pde.plot._selection import shared_times

OverlapIndex = tuple[int, int]  # the estimate and the source, counted from 1

_QUANTILES = ((0.05, 0.95), (0.25, 0.75))


class Track(NamedTuple):
    """What a result has of Q along its densest time axis."""

    Q: xr.DataArray  # with `run`, if it has runs
    name: str
    n: int | None
    bound: float  # the largest |Q| that can be
    std: xr.DataArray | None  # as `fluctuations` predicts it
    is_linear: xr.DataArray | None

    @classmethod
    def of(cls, result: xr.Dataset) -> "Track":
        Q, n = overlap_path(result), origin.dimension(result)
        bound = np.inf if origin.has_free_norm(result) else 1.0
        if origin.has_runs(result):
            Q = Q if "run" in Q.dims else Q.expand_dims("run")  # one run, selected
            return cls(Q, origin.runs_name(result), n, bound, None, None)
        suffix = "_path" if Q.name == "Q_path" else ""
        std, is_linear = result.get(f"Q_std{suffix}"), result.get(f"is_linear{suffix}")
        return cls(Q, "theory", n, bound, std, is_linear)

    @property
    def runs(self) -> int:
        return self.Q.sizes.get("run", 0)

    @property
    def has_band(self) -> bool:
        return self.std is not None or self.runs > 1

    def has(self, entry: OverlapIndex) -> bool:
        return entry[0] in self.Q.estimate and entry[1] in self.Q.source

    def values(self, entry: OverlapIndex) -> Floats:
        """Return one entry of Q, with the axes ([run,] time)."""
        return self.Q.sel(estimate=entry[0], source=entry[1]).transpose(..., "time").values

    def summary(self, entry: OverlapIndex, spread: str) -> tuple[Floats, list[Floats]]:
        """Return an entry's centre, and the bands about it, from the widest in."""
        Q = self.values(entry)
        if not self.has_band:
            return Q.ravel(), []
        if self.std is not None:
            centre, std = Q, self.std.sel(estimate=entry[0], source=entry[1]).values
        elif spread == "std":
            centre, std = Q.mean(axis=0), Q.std(axis=0, ddof=1)
        else:
            return np.median(Q, axis=0), [np.quantile(Q, ends, axis=0) for ends in _QUANTILES]
        deviations = [(-2, 2)] if spread == "std" else ndtri(_QUANTILES)
        bands = [centre + np.outer(ends, std) for ends in deviations]
        return centre, [band.clip(-self.bound, self.bound) for band in bands]


class Tracks(NamedTuple):
    """The theory's track and the runs' track of one problem."""

    theory: Track | None
    runs: Track | None

    @property
    def given(self) -> list[Track]:
        return [track for track in self if track is not None]


def overlap_path(result: xr.Dataset) -> xr.DataArray:
    """Return Q along the densest time axis that the result has."""
    shared_times([result], None, 1)
    if "Q_path" not in result or result.sizes["path_time"] < result.sizes["time"]:
        return result["Q"]
    return result["Q_path"].rename(path_time="time")


def theory_spread(theory: Track, spread: str) -> str:
    """Return the kind of the theory's band, which it has even where SGD is drawn run by run."""
    return spread if spread != "runs" else "quantiles" if theory.runs else "std"
