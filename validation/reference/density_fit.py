"""A smooth density from a fine histogram: the best that we found to do with particles.

The logarithm is a polynomial plus terms in |x| for the cusp, fitted by maximum likelihood. So
the fit keeps the sample's moments, of which the lowest are far better than random.
"""

import numpy as np

from validation.reference.solution import Array


def log_polynomial(mass: Array, edges: Array, degree: int, cusps: int) -> Array:
    """The fitted masses (…, bin), with the terms |x| x^r for r < `cusps`."""
    x = (edges[1:] + edges[:-1]) / 2
    fitted = [_fit(own, x, degree, cusps) for own in mass.reshape(-1, len(x))]
    return np.reshape(fitted, mass.shape)


def _fit(mass: Array, x: Array, degree: int, cusps: int) -> Array:
    seen, out = np.flatnonzero(mass), np.zeros(len(x))
    if len(seen) <= 2 * (degree + cusps):
        return mass
    near = slice(max(seen[0] - 2, 0), seen[-1] + 3)
    x, mass = x[near], mass[near]
    mean = np.average(x, weights=mass)
    z = (x - mean) / np.average((x - mean) ** 2, weights=mass) ** 0.5
    terms = [z**r for r in range(degree + 1)]
    if mass[x < 0].any() and mass[x > 0].any():
        terms += [abs(x) * z**r for r in range(cusps)]
    basis = np.linalg.qr(np.transpose(terms)).Q

    def likelihood(log: Array) -> float:
        return mass @ log - np.exp(np.minimum(log, 50)).sum()

    log = np.log(mass.sum() / np.exp(-z * z / 2).sum()) - z * z / 2
    for _ in range(100):  # Newton's method, damped
        model = np.exp(log)
        slope = (mass - model) @ basis
        step = np.linalg.solve(basis.T * (model + 1e-12) @ basis, slope)
        if slope @ step < 1e-9:
            break
        change, before = basis @ step, likelihood(log)
        while likelihood(log + change) < before:
            change /= 2
        log = log + change
    out[near] = np.exp(log)
    return out
