"""Composite Gauss rules for a probability density."""

from collections.abc import Callable

import numpy as np

from meanfield_pde._support.arrays import Floats

_POINTS = 3
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)


def gauss_rules(density: Callable[[Floats], Floats], cuts: Floats) -> tuple[Floats, Floats]:
    """Points and weights that are exact for `density` times a quintic on each panel.

    The density may have a corner at 0. Stieltjes's procedure gives each panel's recurrence, and
    the points are the eigenvalues of its Jacobi matrix (Golub and Welsch, 1969).
    """
    low, high = cuts[:-1, None], cuts[1:, None]
    middle = np.where((low < 0) & (high > 0), 0, (low + high) / 2)
    halves = (low, middle), (middle, high)
    x = np.hstack([a + (b - a) * (_NODES + 1) / 2 for a, b in halves])
    mass = np.hstack([(b - a) * _WEIGHTS / 2 for a, b in halves]) * density(x)
    total = mass.sum(1, keepdims=True)
    jacobi = np.zeros((len(x), _POINTS + 1, _POINTS + 1))
    before, now = np.zeros_like(x), np.sqrt(mass / total)
    for j in range(_POINTS):
        jacobi[:, j, j] = (x * now**2).sum(1)
        after = (x - jacobi[:, j, j, None]) * now - jacobi[:, j, j - 1, None] * before
        jacobi[:, j + 1, j] = np.linalg.norm(after, axis=1)
        before, now = now, after / jacobi[:, j + 1, j, None]
    points, vectors = np.linalg.eigh(jacobi[:, :-1, :-1])
    return points.ravel(), (total * vectors[:, 0] ** 2).ravel()
