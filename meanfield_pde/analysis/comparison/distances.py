"""How far a histogram of SGD lies from a density, and how far chance alone would put it.

Chance has two parts, which add in squares. Counting finitely many coordinates gives binomial
noise in every bin, whose size is known. And each run as a whole strays from the limit, above all
on its way out of a saddle. That shows twice: in the runs' scatter beyond what counting explains,
and in the gap of their mean Q, which is all there is to go by when a few runs stray alike.

A U that was drawn from a law is shared by the runs, so its lumps do not average out.
A user's U also moves each atom's density, by the distance `moved` of `sampled_prior`.
A point mass at x = 0 is one more cell.
"""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.analysis.comparison.sampled_prior import mean_second_moment
from meanfield_pde.storage.layout import stored_settings
from meanfield_pde.storage.record import json_table

# In standard deviations of the counting noise: what the distance may exceed its mean by, and what
# the runs' scatter must exceed its mean by before it counts.
_DISTANCE_MARGIN, _SCATTER_MARGIN = 4.0, 2.0
# The most that a gap in Q may excuse, times √(n runs). A run strays by about 2/√n near a steady
# state, and by about 15/√n after a slow escape.
_LARGEST_SHIFT = 25.0
_ROWS_OFF = 0.5


class Distance(NamedTuple):
    found: float
    sampling: float
    expected: float
    limit: float


class Distances:
    """The distances of one simulation from one theory, at the same times and on the same bins.

    `critical` is Student's quantile for the runs. The distances of so many `laws` are together to
    pass their limits by chance as rarely as that of one.
    """

    def __init__(self, theory: xr.Dataset, sgd: xr.Dataset, critical: float, laws: int) -> None:
        settings = stored_settings(sgd)
        self._theory, self._sgd, self._runs = theory, sgd, settings["runs"]
        self._critical = critical
        self._margin = -float(special.ndtri(special.ndtr(-_DISTANCE_MARGIN) / laws))
        self._widths = np.diff(sgd["edge"])
        self._rows, self._weight = sgd["rows"].to_numpy()[:, None], sgd["weight"].to_numpy()
        self._run_rows = sgd["run_rows"].to_numpy()[..., None]
        self._Q, self._S = theory["Q"].to_numpy(), mean_second_moment(theory)
        self._largest_shift = _LARGEST_SHIFT / math.sqrt(settings["n"] * self._runs)
        self._varying = _varying_entries(sgd, settings["n"])
        # A stratified class is off by a part of one row, where the classes' borders cut the strata.
        self._rounding = _ROWS_OFF * np.count_nonzero(self._varying) / settings["n"]
        self._gap = sgd["Q"].to_numpy().mean(0) - self._Q
        self._S_gap = mean_second_moment(sgd) - self._S
        self._moved = np.asarray(sgd.get("moved", np.zeros(sgd["marginal"].shape[:3])))
        self._is_lumpy = (self._varying > 1) & bool(sgd.get("is_shared", True))

    def joint(self, time: int) -> Distance:
        P, H = (self._joint_masses(result, time) for result in (self._theory, self._sgd))
        scatter = self._sgd["run_distance"].to_numpy()[..., time].mean()
        return self._distance(P, H, scatter, time, list(range(self._Q.shape[1])))

    def marginal(self, time: int, estimate: int) -> Distance:
        """Return a marginal's distance. With fewer bins, it shows smaller faults than the joint."""
        P, H = (
            _cells(result["marginal"].to_numpy()[time, estimate] * self._widths, result, time)
            for result in (self._theory, self._sgd)
        )
        counts, rows = self._sgd["counts"].to_numpy()[:, time, estimate], self._run_rows
        if "zero_counts" in self._sgd:
            zeros = self._sgd["zero_counts"].to_numpy()[:, time, estimate, :, None]
            counts = np.concatenate([counts, zeros], axis=-1)
        gaps = abs(_with_outside(counts / rows.clip(1)) - H) * (rows > 0)
        return self._distance(P, H, np.mean(gaps.sum(-1) @ self._weight), time, [estimate])

    def _joint_masses(self, result: xr.Dataset, time: int) -> Floats:
        mass = result["density"].to_numpy()[time]
        for axis in range(mass.ndim - 1):
            mass = mass * self._widths.reshape(-1, *[1] * axis)
        return _cells(mass.reshape(len(mass), -1), result, time)

    def _shift(self, Q: Floats, gap: Floats, S: Floats, S_gap: Floats) -> float:
        """Return the distance that these gaps put between the laws N(Q u, S − QQᵀ), by Pinsker."""
        middle = Q + gap / 2
        variances, directions = np.linalg.eigh(S + S_gap / 2 - middle @ middle.T)
        whiten = (directions / np.sqrt(variances.clip(0) + self._widths.min() ** 2 / 12)).T
        stretch = whiten @ (gap @ middle.T + middle @ gap.T - S_gap) @ whiten.T
        return math.hypot(np.linalg.norm(whiten @ gap), np.linalg.norm(stretch) / math.sqrt(2))

    def _independent_runs(self, covariance: Floats) -> Floats:
        """Return how many runs, each with a separate U, would give each atom the same noise.

        Two runs put a row into the same bin with the chance `together`, and those two count as
        one. Along one entry the rows are evenly stratified, or `moved` covers their lumps.
        """
        widths = np.sqrt(4 * np.pi * np.linalg.eigvalsh(covariance).clip(0))
        together = np.prod(self._widths.mean() / np.hypot(widths, self._widths.mean()))
        return np.asarray(self._runs / (1 + self._is_lumpy * (self._runs - 1) * together))

    def _distance(
        self, P: Floats, H: Floats, scatter: float, time: int, estimates: list[int]
    ) -> Distance:
        """Return the distance of masses H from P (atom, cell). A run lies `scatter` from H."""
        Q, gap = self._Q[time, estimates], self._gap[time, estimates]
        S, S_gap = (M[time][np.ix_(estimates, estimates)] for M in (self._S, self._S_gap))
        moved = self._weight @ np.linalg.norm(self._moved[time, estimates], axis=0)
        samples = self._independent_runs(S - Q @ Q.T)[:, None] * self._rows
        weight = self._weight[:, None] / samples  # of one coordinate
        mean, variance = _absolute_deviation(samples, P.clip(0, 1))
        sampling = (weight * mean).sum()
        counting = sampling + self._margin * math.sqrt((weight**2 * variance).sum())
        straying, strayed = self._straying(H, scatter) if self._runs > 1 else (0.0, 0.0)
        shift = min(self._shift(Q, gap, S, S_gap), self._largest_shift)
        return Distance(
            found=self._weight @ abs(H - P).sum(1),
            sampling=sampling,
            expected=math.hypot(sampling, straying, moved),
            limit=math.hypot(counting, max(strayed, shift), self._rounding) + moved,
        )

    def _straying(self, H: Floats, scatter: float) -> tuple[float, float]:
        """Return the mean and the limit of the distance by which the pooled runs stray."""
        runs, weight = self._runs, self._weight[:, None] / self._rows
        # With no straying, each bin's pooled count would be dealt to the runs at random.
        mean, variance = _dealt_deviation(np.rint(H * runs * self._rows), self._rows, runs)
        dealt = (weight * mean).sum()
        deviation = math.sqrt((weight**2 * variance).sum() / (runs - 1))
        straying, sure = (
            math.sqrt(max(0, scatter**2 - floor**2) / (runs - 1))
            for floor in (dealt, dealt + _SCATTER_MARGIN * deviation)
        )
        # At worst the runs stray along one direction, whose mean size is √(2/π) of its deviation.
        return straying, self._critical * math.sqrt(math.pi / 2) * sure


def _varying_entries(sgd: xr.Dataset, n: int) -> Integers:
    """Return how many entries of each atom's rows were drawn: none if U is the prior's matrix."""
    matrix = json_table(sgd.attrs, "problem")["prior"].get("matrix", ())
    if "u_spread" not in sgd or (len(matrix) == n and not sgd.get("is_sampled", False)):
        return np.zeros(sgd.sizes["atom"], np.int64)
    return np.asarray(np.count_nonzero(sgd["u_spread"].to_numpy(), axis=1))


def _cells(mass: Floats, result: xr.Dataset, time: int) -> Floats:
    """Return the bins' masses (atom, bin) with any point mass of the result's, and the rest."""
    if "zero_mass" in result:  # which only one estimate has
        mass = np.column_stack([mass, result["zero_mass"].to_numpy()[time, 0]])
    return _with_outside(mass)


def _with_outside(mass: Floats) -> Floats:
    """Return the masses, with what lies outside the bins as one more cell."""
    return np.concatenate([mass, (1 - mass.sum(-1, keepdims=True)).clip(0)], axis=-1)


def _absolute_deviation(trials: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """Return the mean (by de Moivre's formula) and the variance of |K − E K| for a binomial K."""
    variance = trials * chance * (1 - chance)
    mean, random = np.zeros(variance.shape), variance > 0
    N, p = (np.broadcast_to(x, variance.shape)[random] for x in (trials, chance))
    m = np.minimum(np.floor(N * p) + 1, N)
    logarithm = m * np.log(p) + (N - m + 1) * np.log1p(-p) - special.betaln(m, N - m + 1)
    mean[random] = 2 * np.exp(logarithm)
    return mean, (variance - mean**2).clip(0)


def _dealt_deviation(pooled: Floats, rows: Floats, runs: int) -> tuple[Floats, Floats]:
    """Return the mean and the variance of |K − E K| for one run's share K of a pooled count.

    K is hypergeometric, since the run's `rows` are fixed.
    """
    share = pooled / (runs * rows)
    variance = rows * share * (1 - share) * rows * (runs - 1) / (runs * rows - 1).clip(1)
    mean, random = np.zeros(variance.shape), variance > 0
    c, r = (np.broadcast_to(x, variance.shape)[random] for x in (pooled, rows))
    N, m = runs * r, c // runs + 1
    chance = np.exp(_log_choose(c, m) + _log_choose(N - c, r - m) - _log_choose(N, r))
    mean[random] = 2 * m * (N - c - r + m) / N * chance
    return mean, (variance - mean**2).clip(0)


def _log_choose(n: Floats, k: Floats) -> Floats:
    return np.asarray(-np.log1p(n) - special.betaln(k + 1, n - k + 1))
