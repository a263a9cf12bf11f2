"""The soft committee machine of Saad and Solla (1995): k hidden units learn a teacher's p.

    g_i = (δ + σε) h′(v_i)        δ = Σ_a w_a h(x_a)        h(x) = erf(x/√2)

x holds v and c. The weights w are −1 for the student and 1 for the teacher, or with `average` −1/k
and 1/p. For Gaussian sources x is normal, with a covariance Σ, and

    E h(x_a) h(x_b) = (2/π) arcsin(Σ_ab / √((1 + Σ_aa)(1 + Σ_bb)))

A factor h′(x_i) ∝ exp(−x_i²/2) leaves x normal, and takes Σ_ai Σ_ib/(1 + Σ_ii) off Σ_ab. So every
expectation is a sum of such arcsines, or of their slopes. Other sources need cubature.
"""

import math

import numpy as np
from scipy.special import erf

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.jit import kernel
from meanfield_pde.algorithms.algorithm import Algorithm, Expectations
from meanfield_pde.algorithms.cubature.adaptive import Cubature
from meanfield_pde.model.problem import Problem, table_of


class Committee(Algorithm):
    has_loss, is_closed_form = True, False

    def __init__(self, problem: Problem) -> None:
        table, sizes = table_of(problem, "rule"), np.array([problem.k, problem.p])
        self._k, self._noise, self._sources = problem.k, table["noise"], problem.sources
        self._weights = np.repeat([-1.0, 1.0] / (sizes if table["average"] else np.ones(2)), sizes)
        self._variances = np.array([source.variance for source in self._sources])
        if not all(source.is_gaussian for source in self._sources):
            self.cubature = Cubature(self._update, self._sources, reads_noise=self._noise > 0)

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        if self.cubature:
            return super().expectations(Q, S)
        k, weights, covariance = self._k, self._weights, self._covariance(Q, S)
        widths = 1 + covariance.diagonal()
        # E[∂δ/∂x_a h′(v_i)], and by Stein's lemma E[δ h″(v_i)], which joins it on the diagonal.
        determinants = np.maximum(widths[:k, None] * widths - covariance[:k] ** 2, 1)
        slopes = 2 / np.pi * weights / np.sqrt(determinants)
        J = slopes[:, :k] - np.diag((slopes * covariance[:k]).sum(axis=1) / widths[:k])
        psi = self._variances * slopes[:, k:] + J @ (Q * (self._variances - 1))
        return Expectations(J, psi, _update_products(covariance, weights, self._noise, k))

    def excess_loss(self, Q: Floats, S: Floats) -> Floats:
        """Return E δ²/2."""
        if self.cubature:
            return Cubature(self._loss, self._sources, reads_noise=False).means(Q, S)[..., 0]
        covariance = self._covariance(Q, S)
        scales = (1 + covariance.diagonal(axis1=-2, axis2=-1)) ** -0.5
        products = np.arcsin(covariance * scales[..., None] * scales[..., None, :])
        return np.asarray(np.maximum(products @ self._weights @ self._weights, 0) / np.pi)

    def _covariance(self, Q: Floats, S: Floats) -> Floats:
        """Return Σ, for stacks of moments too."""
        k, with_sources = self._k, Q * self._variances
        covariance = np.zeros((*Q.shape[:-2], len(self._weights), len(self._weights)))
        covariance[..., :k, :k] = S + (with_sources - Q) @ Q.mT
        covariance[..., :k, k:], covariance[..., k:, :k] = with_sources, with_sources.mT
        covariance[..., k:, k:] = np.diag(self._variances)
        return covariance

    def _difference(self, arguments: Floats) -> Floats:
        return np.asarray(self._weights @ erf(arguments[:-1] / math.sqrt(2)))

    def _update(self, arguments: Floats) -> Floats:
        slopes = math.sqrt(2 / math.pi) * np.exp(-(arguments[: self._k] ** 2) / 2)
        return np.asarray((self._difference(arguments) + self._noise * arguments[-1]) * slopes)

    def _loss(self, arguments: Floats) -> Floats:
        return self._difference(arguments)[None] ** 2 / 2


THEORY = Committee


@kernel
def _update_products(covariance: Floats, weights: Floats, noise: float, k: int) -> Floats:
    """Return C_ij = E[(δ² + σ²) h′(v_i) h′(v_j)], which takes k²(k + p)²/4 arcsines."""
    size = len(weights)
    C, scales = np.empty((k, k)), np.empty(size)
    once, twice = np.empty((size, size)), np.empty((size, size))
    for i in range(k):
        _tilt(covariance, i, once)
        for j in range(i + 1):
            _tilt(once, j, twice)
            total = 0.0
            for a in range(size):
                scales[a] = 1 / math.sqrt(1 + twice[a, a])
                for b in range(a + 1):
                    angle = math.asin(twice[a, b] * scales[a] * scales[b])
                    total += (2 - (a == b)) * weights[a] * weights[b] * angle
            mass = 2 / math.pi / math.sqrt((1 + covariance[i, i]) * (1 + once[j, j]))
            C[i, j] = C[j, i] = mass * (max(2 / math.pi * total, 0.0) + noise * noise)
    return C


@kernel
def _tilt(covariance: Floats, i: int, out: Floats) -> None:
    """Fill `out` with the covariance of the normal law that has a further factor exp(−x_i²/2)."""
    for a in range(len(out)):
        share = covariance[i, a] / (1 + covariance[i, i])
        for b in range(len(out)):
            out[a, b] = covariance[a, b] - share * covariance[i, b]
