"""The dimension n from which one step of SGD is small beside the features of φ.

A step moves a coordinate by about s = √(2D/n), and the limit takes s → 0. There the penalty weighs
the density by exp(−U), with U = τλ Φ / D. SGD feels the same weight only while U is nearly straight
over a step, so the measure is the largest second difference

    |U(x + s) − 2 U(x) + U(x − s)|

It is small for a narrow feature of φ that holds no mass, and large for a deep well of any width.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.features import narrow_features
from meanfield_pde._support.thread_warnings import collecting_warnings
from meanfield_pde.equilibrium.potential import potential
from meanfield_pde.model.functions import NotStored
from meanfield_pde.model.regularizers import Regularizer
from meanfield_pde.storage.coefficients import stored_penalty
from meanfield_pde.storage.layout import stored_problem
from meanfield_pde.storage.stages import stages_of

LARGEST_BEND = 0.3  # of U over a step; `validation.needed_dimension` measures the bias that is left

_STEPS = np.geomspace(1e-7, 1, 141)
_START_REACH = 4.0  # in x
_NO_MASS = 1e-4


class NeededDimension(NamedTuple):
    n: float  # 0 if no step is too long
    place: float = np.nan  # the x of the feature that asks for it


def needed_dimension(result: xr.Dataset, until: float = np.inf) -> NeededDimension:
    """Return the least n at which SGD resolves φ along the path of a result of `solve`."""
    if not all(name in result for name in ("D_path", "tau_path", "strength_path")):
        return NeededDimension(0.0)
    penalty = stored_penalty(result, stored_problem(result).regularizer, len(stages_of(result)) - 1)
    if penalty is None or isinstance(penalty.function, NotStored):
        return NeededDimension(0.0)
    diffusion = result["D_path"].sel(partner=result["estimate"])
    paths = xr.broadcast(diffusion, result["tau_path"] * result["strength_path"])
    D, weight = (path.where(path["path_time"] <= until, 0).to_numpy() for path in paths)
    acts = (D > 0) & (weight > 0)
    with collecting_warnings():  # a rough φ needs no exact integral here
        bends, places = _bends(penalty, _reach(result))
    allowed = LARGEST_BEND * D[acts] / weight[acts]
    if not (matters := allowed < bends[-1]).any():
        return NeededDimension(0.0)
    steps = np.exp(np.interp(np.log(allowed[matters]), np.log(bends), np.log(_STEPS)))
    worst = (dimensions := 2 * D[acts][matters] / steps**2).argmax()
    place = places[min(_STEPS.searchsorted(steps[worst]), len(_STEPS) - 1)]
    unit = 10 ** max(np.floor(np.log10(dimensions[worst])) - 1, 0)  # two digits mean something
    return NeededDimension(
        float(unit * np.ceil(dimensions[worst] / unit)), abs(place) if penalty.is_odd else place
    )


def _bends(penalty: Regularizer, reach: float) -> tuple[Floats, Floats]:
    """Return Φ's largest second difference over each of the `_STEPS` or less, and where it is."""
    features = narrow_features(penalty.at_unit_strength, penalty.kinks).places
    x = np.concatenate([penalty.kinks, features, np.linspace(-reach, reach, 401)])
    x, Phi = x[abs(x) <= reach], potential(penalty)
    bends = abs(Phi(x + _STEPS[:, None]) - 2 * Phi(x) + Phi(x - _STEPS[:, None]))
    bends = np.maximum.accumulate(bends) + 1e-300
    return bends.max(axis=1), x[bends.argmax(axis=1)]


def _reach(result: xr.Dataset) -> float:
    """Return the |x| beyond which there is next to no mass."""
    if "marginal" not in result:
        return _START_REACH
    edges = result["edge"].to_numpy()
    pooled = (result["weight"] * result["marginal"]).sum("atom").transpose(..., "x").to_numpy()
    masses = (pooled * np.diff(edges)).reshape(-1, len(edges) - 1).max(axis=0)
    is_held = (masses.cumsum() > _NO_MASS) & (masses[::-1].cumsum()[::-1] > _NO_MASS)
    return float(np.maximum(-edges[:-1], edges[1:])[is_held].max(initial=_START_REACH))
