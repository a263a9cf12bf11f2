"""The discrete solution at one time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.grid.mesh import Axis, Grid, around
from meanfield_pde.density.grid.moments import atom_moments, pooled
from meanfield_pde.density.method import Marginal
from meanfield_pde.equations.protocol import Equation, Moments

# Runs a function over the atoms, on threads or not.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Patch(NamedTuple):
    """One atom's grid, and the probability of each of its cells."""

    grid: Grid
    masses: Floats

    def on_bins(self, edges: Floats) -> Floats:
        masses = self.masses
        for i, axis in enumerate(self.grid.axes):
            masses = axis.rebin(masses, i, edges)
        return masses

    def marginal(self, axis: int) -> Floats:
        return np.asarray(around(self.masses, axis).sum(axis=(0, 2)))

    def marginals(self, atoms: Integers) -> list[Marginal]:
        """Along each axis, as those of the one atom in `atoms`."""
        axes = enumerate(self.grid.axes)
        return [Marginal(atoms, a.faces, a.breaks, self.marginal(i)[None]) for i, a in axes]

    def mirror_image(self) -> "Patch":
        """The law of −x."""
        cells = [(-a.faces[::-1], len(a.faces) - 1 - a.breaks[::-1]) for a in self.grid.axes]
        return self.on_cells(cells, np.flip(self.masses).copy())

    @classmethod
    def on_cells(cls, cells: Sequence[tuple[Floats, Integers]], masses: Floats) -> "Patch":
        """From the faces and the breaks of each axis, with no tables for any φ."""
        return cls(Grid([Axis(x, kinks=x[breaks[1:-1]]) for x, breaks in cells]), masses)


class GridState(NamedTuple):
    time: float
    patches: Sequence[Patch]
    moments: Moments
    by_atom: Floats  # (atom, k, 1 + 2k), as `atom_moments` gives them

    @classmethod
    def of(cls, time: float, patches: Sequence[Patch], equation: Equation) -> "GridState":
        table = np.array([atom_moments(g.shape, g.integrals, m.ravel()) for g, m in patches])
        return cls(time, patches, pooled(equation, table), table)

    def under(self, equation: Equation) -> "GridState | None":
        """On the same cells, with the tables of this equation's φ; None if its kinks are others."""
        kinks, patches = equation.phi.kinks if equation.phi else (), []
        for grid, masses in self.patches:
            for axis in grid.axes:
                inside = [x for x in kinks if axis.faces[0] < x < axis.faces[-1]]
                if inside != axis.faces[axis.breaks[1:-1]].tolist():
                    return None
            patches.append(Patch(Grid([Axis(a.faces, equation.phi) for a in grid.axes]), masses))
        return self.of(self.time, patches, equation)

    @property
    def cells(self) -> int:
        return sum(patch.masses.size for patch in self.patches)

    def mean_and_spread(self) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of x given the atom, both (atom, k)."""
        mean = self.by_atom[:, :, 0].copy()
        squares = self.by_atom[:, :, mean.shape[1] + 1 :].diagonal(axis1=1, axis2=2)
        return mean, np.sqrt(abs(squares - mean**2))

    def squares_beyond(self, radius: float) -> Floats:
        out = np.zeros(self.by_atom.shape[:2])
        for atom, (grid, masses) in enumerate(self.patches):
            for i, axis in enumerate(grid.axes):
                x = (axis.faces[1:] + axis.faces[:-1]) / 2
                out[atom, i] = (np.moveaxis(masses, i, -1) @ (x**2 * (abs(x) > radius))).sum()
        return out
