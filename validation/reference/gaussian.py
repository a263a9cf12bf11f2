"""The exact solution without a penalty: given the atom, x stays N(Q u, I − QQᵀ)."""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import ndtr

from validation.reference.coefficients import Quadrature
from validation.reference.schedules import integrate, knots
from validation.reference.solution import Array, Solution, atoms_and_weights


def overlaps(keys: dict[str, Any], times: Array) -> Array:
    coefficients, Q0 = Quadrature(keys), np.array(keys["initial"]["overlap"], float)

    def rate(time: float, q: Array) -> Array:
        A, B, _ = coefficients(q.reshape(Q0.shape), time=time)
        return (A @ q.reshape(Q0.shape) + B).ravel()

    path = integrate(rate, Q0.ravel(), times, knots(keys), method="DOP853", rtol=1e-12, atol=1e-14)
    return path.reshape(-1, *Q0.shape)


def gaussian_masses(mean: Array, covariance: Array, edges: list[Array], nodes: int = 40) -> Array:
    """Gauss quadrature over each bin of the leading axes, and the exact law along the last."""
    factor, (r, w) = np.linalg.cholesky(covariance), leggauss(nodes)
    centres, weight = list(mean), np.ones(())
    for i, axis in enumerate(edges[:-1]):
        half = np.diff(axis)[:, None] / 2
        centres = [np.asarray(centre)[..., None, None] for centre in centres]
        z = (axis[:-1, None] + (r + 1) * half - centres[i]) / factor[i, i]
        density = np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * factor[i, i])
        weight = weight[..., None, None] * density * w * half
        centres = [centre + factor[j, i] * z for j, centre in enumerate(centres)]
    last = np.diff(ndtr((edges[-1] - np.asarray(centres[-1])[..., None]) / factor[-1, -1]))
    return (weight[..., None] * last).sum(tuple(range(1, 2 * len(edges) - 2, 2)))


def exact_gaussian(keys: dict[str, Any], times: Array, edges: Array, nodes: int = 40) -> Solution:
    Q, (atoms, _) = overlaps(keys, np.array(times, float)), atoms_and_weights(keys)
    k = Q.shape[1]
    mass = [
        [gaussian_masses(q @ u, np.eye(k) - q @ q.T, [edges] * k, nodes) for u in atoms] for q in Q
    ]
    return Solution(Q, np.zeros((len(Q), k, k)), np.array(mass))
