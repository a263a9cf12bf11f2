"""Online logistic regression: g = b − s(v), where the label b is 1 with probability s(γc).

The logistic function s is a mixture of normal distribution functions: s(x) = E Φ(x/σ), where σ/2
has Kolmogorov's law (Andrews and Mallows, 1974). For a Gaussian source, and a and b among v and γc,

    E s′(a) = E_σ (2π(σ² + E a²))^−½
    E s(a) s(b) = ¼ + E_σσ′ arcsin(E ab / √((σ² + E a²)(σ′² + E b²))) / 2π

These are as accurate at any gain γ and any S. Other sources need cubature.
"""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.algorithm import Algorithm, Expectations
from meanfield_pde.algorithms.cubature.adaptive import Cubature
from meanfield_pde.model.problem import Problem, table_of


def _scale_mixture() -> tuple[Floats, Floats]:
    """Return the σ² and weights of the trapezoidal rule in log σ, which is exact to 1e-13."""
    half, terms = 0.19 * np.exp(0.135 * np.arange(25)), np.arange(1, 41)[:, None]
    weights = half**2 * ((-1.0) ** (terms - 1) * terms**2 * np.exp(-2 * (terms * half) ** 2)).sum(0)
    return 4 * half**2, weights / weights.sum()


_VARIANCES, _WEIGHTS = _scale_mixture()


class Logistic(Algorithm):
    has_loss, is_closed_form = True, False

    def __init__(self, problem: Problem) -> None:
        self._gain, self._sources = table_of(problem, "rule")["gain"], problem.sources
        self._variance = self._sources[0].variance
        self._teacher = (_VARIANCES + self._gain**2 * self._variance) ** -0.5
        self._label_slope = self._gain * (_WEIGHTS @ self._teacher) / np.sqrt(2 * np.pi)  # E b′(c)
        if not self._sources[0].is_gaussian:
            self.cubature = Cubature(self._update, self._sources, reads_noise=True)

    def expectations(self, Q: Floats, S: Floats) -> Expectations:
        if self.cubature:
            return super().expectations(Q, S)
        with_source, square = self._moments_of_v(Q.item(), S.item())
        student = (_VARIANCES + square) ** -0.5
        J = -(_WEIGHTS @ student) / np.sqrt(2 * np.pi)
        psi = self._variance * self._label_slope + J * (with_source - Q.item())
        products = np.arcsin(square * np.outer(student, student))
        products -= 2 * np.arcsin(self._gain * with_source * np.outer(student, self._teacher))
        C = 0.25 + _WEIGHTS @ products @ _WEIGHTS / (2 * np.pi)
        return Expectations(*np.array([J, psi, max(C, 0.0)]).reshape(3, 1, 1))

    def excess_loss(self, Q: Floats, S: Floats) -> Floats:
        """Return the cross-entropy E[log(1 + eᵛ) − b v], less its value at v = γc."""
        if self.cubature:
            return Cubature(self._divergence, self._sources, reads_noise=False).means(Q, S)[..., 0]

        def cross_entropy(with_source: Floats, square: Floats) -> Floats:
            softplus = np.sqrt((_VARIANCES + square[..., None]) / (2 * np.pi)) @ _WEIGHTS
            return np.asarray(softplus - self._label_slope * with_source)

        teacher = self._variance * self._gain * np.array([[1.0], [self._gain]])
        student = self._moments_of_v(Q[..., 0, 0], S[..., 0, 0])
        return np.asarray(cross_entropy(*map(np.asarray, student)) - cross_entropy(*teacher)[0])

    def _moments_of_v(self, Q: Any, S: Any) -> tuple[Any, Any]:
        """Return E[v c] and E[v²]."""
        return self._variance * Q, self._variance * Q * Q + np.maximum(S - Q * Q, 0)

    def _update(self, arguments: Floats) -> Floats:
        """Return g, with a normal noise of the label's variance in place of the label's own."""
        v, c, noise = arguments
        chance = expit(self._gain * c)
        return np.asarray(chance - expit(v) + np.sqrt(chance * (1 - chance)) * noise)[None]

    def _divergence(self, arguments: Floats) -> Floats:
        """Return the divergence of the student's law of the label from the teacher's."""
        v, teacher = arguments[0], self._gain * arguments[1]
        return np.atleast_2d(expit(teacher) * (teacher - v) + log_expit(-teacher) - log_expit(-v))


THEORY = Logistic
