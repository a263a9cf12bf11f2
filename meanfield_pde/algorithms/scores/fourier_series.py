"""The Fourier series of a function that is neither periodic nor known to be smooth."""

from collections.abc import Callable
from math import erfc

import numpy as np

from meanfield_pde._support.arrays import Complexes, Floats
from meanfield_pde._support.quadrature import NODES, TO_LEGENDRE, resolve

MODES = 2048
TAPER = 0.5  # the width of the Gaussian that blends one period into the next
_OVERHANG = 8 * TAPER  # how far past half a period the function is read

_CELLS = 2 * MODES
_TAYLOR_TERMS = 22  # of exp(iθ) for |θ| ≤ π/2, to rounding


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
    centres = np.linspace(-last * width, last * width, 2 * last + 1)
    panels = resolve(f, centres, np.full_like(centres, width / 2))
    v = (panels.centres[:, None] + np.outer(panels.radii, NODES)).ravel()
    terms = (panels.values * np.outer(panels.radii, 2 * TO_LEGENDRE[0])).ravel()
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
    return series, panels.error
