"""The mean-field coefficients, written apart from the package, and their tensor quadrature."""

import itertools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

Array = np.ndarray

# Each score, its derivative, and the order of quadrature that it needs.
SCORES = {
    "x^3": (lambda v: v**3, lambda v: 3 * v**2, 4),
    "x^2": (lambda v: v**2, lambda v: 2 * v, 4),
    "tanh": (np.tanh, lambda v: 1 - np.tanh(v) ** 2, 48),
}


def source_rule(source: dict[str, Any], order: int) -> tuple[Array, Array]:
    """Nodes and weights of a discrete or a beta source."""
    if "values" in source:
        return np.array(source["values"], float), np.array(source["probabilities"], float)
    beta = source["beta"]
    if beta == 1:
        return np.array([-1.0, 1.0]), np.array([0.5, 0.5])
    x, w = leggauss(min(order, 16))
    spread = np.sqrt(3 * (1 - beta**2)) * x
    return np.r_[spread - beta, spread + beta], np.r_[w, w] / 4


class Coefficients(ABC):
    """The drift A x + B u − τ φ(x) and the noise covariance τ² C, from a problem's keys."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self.tau, self.lowdin = keys["tau"], keys.get("orthogonalization") == "lowdin"
        self.sign = -1.0 if keys["score"].startswith("-") else 1.0

    @abstractmethod
    def psi_and_C(self, Q: Array) -> tuple[Array, Array]: ...

    def __call__(self, Q: Array, R: Array | float = 0.0) -> tuple[Array, Array, Array]:
        (psi, C), tau = self.psi_and_C(Q), self.tau
        E = tau**2 / 2 * C + tau * Q @ psi - tau * R
        T = (E + E.T) / 2 if self.lowdin else np.tril(E + E.T) - np.diag(np.diag(E))
        return -T, tau * psi.T, tau**2 * C


class Quadrature(Coefficients):
    def __init__(self, keys: dict[str, Any]) -> None:
        super().__init__(keys)
        self.f, self.df, order = SCORES[keys["score"].lstrip("+-")]
        nodes, weights = zip(*(source_rule(s, order) for s in keys["sources"]), strict=True)
        self.c = np.array(list(itertools.product(*nodes)))
        self.c_weights = np.prod(list(itertools.product(*weights)), axis=1)
        self.z, z_weights = hermegauss(order)
        self.z_weights = z_weights / z_weights.sum()

    def psi_and_C(self, Q: Array) -> tuple[Array, Array]:
        z, wz, wc = self.z, self.z_weights, self.c_weights
        covariance = np.eye(len(Q)) - Q @ Q.T
        sd = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        mean = self.c @ Q.T
        v = mean[:, :, None] + sd[:, None] * z
        f = self.f(v)
        psi = (self.c.T * wc) @ (f @ wz) - Q.T * (wc @ (self.df(v) @ wz))
        C = np.diag(wc @ (f**2 @ wz))
        for i, j in itertools.combinations(range(len(Q)), 2):
            rho = np.clip(covariance[i, j] / (sd[i] * sd[j]), -1, 1)
            partner = rho * z[:, None] + np.sqrt(1 - rho**2) * z
            given_i = self.f(mean[:, j, None, None] + sd[j] * partner) @ wz
            C[i, j] = C[j, i] = wc @ ((f[:, i] * given_i) @ wz)
        return self.sign * psi, C
