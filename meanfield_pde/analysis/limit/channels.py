"""What Gaussian noise leaves unknown of the prior's entry u, and of the source c.

The prior's least error m = mmse(s) is kept as the logarithm of r = m/(1 − m), from which both m and
Q² = 1 − m follow to full relative accuracy. r is also the noise through which an estimate with the
overlap Q sees the source: v/Q = c + √r z.
"""

import math
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.analysis.limit.laws import Atoms, Posterior, law_of_prior, law_of_source
from meanfield_pde.analysis.limit.table import UNDERFLOW, Table
from meanfield_pde.model.priors import Prior
from meanfield_pde.model.sources import Source

_NO_MEAN = 1e-13  # of a prior, where it is only rounding
_LINEAR_SNR = 1e-10  # of the largest entry, below which the best estimate is linear in y
_SMALL_NOISE = 0.01  # at which m is so small that 1 − m is accurate
_FAR_APART = 130.0  # atoms, in units of the noise, whose error underflows
_LEAST_NOISE = 1e-20  # a variance below which rounding shows in the best score


class Accuracy(NamedTuple):
    """The settings of one computation. The gap between two tells the error."""

    fineness: float  # of the quadrature rules
    tolerance: float  # of the tables' logarithms, and ten times the ODE's
    asymptotic: float  # the ratio of noise to signal below which an error is a power of the noise


def log_of(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def log_error(log_r: float) -> float:
    """Return log m."""
    return -float(np.logaddexp(0, -log_r))


def overlap(log_r: float) -> float:
    """Return Q."""
    return math.exp(log_error(-log_r) / 2)


class PriorChannel:
    """The map from log s to log r."""

    def __init__(self, prior: Prior, accuracy: Accuracy) -> None:
        self._law = law_of_prior(prior, accuracy.fineness)
        self.mean = self._law.mean if abs(self._law.mean) > _NO_MEAN else 0.0
        self._log_linear = math.log(_LINEAR_SNR / self._law.size**2)
        last = 1e26 if isinstance(self._law, Atoms) else 1e5 / accuracy.asymptotic
        self._table = Table(self._integrated, accuracy.tolerance, (-math.inf, math.log(last)))

    def __call__(self, log_snr: float) -> float:
        if log_snr == math.inf or not self._law.variance:
            return UNDERFLOW
        if log_snr < self._log_linear:
            return self._linear(log_snr)
        return max(self._table(log_snr), UNDERFLOW)

    def _linear(self, log_snr: float) -> float:
        variance = math.log(self._law.variance)
        known = np.logaddexp(2 * log_of(abs(self.mean)), 2 * variance + log_snr)
        return variance - self._law.variance * math.exp(log_snr) - float(known)

    def _integrated(self, log_snr: float) -> float:
        law, sigma = self._law, math.exp(-log_snr / 2)
        if log_snr < self._log_linear:
            return self._linear(log_snr)
        is_small = sigma < _SMALL_NOISE
        if isinstance(law, Atoms):
            gaps, errors = law.pair_errors(sigma)
            if gaps.min() > _FAR_APART:
                return float(errors.max())
            is_small |= gaps.min() > 1
        y, dy = law.points(sigma, in_doubt=is_small)
        given = law.posterior(y, sigma)
        error = _log_mean(given.variance, given, dy)
        if is_small and error < -1:
            return error - math.log1p(-math.exp(error))
        if is_small:  # a rare, far atom holds most of the variance
            y, dy = law.points(sigma)
            given = law.posterior(y, sigma)
        return error - _log_mean(given.mean**2, given, dy)


class SourceChannel:
    """What the best estimate of c from c + √N z gains over the linear one."""

    def __init__(self, source: Source, accuracy: Accuracy) -> None:
        self.variance = source.variance
        self._is_gaussian = source.shape == "gaussian" and not any(source.values)
        self._law = law_of_source(source, accuracy.fineness)
        ends = accuracy.asymptotic * self.variance, self._law.size**2 / accuracy.asymptotic**0.4
        self._table = Table(
            self._integrated, accuracy.tolerance, (math.log(ends[0]), math.log(ends[1]))
        )

    def log_gain(self, log_noise: float) -> float:
        """Return the log of the mean square of the two estimates' difference, from log N."""
        return -math.inf if self._is_gaussian or log_noise == -math.inf else self._table(log_noise)

    def best_score(self, v: Floats, log_r: float) -> Floats:
        """Return (E[c | v] − Q v)/(1 − Q²), which is NaN where Q is 1 to rounding."""
        if abs(log_r) > -math.log(_LEAST_NOISE):
            return np.full(len(v), 0.0 if log_r > 0 else np.nan)
        noise, y = math.exp(log_r), v / overlap(log_r)
        score = (self.variance - 1) / (self.variance + noise) * y
        if self._is_gaussian:
            return score
        return score + (1 + 1 / noise) * self._beyond_linear(y, noise)[0]

    def _beyond_linear(self, y: Floats, noise: float) -> tuple[Floats, Posterior]:
        given, share = self._law.posterior(y, noise**0.5), y / (self.variance + noise)
        if noise < 1:
            return given.shift + noise * share, given
        return given.mean - self.variance * share, given

    def _integrated(self, log_noise: float) -> float:
        y, dy = self._law.points(math.exp(log_noise / 2))
        difference, given = self._beyond_linear(y, math.exp(log_noise))
        return _log_mean(difference**2, given, dy)


def _log_mean(values: Floats, given: Posterior, dy: Floats) -> float:
    """Return the log of the mean over y, which may be far below the least float."""
    logs = (
        given.log_density
        + np.log(dy)
        + np.log(values, np.full(len(dy), 5 * UNDERFLOW), where=values > 0)
    )
    return float(logs.max() + np.log(np.exp(np.maximum(logs - logs.max(), -700)).sum()))
