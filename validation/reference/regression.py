"""Regression's references: the stored online LASSO, the exact Gaussian, and the Gibbs density."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from validation.reference.one_row import RowSolution
from validation.reference.solution import STORED, Array

LASSO = STORED / "supervised" / "lasso.toml"


def exact_moments(tau: float, noise: float, times: Array, Q0=0.0, S0=0.0) -> tuple[Array, Array]:
    """Return Q and S without a penalty, from de/dt = −2τe + τ²(e + σ²) for e = 1 − 2Q + S."""
    times, steady = np.asarray(times, float), tau * noise**2 / (2 - tau)
    error = steady + (1 - 2 * Q0 + S0 - steady) * np.exp(-tau * (2 - tau) * times)
    Q = 1 - (1 - Q0) * np.exp(-tau * times)
    return Q, error - 1 + 2 * Q


def exact_masses(Q: Array, S: Array, u: Array, edges: Array) -> Array:
    """Return the masses (time, atom, bin) of N(Q u, S − Q²)."""
    deviation = np.sqrt(S - Q**2)[:, None, None]
    return np.diff(ndtr((edges - np.outer(Q, u)[..., None]) / deviation))


def steady_moments(tau, noise, potential, u, weights, bracket) -> tuple[float, float]:
    """Return the steady Q and S whose D lies in `bracket`, by sums over an even grid.

    The density is ∝ exp(−τ ((x − u)²/2 + potential(x))/D).
    """
    x = np.linspace(-10, 10, 40_001)

    def moments(D: float) -> tuple[float, float]:
        exponent = -tau * ((x - u[:, None]) ** 2 / 2 + potential(x)) / D
        density = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        density /= density.sum(axis=1, keepdims=True)
        return (weights * u) @ density @ x, weights @ density @ x**2

    def excess(D: float) -> float:
        Q, S = moments(D)
        return tau**2 * (1 - 2 * Q + S + noise**2) / 2 - D

    return moments(brentq(excess, *bracket, xtol=1e-12))


def cumulative_limit(tau, noise, strength, u, weights, edges) -> RowSolution:
    """Return the law that x nears under the cumulative L1, as a solution with one time.

    Where m = |u| − λ is above 0, sgn(u) x is N(m, D/τ) cut off at 0. Behind the moving threshold z
    falls off like exp(τ m z/D), and that tail is the point mass. All other x end at 0.
    """
    m, is_held = abs(u) - strength, abs(u) > strength

    def law(D: float) -> RowSolution:
        s = (D / tau) ** 0.5
        a = np.where(is_held, m, 1) / s
        peak = np.exp(-a * a / 2) / np.sqrt(2 * np.pi)
        share = is_held / (ndtr(a) + peak / a)
        size, square = (
            s * share * (a * ndtr(a) + peak),
            s * s * share * ((a * a + 1) * ndtr(a) + a * peak),
        )
        below = ndtr(np.maximum(np.outer(np.sign(u), edges), 0) / s - a[:, None])
        moments = weights * abs(u) @ size, weights @ square, strength * weights @ size
        zeros, masses = 1 - share * ndtr(a), share[:, None] * abs(np.diff(below))
        return RowSolution(
            *np.reshape(moments, (3, 1, 1, 1)), zeros[None, None], masses[None, None]
        )

    def excess(D: float) -> float:
        Q, S, *_ = law(D)
        return tau**2 * (1 - 2 * Q + S + noise**2).item() / 2 - D

    return law(brentq(excess, 1e-12, 10, xtol=1e-16))
