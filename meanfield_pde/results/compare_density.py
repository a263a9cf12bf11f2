"""How far a histogram of SGD lies from a density, and how far chance alone would put it.

Chance has two parts. Counting finitely many coordinates gives binomial noise in every bin, whose
size is known. And each run as a whole strays from the limit, above all near a saddle. That part
is read off the runs: it is their scatter beyond what counting explains. The two add in squares.
"""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from meanfield_pde._arrays import Floats
from meanfield_pde.results.layout import stored_settings

# In standard deviations of the counting noise: what the distance may exceed its mean by, and what
# the runs' scatter must exceed its mean by before it counts. The first is wide, since it also
# covers the straying that the second lets pass.
_DISTANCE_MARGIN, _SCATTER_MARGIN = 5.0, 2.0


class Distance(NamedTuple):
    found: float
    sampling: float
    expected: float
    limit: float


def joint_distance(theory: xr.Dataset, sgd: xr.Dataset, critical: float) -> Distance:
    """At one time. `critical` is Student's quantile for the runs."""
    scatter = float(sgd["run_distance"].mean())
    return _distance(_joint_masses(theory), _joint_masses(sgd), scatter, sgd, critical)


def marginal_distance(theory: xr.Dataset, sgd: xr.Dataset, critical: float) -> Distance:
    """The same for one estimate. With fewer bins to fill, it sees smaller faults."""
    widths = np.diff(sgd["edge"])
    P, H = (_with_rest(x["marginal"].to_numpy() * widths) for x in (theory, sgd))
    each = _with_rest(sgd["counts"].to_numpy() / sgd["rows"].to_numpy()[:, None])
    scatter = float(np.mean(abs(each - H).sum(-1) @ sgd["weight"].to_numpy()))
    return _distance(P, H, scatter, sgd, critical)


def _distance(P: Floats, H: Floats, scatter: float, sgd: xr.Dataset, critical: float) -> Distance:
    """Of the masses H from P, both (atom, cell). `scatter` is a run's mean distance from H."""
    runs, rows = stored_settings(sgd)["runs"], sgd["rows"].to_numpy()[:, None]
    weight = sgd["weight"].to_numpy()[:, None] / rows  # of one coordinate
    found = float((weight * rows * abs(H - P)).sum())

    mean, variance = _absolute_deviation(runs * rows, P.clip(0, 1))
    sampling, deviation = (weight * mean).sum() / runs, _root_sum(weight**2 * variance) / runs

    straying = sure_straying = 0.0
    if runs > 1:
        # With no straying, each bin's pooled count would be dealt to the runs at random.
        mean, variance = _absolute_deviation(np.rint(H * runs * rows), 1 / runs)
        elsewhere = (1 - H).clip(0)  # a run's total is fixed, which narrows a crowded bin
        dealt = (weight * mean * np.sqrt(elsewhere)).sum()
        margin = _SCATTER_MARGIN * _root_sum(weight**2 * variance * elsewhere / (runs - 1))
        straying, sure_straying = (
            math.sqrt(max(0, scatter**2 - floor**2) / (runs - 1))
            for floor in (dealt, dealt + margin)
        )
    # At worst the runs stray along one direction, whose mean size is √(2/π) of its deviation.
    strayed = critical * math.sqrt(math.pi / 2) * sure_straying
    limit = math.hypot(sampling + _DISTANCE_MARGIN * deviation, strayed)
    return Distance(found, sampling, math.hypot(sampling, straying), limit)


def _joint_masses(result: xr.Dataset) -> Floats:
    """(atom, cell): the probability of each bin, and last of all that lies outside."""
    axes = [f"x{i}" for i in range(1, result["density"].ndim)]
    mass, widths = result["density"].transpose("atom", *axes).to_numpy(), np.diff(result["edge"])
    for axis in range(len(axes)):
        mass = mass * widths.reshape(-1, *[1] * axis)
    return np.column_stack([mass.reshape(len(mass), -1), result["outside_mass"]])


def _with_rest(mass: Floats) -> Floats:
    return np.concatenate([mass, (1 - mass.sum(-1, keepdims=True)).clip(0)], axis=-1)


def _absolute_deviation(trials: Floats, chance: Floats | float) -> tuple[Floats, Floats]:
    """The mean (by de Moivre's formula) and the variance of |K − E K| for a binomial K."""
    variance = trials * chance * (1 - chance)
    mean, random = np.zeros(variance.shape), variance > 0
    N, p = (np.broadcast_to(x, variance.shape)[random] for x in (trials, chance))
    m = np.minimum(np.floor(N * p) + 1, N)
    logarithm = m * np.log(p) + (N - m + 1) * np.log1p(-p) - special.betaln(m, N - m + 1)
    mean[random] = 2 * np.exp(logarithm)
    return mean, (variance - mean**2).clip(0)


def _root_sum(squares: Floats) -> float:
    return math.sqrt(squares.sum())
