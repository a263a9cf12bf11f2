"""The tensor grid of one atom."""

from collections.abc import Iterable, Sequence
from copy import copy
from math import isfinite, prod

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers, largest
from meanfield_pde._support.tiles import TILE
from meanfield_pde.algorithms.equation import PenaltyGradient
from meanfield_pde.density.grid.stencils import (
    GAUSS_NODES,
    WIDTH,
    build_stencils,
    rebin,
)
from meanfield_pde.density.grid.stretching import integrate_x, stretch
from meanfield_pde.density.stops import Stopped, Unlike

# The rows of `Grid.geometry`.
FACE, PHI_BELOW, PHI_ABOVE, IS_KINK = range(4)
_NODES = (GAUSS_NODES[:, None] + 1) / 2  # as shares of a cell


def phi_beside(phi: PenaltyGradient, x: Floats) -> Floats:
    """Return φ just below and just above each x, as two rows."""
    return phi(np.concatenate(_beside(x))).reshape(2, -1)


def _beside(x: Floats) -> tuple[Floats, Floats]:
    offset = 1e-12 * (1 + abs(x))
    return x - offset, x + offset


def around(masses: Floats, axis: int) -> Floats:
    """Return a view with the shape (outer, cell, inner), whose middle axis is `axis`."""
    return masses.reshape(prod(masses.shape[:axis]), masses.shape[axis], -1)


class Axis:
    """Cells along one coordinate. Every kink of φ between the walls must be a face."""

    def __init__(
        self, faces: Floats, phi: PenaltyGradient | None = None, kinks: Iterable[float] = ()
    ) -> None:
        """`kinks` are those of a density that an earlier φ shaped."""
        self.faces, self.phi, n = faces, phi, len(faces) - 1
        self.geometry, breaks = np.zeros((4, n + 1)), [0]
        self.geometry[FACE] = faces
        for kink in phi.kinks if phi else kinks:
            if faces[0] < kink < faces[n]:
                breaks.append(int(faces.searchsorted(kink)))
                self.geometry[IS_KINK, breaks[-1]] = 1
        self.breaks = np.array([*breaks, n], np.int64)
        at_nodes: Floats = np.zeros((len(_NODES), n))
        if phi:
            nodes = faces[:-1] + (faces[1:] - faces[:-1]) * _NODES
            values = phi(x := np.concatenate([nodes.ravel(), *_beside(faces)]))
            if not isfinite(largest(values)):
                raise Stopped(f"φ is not finite at x = {x[~np.isfinite(values)][0]:.6g}")
            at_nodes = values[: nodes.size].reshape(nodes.shape)
            self.geometry[PHI_BELOW : PHI_ABOVE + 1] = values[nodes.size :].reshape(2, -1)
        self.stencils, self.integrals = build_stencils(faces, self.breaks, at_nodes)
        if phi and phi.is_cumulative:
            integrate_x(faces, self.integrals)

    def stretched(self, threshold: float) -> "Axis":
        """Return these cells of w as cells of z, to plan a new axis by or to rebin from."""
        other = copy(self)
        other.faces, other.stencils = np.empty(self.faces.shape), np.empty(self.stencils.shape)
        stretch(self.faces, self.stencils, threshold, other.faces, other.stencils)
        return other

    def moved(self, shift: float) -> "Axis":
        """Return a copy to plan a new axis by. Only its faces move, so its tables may be wrong."""
        other = copy(self)
        other.faces = self.faces + shift
        return other

    def under(self, phi: PenaltyGradient | None) -> "Axis":
        """Return these cells for a nearly equal φ. The faces follow its kinks."""
        faces, old = self.faces.copy(), self.faces[self.breaks[1:-1]]
        new = [x for x in (phi.kinks if phi else ()) if faces[0] < x < faces[-1]]
        if len(new) != len(old):
            raise Unlike
        faces[:] = np.interp(faces, faces[self.breaks], [faces[0], *new, faces[-1]])
        return Axis(faces, phi)

    def rebin(self, masses: Floats, axis: int, edges: Floats) -> Floats:
        """Move `masses`, whose `axis` lies along these cells, to the bins between `edges`."""
        moved = rebin(self.faces, self.breaks, masses.swapaxes(0, axis), edges)
        return np.ascontiguousarray(moved.swapaxes(0, axis))


class Grid:
    """The axes' tables, stacked and padded to the same whole tiles, as every kernel takes them.

    Attributes
    ----------
    shape : (axis,)
        The number of cells.
    geometry : (axis, 4, face)
        Each face's position, φ just below and just above it, and whether it is a kink.
    stencils : (axis, 5, WIDTH, face), integrals : (axis, 5, cell)
        As `build_stencils` gives them.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes, counts = tuple(axes), [len(axis.faces) - 1 for axis in axes]
        self.shape = np.array(counts, np.int64)
        size = (max(counts) // TILE + 1) * TILE
        self.geometry = np.zeros((len(axes), 4, size))
        self.stencils = np.zeros((len(axes), 5, WIDTH, size))
        self.integrals = np.zeros((len(axes), 5, size))
        for i, (axis, n) in enumerate(zip(axes, counts, strict=True)):
            self.geometry[i, :, : n + 1] = axis.geometry
            self.stencils[i, :, :, : n + 1] = axis.stencils
            self.integrals[i, :, :n] = axis.integrals

    @classmethod
    def of_cells(cls, cells: Iterable[tuple[Floats, Integers]]) -> "Grid":
        """Return the grid with these faces and breaks on each axis, and no tables for any φ."""
        return cls([Axis(faces, kinks=faces[breaks[1:-1]]) for faces, breaks in cells])

    def mirror_image(self) -> "Grid":
        return self.of_cells((-a.faces[::-1], len(a.faces) - 1 - a.breaks[::-1]) for a in self.axes)
