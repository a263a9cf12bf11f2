"""Integration on panels: adaptive ones for a rough function, and Gauss rules for a density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from meanfield_pde._support.arrays import Floats

# The nodes all but reach the ends: no jump can hide inside a panel, and one between two is unseen.
NODES = -np.cos(np.linspace(0, np.pi, 13)) * (1 - 1e-13)
TO_LEGENDRE = np.linalg.inv(legvander(NODES, len(NODES) - 1))

_HALVINGS = 40
_MOST_PANELS = 50_000

_POINTS = 3  # of a Gauss rule, in each panel
_FINE_NODES, _FINE_WEIGHTS = leggauss(24)  # which integrate the density itself


class Panels(NamedTuple):
    """A function's values at the `NODES` of panels, which come in no particular order."""

    centres: Floats  # (panel,)
    radii: Floats  # (panel,)
    values: Floats  # (panel, node)
    errors: Floats  # (panel,): of the integral over each, or 0 unless it stayed rough


def resolve(f: Callable[[Floats], Floats], centres: Floats, radii: Floats) -> Panels:
    """Halve the panels until f's integral over any part of one is exact to rounding."""
    done, size = [], 0.0
    for halvings in range(_HALVINGS + 1):
        x = centres[:, None] + radii[:, None] * NODES
        values = f(x.ravel()).reshape(x.shape)
        size = size or float(abs(values[abs(centres) < 4]).mean())
        errors = radii * abs(values @ TO_LEGENDRE[-2:].T).sum(axis=1)
        rough = errors > 1e-14 * size + 1e-13 * radii * abs(values).max(axis=1)
        if not rough.any() or halvings == _HALVINGS or 2 * rough.sum() > _MOST_PANELS:
            break
        done.append((centres[~rough], radii[~rough], values[~rough]))
        centres = (centres[rough, None] + radii[rough, None] * [-0.5, 0.5]).ravel()
        radii = np.repeat(radii[rough] / 2, 2)
    centres, radii, values = map(np.concatenate, zip(*done, (centres, radii, values), strict=True))
    return Panels(centres, radii, values, np.pad(errors * rough, (len(radii) - len(errors), 0)))


def gauss_rules(density: Callable[[Floats], Floats], cuts: Floats) -> tuple[Floats, Floats]:
    """Return points and weights that are exact for `density` times a quintic on each panel.

    The density may have a corner at 0. Stieltjes's procedure gives each panel's recurrence, and
    the points are the eigenvalues of its Jacobi matrix (Golub and Welsch, 1969).
    """
    low, high = cuts[:-1, None], cuts[1:, None]
    middle = np.where((low < 0) & (high > 0), 0, (low + high) / 2)
    halves = (low, middle), (middle, high)
    x = np.hstack([a + (b - a) * (_FINE_NODES + 1) / 2 for a, b in halves])
    mass = np.hstack([(b - a) * _FINE_WEIGHTS / 2 for a, b in halves]) * density(x)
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
