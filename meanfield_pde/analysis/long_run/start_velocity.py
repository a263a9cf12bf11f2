"""dQ/dt under a penalty, at the first instant of a start with the overlaps Q.

    dQ/dt = A Q + B − c ∘ E[φ(x) uᵀ]        x = Q u + (I − QQᵀ)^½ z

Q does not fix this at later times, when the density has another shape. Given u, each expectation is
φ smoothed by the noise, and so a product in Fourier space.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import Moments
from meanfield_pde.algorithms.fokker_planck import FokkerPlanck
from meanfield_pde.equilibrium.gibbs import GibbsFamily
from meanfield_pde.model.problem import Problem
from meanfield_pde.model.start import noise_root

_SPACING, _SUBCELLS = 0.02, 32  # of the samples of φ, each a mean, since φ may jump
_NOISE_REACH = 12.0
_SHIFT = 1e-5  # of a frequency, for a central difference


class StartVelocity:
    def __init__(self, problem: Problem) -> None:
        self._equation, self._family = FokkerPlanck(problem), GibbsFamily(problem)
        self._characteristic = SHAPES[problem.initial.shape].characteristic
        count = 2 * next_fast_len(int((problem.prior.reach + _NOISE_REACH) / _SPACING))
        self._x = _SPACING * (np.arange(count) - count // 2)
        within = _SPACING * ((np.arange(_SUBCELLS) + 0.5) / _SUBCELLS - 0.5)
        assert self._equation.phi is not None
        phi = self._equation.phi((self._x[:, None] + within).ravel()).reshape(count, -1)
        self._omega = 2 * np.pi * np.fft.rfftfreq(count, _SPACING)
        self._spectrum = np.fft.rfft(phi.mean(axis=1))
        self._atoms: dict[bytes, tuple[Floats, Floats]] = {}

    def __call__(self, time: float, Q: Floats, estimate: int) -> Floats:
        """Return the estimate's row (p,) of dQ/dt, or NaN if no start has these overlaps."""
        if np.linalg.norm(Q, 2) > 1 + 1e-12:
            return np.full(Q.shape[1], np.nan)
        k, spread = len(Q), noise_root(Q)
        pushes = np.array([self._push(Q[j], spread[j]) for j in range(k)])  # E[φ(x) uᵀ]
        R = Q @ pushes.T
        # The row of A needs only this row and this column of R.
        for i, j in {pair for m in range(k) for pair in ((estimate, m), (m, estimate))}:
            R[i, j] += self._with_noise(spread[i], Q[j], spread[j])
        A, B, _, weight = self._equation.coefficients(time, Moments(Q, R, np.eye(k)))
        return np.asarray((A @ Q + B - weight[:, None] * pushes)[estimate])

    def _push(self, overlap: Floats, noise: Floats) -> Floats:
        """Return E[u φ(overlap·u + noise·z)]."""
        u, weighted = self._smoothed(overlap, self._transform(np.outer(noise, self._omega)))
        return np.asarray(weighted @ u)

    def _with_noise(self, other: Floats, overlap: Floats, noise: Floats) -> float:
        """Return E[other·z φ(overlap·u + noise·z)]."""
        omega, shift = np.outer(noise, self._omega), _SHIFT * other[:, None]
        slope = (self._transform(omega + shift) - self._transform(omega - shift)) / (2 * _SHIFT)
        return float(self._smoothed(overlap, -1j * slope)[1].sum())

    def _transform(self, frequencies: Floats) -> Floats:
        return np.asarray(self._characteristic(frequencies).prod(axis=0))

    def _smoothed(self, overlap: Floats, kernel: NDArray[Any]) -> tuple[Floats, Floats]:
        """Return atoms for the law of overlap·u, and their weights times the smoothed φ."""
        if (key := overlap.tobytes()) not in self._atoms:
            self._atoms[key] = self._family.atoms(overlap)[:2]
        u, weights = self._atoms[key]
        return u, weights * np.interp(u @ overlap, self._x, np.fft.irfft(self._spectrum * kernel))
