"""Piecewise polynomial interpolation of a function whose rough places are not known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from meanfield_pde._support.arrays import Floats

# The nodes all but reach the ends: no jump can hide inside a panel, and one between two is unseen.
NODES = -np.cos(np.linspace(0, np.pi, 13)) * (1 - 1e-13)
TO_LEGENDRE = np.linalg.inv(legvander(NODES, len(NODES) - 1))

_HALVINGS = 40
_MOST_PANELS = 50_000


class Panels(NamedTuple):
    """In no particular order."""

    centres: Floats  # (panel,)
    radii: Floats  # (panel,)
    values: Floats  # (panel, node)
    error: float  # of the integral over the panels that stayed rough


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
    return Panels(centres, radii, values, float(errors[rough].sum()))
