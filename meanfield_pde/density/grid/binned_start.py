"""The start itself on the output bins, for an output at t = 0."""

from functools import partial, reduce
from itertools import pairwise

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.shapes import SHAPES
from meanfield_pde.algorithms.equation import InitialLaw
from meanfield_pde.density.grid.blurred_start import BlurredStart
from meanfield_pde.density.grid.marginals import weighted_distance
from meanfield_pde.density.method import Marginal

_MOST_MODES = 3e7
_SMOOTH_CELLS = 64
_LATTICE = 4001  # odd, so that a cell is centred on 0


def start_marginals(start: InitialLaw) -> list[list[Marginal]]:
    """For each axis and atom. Unless the noise is normal, its terms are convolved on a lattice."""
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
    """The masses (atom, bin, ...) and their error.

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
    """By Green's theorem, the area with x ≤ a and y ≤ b is ∮ min(x, a) d min(y, b)."""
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
