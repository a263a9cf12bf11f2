"""The axis of `fine_marginal`: uneven bins, so fine that lines through them draw every peak.

Their edges are the kinks of φ and multiples of powers of two, so the axes of different results
have most edges in common.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats
from meanfield_pde.storage.layout import Variables

_CHORD_ERROR = 0.005  # as a share of the density
_CUSP_BIN = 0.015  # in units of the length on which the density falls from a cusp
_FAINT = 0.1  # below this share of its peak, a density is drawn to the same absolute error
_TAIL = 1e-9
_BINS_A_DEVIATION = 4


class Cells(NamedTuple):
    """Laws on the same cells, which resolve them or at least hold their peaks."""

    faces: Floats
    masses: Floats  # (law, cell)
    kinks: Sequence[int] = ()  # the indices of the faces at which the slope may jump
    finest: float = 0.0  # the least width of a bin that would show anything new


def fine_edges(laws: Iterable[Cells]) -> Floats:
    edges, kinks = [], [np.zeros(0)]
    for cells in laws:
        faces = cells.faces
        kinks.append(faces[list(cells.kinks)])
        held = np.isfinite(wanted := _wanted_widths(cells))
        width = 2 ** np.floor(np.log2(wanted[held]))
        first, last = np.floor(faces[:-1][held] / width), np.ceil(faces[1:][held] / width)
        counts = (last - first).astype(int) + 1
        steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        edges.append(np.unique((np.repeat(first, counts) + steps) * np.repeat(width, counts)))
    if not any(map(len, edges)):
        return np.array([-1.0, 1.0])
    return all_edges([np.concatenate(edges) + 0.0, np.concatenate(kinks)])


def all_edges(axes: Sequence[Floats]) -> Floats:
    edges = np.unique(np.concatenate(axes))
    return np.asarray(edges[np.append(True, np.diff(edges) > 1e-11)])


def _wanted_widths(cells: Cells) -> Floats:
    """Return each cell's bin width, or inf without mass. A chord of length h errs by h²|P″|/8."""
    faces, masses, kinks, finest = cells
    widths, centres = np.diff(faces), (faces[1:] + faces[:-1]) / 2
    density = masses / widths
    height = np.maximum(density, _FAINT * density.max(axis=1, keepdims=True))
    slopes = np.diff(density, prepend=0, append=0) / np.diff([faces[0], *centres, faces[-1]])
    wanted = np.sqrt(8 * _CHORD_ERROR * height * widths / (abs(np.diff(slopes)) + 1e-100))
    wanted[:, 1:] = np.minimum(wanted[:, 1:], 2 * wanted[:, :-1])  # P″ passes through 0
    for kink in kinks:
        for cell, face in (kink - 1, kink - 1), (kink, kink + 1):
            at_cusp = _CUSP_BIN * height[:, cell] / (abs(slopes[:, face]) + 1e-100)
            wanted[:, cell] = np.minimum(wanted[:, cell], at_cusp)
    mean = (masses * centres).sum(axis=1, keepdims=True)
    deviation = np.sqrt(abs((masses * (centres - mean) ** 2).sum(axis=1, keepdims=True)))
    wanted = np.minimum(wanted, np.maximum(widths, deviation / _BINS_A_DEVIATION))
    below = np.cumsum(abs(masses), axis=1)
    held = (below > _TAIL) & (below[:, -1:] - below + abs(masses) > _TAIL)
    least = np.maximum(finest, widths / 64)
    return np.asarray(np.maximum(np.where(held, wanted, np.inf).min(axis=0), least))


def fine_variables(edges: Floats, masses: Floats, along: str) -> tuple[Variables, Variables]:
    """Return `fine_marginal` and its coordinates, for `masses` (along, estimate, atom, bin)."""
    variable = (along, "estimate", "atom", "fine_x"), masses / np.diff(edges)
    return {"fine_marginal": variable}, fine_coordinates(edges)


def fine_coordinates(edges: Floats) -> dict[str, Floats]:
    return {"fine_x": (edges[1:] + edges[:-1]) / 2, "fine_edge": edges}


def on_fine_edges(result: xr.Dataset, edges: Floats) -> xr.Dataset:
    """Return a result with its fine marginals on `edges`, which include its own."""
    moved = result.drop_dims(["fine_x", "fine_edge"]).assign_coords(fine_coordinates(edges))
    for name in filter(result.__contains__, ("fine_marginal", "support_marginal")):
        old = result[name].transpose(..., "fine_x")
        moved[name] = old.dims, on_finer_bins(old.values, result["fine_edge"].values, edges)
    return moved


def on_finer_bins(density: Floats, edges: Floats, finer: Floats) -> Floats:
    """Return `density` (…, bin) on bins that subdivide or extend `edges`, with each mass kept.

    Within a bin it is linear, with a slope that makes no new peak (van Leer's limiter).
    """
    if len(finer) == len(edges) or not density.size:
        return np.resize(density, (*density.shape[:-1], len(finer) - 1))
    centres, new = fine_coordinates(edges)["fine_x"], fine_coordinates(finer)["fine_x"]
    sides = np.diff(density) / np.diff(centres)
    left, right = sides[..., :-1], sides[..., 1:]
    steepest = 2 * np.minimum(abs(left), abs(right))
    steepest = np.minimum(steepest, (2 * density / np.diff(edges))[..., 1:-1]) * (left * right > 0)
    slopes = np.zeros(density.shape)
    slopes[..., 1:-1] = np.clip((left + right) / 2, -steepest, steepest)
    within = edges.searchsorted(new) - 1
    old = within.clip(0, len(centres) - 1)
    values = density[..., old] + slopes[..., old] * (new - centres[old])
    return np.asarray(values * (old == within))
