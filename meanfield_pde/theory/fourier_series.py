"""The Fourier series of a function that is neither periodic nor known to be smooth."""

from collections.abc import Callable
from math import erfc

import numpy as np
from numpy.polynomial.legendre import legvander

from meanfield_pde._arrays import Complexes, Floats

MODES = 2048
TAPER = 0.5  # the width of the Gaussian that blends one period into the next
_OVERHANG = 8 * TAPER  # how far past half a period the function is read

_CELLS = 2 * MODES
_TAYLOR_TERMS = 22  # of exp(iθ) for |θ| ≤ π/2, to rounding
_HALVINGS = 40
_MOST_PANELS = 50_000

# The nodes include both ends, so that no jump can hide between two panels.
_NODES = -np.cos(np.linspace(0, np.pi, 13))
_TO_LEGENDRE = np.linalg.inv(legvander(_NODES, len(_NODES) - 1))


def soft_step(z: Floats) -> Floats:
    """The normal tail probability: a step from 1 to 0 whose own spectrum is Gaussian."""
    step = (z < 0).astype(float)
    near = abs(z) < 9
    step[near] = np.fromiter(map(erfc, (z[near] / np.sqrt(2)).tolist()), float) / 2
    return step


def fourier_series(f: Callable[[Floats], Floats], reach: float) -> tuple[Complexes, float]:
    """Coefficients a with f(v) = Re Σ_m a_m exp(iπ m v / reach) for v well inside ±reach.

    Also returns the error of the quadrature behind them.
    """
    width = 2 * reach / _CELLS
    last = int((reach + _OVERHANG) / width)
    v, terms, error = _adaptive_rule(f, width * np.arange(-last, last + 1), width / 2)
    terms *= soft_step((abs(v) - reach) / TAPER) / reach

    # The nodes are uneven, so expand each exponential about the nearest point of an even grid.
    cell = np.rint(v / width).astype(int)
    offset, phase = v / width - cell, -2j * np.pi * np.arange(MODES) / _CELLS
    cell %= _CELLS
    series, factor = np.zeros(MODES, complex), np.ones(MODES, complex)
    for order in range(1, _TAYLOR_TERMS + 1):
        series += factor * np.fft.rfft(np.bincount(cell, terms, _CELLS))[:MODES]
        terms *= offset
        factor *= phase / order
    series[0] /= 2
    return series, error


def _adaptive_rule(
    f: Callable[[Floats], Floats], centres: Floats, radius: float
) -> tuple[Floats, Floats, float]:
    """Nodes, weights times values, and the error left, from halving the panels that are rough."""
    nodes, terms, size = [], [], 0.0
    for halvings in range(_HALVINGS + 1):
        v = centres[:, None] + radius * _NODES
        values = f(v.ravel()).reshape(v.shape)
        size = size or float(abs(values).mean())
        errors = radius * abs(values @ _TO_LEGENDRE[-2:].T).sum(axis=1)
        rough = errors > 1e-14 * size
        if halvings == _HALVINGS or 2 * rough.sum() > _MOST_PANELS:
            rough[:] = False
        nodes.append(v[~rough].ravel())
        terms.append((values[~rough] * (2 * radius * _TO_LEGENDRE[0])).ravel())
        if not rough.any():
            break
        radius /= 2
        centres = (centres[rough, None] + [-radius, radius]).ravel()
    return np.concatenate(nodes), np.concatenate(terms), float(errors[errors > 1e-14 * size].sum())
