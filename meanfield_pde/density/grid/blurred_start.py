"""The law of the start's noise S z on cells or bins, from its characteristic function."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from meanfield_pde._support.arrays import Complexes, Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import InitialLaw
from meanfield_pde.density.grid.products import add_products

_CUTOFF = 7.0  # a Gaussian of width s, and the blur, are negligible beyond _CUTOFF / s
_MODES_AT_ONCE = 1e6
_NUDGE = 1e-5


class BlurredStart:
    """S z blurred over the length `blur[i]` along axis i, keeping moments below the eighth.

    It is a Fourier series on a box that leaves out about `tail` of the mass.
    """

    def __init__(self, start: InitialLaw, blur: Floats, tail: float) -> None:
        self._S, self._shape, self._blur = start.spread, SHAPES[start.shape], blur
        cutoff = _CUTOFF / blur
        if start.shape == "gaussian":
            cutoff = np.minimum(cutoff, _CUTOFF * np.linalg.norm(np.linalg.inv(self._S), axis=1))
        # A sum of uniform terms reaches as far as all together; other tails fall at least as fast
        # as those of one term with the whole variance, and none more slowly than Laplace's.
        size = np.linalg.norm(self._S, 1 if start.shape == "uniform" else 2, axis=1)
        self.reach = min(self._shape.reach, -np.log(tail) / np.sqrt(2)) * size + _CUTOFF * blur
        counts = np.ceil(cutoff * self.reach / np.pi)
        self._omegas = [
            np.arange(-count, count + 1) * np.pi / reach
            for count, reach in zip(counts, self.reach, strict=True)
        ]
        self._omegas[0] = self._omegas[0][int(counts[0]) :]  # the law is even, so half will do
        self.modes = prod(map(len, self._omegas))

    @cached_property
    def _spectrum(self) -> Floats:
        spectrum = np.ones([len(omega) for omega in self._omegas])
        spectrum[1:] = 2
        rows = int(_MODES_AT_ONCE / spectrum[0].size) + 1
        for first in range(0, len(spectrum), rows):
            part, leading = spectrum[first : first + rows], self._omegas[0][first : first + rows]
            mesh = np.meshgrid(leading, *self._omegas[1:], indexing="ij", sparse=True)
            for omega, length in zip(mesh, self._blur, strict=True):
                part *= _blurring(omega * length)
            for column in self._S.T:
                part *= self._shape.characteristic(sum(map(np.multiply, column, mesh)))
        return spectrum

    def masses(self, edges: Sequence[Floats], mean: Floats) -> Floats:
        """The mass between the edges on each axis; the end bins take all that lies beyond."""
        first, *others = map(_bin_waves, edges, self._omegas, self.reach, mean)
        table = _contract(self._spectrum, first)
        for waves in others:
            table = _contract(table.real, waves) + 1j * _contract(table.imag, waves)
        return np.ascontiguousarray(table.real)

    def partial_means(self, edges: Floats, mean: float, rows: Floats) -> Floats:
        """E[y; x in the bin], (row, bin), for y = `rows` z and a start with one axis."""
        (omega,), (row,) = self._omegas, self._S
        at = (
            np.outer(row, omega) + _NUDGE * np.array([1, -1])[:, None, None, None] * rows[..., None]
        )
        above, below = self._shape.characteristic(at).prod(axis=2)
        slopes = (above - below) / (2 * _NUDGE) * _blurring(omega * self._blur)  # odd in ω
        return np.asarray(
            2 * _contract(slopes.T, _bin_waves(edges, omega, self.reach[0], mean)).imag
        )


def _blurring(phase: Floats) -> Floats:
    s = phase**2 / 2
    return np.asarray(np.exp(-s) * (1 + s + s**2 / 2 + s**3 / 6))


def _contract(table: Floats, waves: Complexes) -> Complexes:
    """Sum over the first axis of both."""
    out = np.zeros((*table.shape[1:], waves.shape[1]), complex)
    rows = np.ascontiguousarray(table).reshape(len(table), -1)
    add_products(rows, waves.view(float), out.view(float).reshape(rows.shape[1], -1))
    return out


def _bin_waves(edges: Floats, omega: Floats, reach: float, centre: float) -> Complexes:
    """The integral of exp(−iωx) over each bin (ω, bin), divided by the period."""
    x = np.concatenate([[-reach], np.clip(edges[1:-1] - centre, -reach, reach), [reach]])
    waves, unit = np.empty((len(omega), len(x)), complex), np.pi / reach
    waves[0], waves[1:] = np.exp(-1j * omega[0] * x), np.exp(-1j * unit * x)  # ω is evenly spaced
    np.cumprod(waves, axis=0, out=waves)
    integrals = np.diff(waves) * (1j / (2 * reach) / np.where(omega, omega, 1))[:, None]
    integrals[omega == 0] = np.diff(x) / (2 * reach)
    return np.asarray(integrals)
