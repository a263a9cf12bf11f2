"""The masses of the start x = mean + S z on cells or bins: exact, or from a Fourier series."""

from collections.abc import Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise
from math import prod

import numpy as np

from meanfield_pde._support.arrays import Complexes, Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import InitialLaw
from meanfield_pde.density.grid.marginals import weighted_distance
from meanfield_pde.density.grid.products import add_products
from meanfield_pde.density.method import Marginal

_CUTOFF = 7.0  # a Gaussian of width s, and the blur, are negligible beyond _CUTOFF / s
_MODES_AT_ONCE = 1e6
_STEP = 1e-5  # of a central difference

_MOST_MODES = 3e7
_SMOOTH_CELLS = 64
_LATTICE = 4001  # odd, so that a cell is centred on 0


class BlurredStart:
    """The law of S z, blurred over `blur[i]` along axis i so as to keep moments below the eighth.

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
        """Return the masses between each axis's edges. The end bins take all that lies beyond."""
        first, *others = map(_bin_waves, edges, self._omegas, self.reach, mean)
        table = _contract(self._spectrum, first)
        for waves in others:
            table = _contract(table.real, waves) + 1j * _contract(table.imag, waves)
        return np.ascontiguousarray(table.real)

    def partial_means(self, edges: Floats, mean: float, rows: Floats) -> Floats:
        """Return E[y; x in the bin], (row, bin), for y = `rows` z and a start with one axis."""
        (omega,), (row,) = self._omegas, self._S
        at, step = np.outer(row, omega), _STEP * rows[..., None]
        above, below = self._shape.characteristic(np.array([at + step, at - step])).prod(axis=2)
        slopes = (above - below) / (2 * _STEP) * _blurring(omega * self._blur)  # odd in ω
        return 2 * _contract(slopes.T, _bin_waves(edges, omega, self.reach[0], mean)).imag


def _blurring(phase: Floats) -> Floats:
    s = phase**2 / 2
    return np.asarray(np.exp(-s) * (1 + s + s**2 / 2 + s**3 / 6))


def _contract(table: Floats, waves: Complexes) -> Complexes:
    """Return the products of a table and the waves, summed over the first axis of both."""
    out = np.zeros((*table.shape[1:], waves.shape[1]), complex)
    rows = np.ascontiguousarray(table).reshape(len(table), -1)
    add_products(rows, waves.view(float), out.view(float).reshape(rows.shape[1], -1))
    return out


def _bin_waves(edges: Floats, omega: Floats, reach: float, centre: float) -> Complexes:
    """Return the integral of exp(−iωx) over each bin (ω, bin), divided by the period."""
    x = np.concatenate([[-reach], np.clip(edges[1:-1] - centre, -reach, reach), [reach]])
    waves, unit = np.empty((len(omega), len(x)), complex), np.pi / reach
    waves[0], waves[1:] = np.exp(-1j * omega[0] * x), np.exp(-1j * unit * x)  # ω is evenly spaced
    np.cumprod(waves, axis=0, out=waves)
    integrals = np.diff(waves) * (1j / (2 * reach) / np.where(omega, omega, 1))[:, None]
    integrals[omega == 0] = np.diff(x) / (2 * reach)
    return np.asarray(integrals)


def start_marginals(start: InitialLaw) -> list[list[Marginal]]:
    """Return the marginals by axis and atom. Terms that are not normal are convolved on cells."""
    shape, is_normal, out = SHAPES[start.shape], start.shape == "gaussian", []
    cells, breaks = (_SMOOTH_CELLS, np.array([0, _SMOOTH_CELLS])) if is_normal else (_LATTICE, None)
    for means, row in zip(start.means.T, abs(start.spread), strict=True):
        scales = [np.linalg.norm(row)] if is_normal else row[row > 1e-9 * row.max()]
        faces = np.linspace(-1, 1, cells + 1) * shape.reach * sum(scales)
        terms = (np.diff(shape.distribution(faces / scale)) for scale in scales)
        masses = reduce(partial(np.convolve, mode="same"), terms)[None]
        out.append(
            [Marginal(np.array([a]), faces + m, breaks, masses) for a, m in enumerate(means)]
        )
    return out


def start_on_bins(
    start: InitialLaw, weights: Floats, edges: Floats, tol: float
) -> tuple[Floats, float]:
    """Return the start's masses (atom, bin, ...) and their error, for an output at t = 0.

    They are exact where there is a formula; otherwise the blur is halved until it no longer shows.
    """
    means, S, k = start.means, start.spread, len(start.spread)
    widths = np.linalg.norm(S, axis=1)
    is_square = S.shape == (k, k)
    if is_square and np.allclose(S / widths[:, None], np.eye(k), rtol=0, atol=1e-10):
        below = SHAPES[start.shape].distribution((edges - means[..., None]) / widths[:, None])
        return np.array([reduce(np.multiply.outer, np.diff(b)) for b in below]), 0.0
    if is_square and start.shape == "uniform" and k == 2:
        return np.array([_parallelogram(S, mean, edges) for mean in means]), 0.0

    def blurred(law: BlurredStart) -> Floats:
        return np.array([law.masses([edges] * k, mean) for mean in means])

    blur, tail, error = widths / 2, max(min(tol, 1e-3) / 100, 1e-14), np.inf
    masses = blurred(BlurredStart(start, blur, tail))
    while error > tol and (law := BlurredStart(start, blur / 2, tail)).modes < _MOST_MODES:
        blur, masses, rougher = blur / 2, blurred(law), masses
        error = weighted_distance(masses, rougher, weights)
    return masses, max(error, tail)


def _parallelogram(S: Floats, mean: Floats, edges: Floats) -> Floats:
    """Return a uniform start's masses: its area with x ≤ a, y ≤ b is ∮ min(x, a) d min(y, b)."""
    corners = mean + np.sqrt(3) * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) @ S.T
    a, b = (np.clip(edges, side.min(), side.max()) for side in corners.T)
    a, area = a[:, None], np.zeros((len(edges), len(edges)))
    for (x0, y0), (x1, y1) in pairwise(corners):
        # The part of this side with y ≤ b runs from x_from to x_to.
        y_from, y_to = np.minimum(y0, b), np.minimum(y1, b)
        x_from, x_to = (x0 + (y - y0) / (y1 - y0 or 1) * (x1 - x0) for y in (y_from, y_to))
        low, high = np.minimum(x_from, x_to), np.maximum(x_from, x_to)
        left = np.clip(a, low, high) - low
        mean_gap = left**2 / (2 * np.maximum(high - low, 1e-300)) + np.maximum(a - high, 0)
        area += (y_to - y_from) * (a - mean_gap)
    return np.asarray(np.diff(np.diff(area, axis=0), axis=1) / area[-1, -1])
