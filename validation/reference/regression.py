"""Regression's references: the stored online LASSO, the exact Gaussian, and the Gibbs density."""

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.special import ndtr

from validation.reference.solution import STORED, Array, Solution, true_error

LASSO = STORED / "supervised" / "lasso.toml"


def lasso_error(result: xr.Dataset) -> Array:
    """Return the distance that `tol` bounds from the solution that is stored beside `LASSO`.

    That is by Crank–Nicolson on two even grids, extrapolated. Its moments are good to 1e-6, and its
    masses to 6e-5.
    """
    with np.load(LASSO.with_suffix(".npz")) as file:
        reference = Solution(file["Q"], file["R"], file["marginal"][:, 0])
        of_second = abs(result.second_moment.values - file["second_moment"]).ravel()
    return np.maximum(true_error(result, reference), of_second)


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
