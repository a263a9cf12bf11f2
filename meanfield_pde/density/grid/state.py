"""The discrete solution at one time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.algorithms.cumulative import sum_of_steps
from meanfield_pde.algorithms.equation import LEAST_WIDTH, Equation, Moments
from meanfield_pde.density.grid.mesh import Axis, Grid, around
from meanfield_pde.density.grid.moments import atom_moments, pooled
from meanfield_pde.density.grid.stretching import move_of_phi
from meanfield_pde.density.method import Marginal

# Runs a function over the atoms, on threads or not.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class AtomLaw(Protocol):
    """What a method knows of the law of x given one atom, on one axis for each coordinate."""

    @property
    def grid(self) -> Grid: ...

    @property
    def cells(self) -> int: ...

    @property
    def pair_grids(self) -> int: ...

    def marginal(self, axis: int) -> Floats: ...

    def moments(self) -> Floats:
        """Return the moments, laid out as by `atom_moments`."""

    def mirror_image(self) -> Self:
        """Return the law of −x."""

    def on_grid(self, grid: Grid) -> Self:
        """Return this law on another grid with the same cells."""

    def blend(self, others: Sequence[Self], weights: Floats) -> Self:
        """Return this law plus so much of the way to each of the `others`, on the same cells."""

    def like(self, model: Self) -> Self:
        """Return this law on the cells of `model`."""


Law = TypeVar("Law", bound=AtomLaw)


def blended(base: Floats, others: Sequence[Floats], weights: Floats) -> Floats:
    out = (1 - weights.sum()) * base
    for other, weight in zip(others, weights.tolist(), strict=True):
        out += weight * other
    return np.asarray(out)


def marginals_of(law: AtomLaw, atoms: Integers) -> list[Marginal]:
    """Return the law's marginal along each axis, labelled with the one atom in `atoms`."""
    axes = enumerate(law.grid.axes)
    return [Marginal(atoms, a.faces, a.breaks, law.marginal(i)[None]) for i, a in axes]


class Patch(NamedTuple):
    """One atom's grid, and the probability of each of its cells."""

    grid: Grid
    masses: Floats

    @property
    def cells(self) -> int:
        return self.masses.size

    @property
    def pair_grids(self) -> int:
        return 0

    def on_bins(self, edges: Sequence[Floats]) -> Floats:
        """Return the masses on the bins between each axis's `edges`."""
        masses = self.masses
        for i, axis in reversed(list(enumerate(self.grid.axes))):  # the first needs no transposing
            masses = axis.rebin(masses, i, edges[i])
        return masses

    def marginal(self, axis: int) -> Floats:
        return np.asarray(around(self.masses, axis).sum(axis=(0, 2)))

    def moments(self) -> Floats:
        return atom_moments(self.grid.shape, self.grid.integrals, self.masses.ravel())

    def mirror_image(self) -> "Patch":
        return Patch(self.grid.mirror_image(), np.flip(self.masses).copy())

    def on_grid(self, grid: Grid) -> "Patch":
        return Patch(grid, self.masses)

    def like(self, model: "Patch") -> "Patch":
        if model.grid is self.grid:
            return self
        masses = self.masses
        for i, (old, new) in enumerate(zip(self.grid.axes, model.grid.axes, strict=True)):
            masses = masses if new is old else old.rebin(masses, i, new.faces)
        return Patch(model.grid, masses)

    def blend(self, others: Sequence["Patch"], weights: Floats) -> "Patch":
        return Patch(self.grid, blended(self.masses, [each.masses for each in others], weights))


class GridState(NamedTuple, Generic[Law]):
    time: float
    patches: Sequence[Law]
    moments: Moments
    by_atom: Floats  # (atom, k, 1 + 2k), as `atom_moments` gives them
    threshold: float = 0.0  # θ under a cumulative penalty, where the cells lie along w

    @classmethod
    def of(cls, time: float, patches: Sequence[Law], equation: Equation) -> "GridState[Law]":
        table = np.array([patch.moments() for patch in patches])
        return cls(time, patches, pooled(equation, table), table)

    def with_patches(self, patches: Sequence[Law], equation: Equation) -> "GridState[Law]":
        """Return this state with other patches. Only the new ones' moments are found again."""
        new = [atom for atom, patch in enumerate(patches) if patch is not self.patches[atom]]
        if not new:
            return self
        table = self.by_atom.copy()
        table[new] = [patches[atom].moments() for atom in new]
        return GridState(self.time, patches, pooled(equation, table), table, self.threshold)

    def under(self, equation: Equation) -> "GridState[Law] | None":
        """Return this state with the tables of the equation's φ, or None if its kinks differ."""
        kinks, patches = equation.phi.kinks if equation.phi else (), []
        for patch in self.patches:
            for axis in patch.grid.axes:
                inside = [x for x in kinks if axis.faces[0] < x < axis.faces[-1]]
                if inside != axis.faces[axis.breaks[1:-1]].tolist():
                    return None
            grid = Grid([Axis(axis.faces, equation.phi) for axis in patch.grid.axes])
            patches.append(patch.on_grid(grid))
        return self.of(self.time, patches, equation)._replace(threshold=self.threshold)

    def blend(self, time: float, others: Sequence[Self], weights: Floats) -> "GridState[Law]":
        patches = [
            law.blend([each.patches[atom] for each in others], weights)
            for atom, law in enumerate(self.patches)
        ]
        tables = zip(*((*each.moments, each.by_atom) for each in (self, *others)), strict=True)
        Q, R, second, by_atom = (blended(base, rest, weights) for base, *rest in tables)
        threshold = self.threshold + weights @ [each.threshold - self.threshold for each in others]
        return GridState(time, patches, Moments(Q, R, second), by_atom, float(threshold))

    def like(self, model: "GridState[Law]", equation: Equation) -> "GridState[Law]":
        pairs = zip(self.patches, model.patches, strict=True)
        return self.with_patches([law.like(other) for law, other in pairs], equation)

    @property
    def cells(self) -> int:
        return sum(patch.cells for patch in self.patches)

    @property
    def pair_grids(self) -> int:
        return sum(patch.pair_grids for patch in self.patches)

    def marginals(self) -> list[Sequence[Marginal]]:
        """Return the marginals, by axis and atom. Under a cumulative penalty they are of z."""
        by_atom = [marginals_of(law, np.array([atom])) for atom, law in enumerate(self.patches)]
        if self.threshold:
            return [[w._replace(faces=sum_of_steps(w.faces, self.threshold)) for (w,) in by_atom]]
        return list(zip(*by_atom, strict=True))

    def mean_and_spread(self) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of x given the atom, both (atom, k)."""
        mean = self.by_atom[:, :, 0].copy()
        squares = self.by_atom[:, :, mean.shape[1] + 1 :].diagonal(axis1=1, axis2=2)
        return mean, np.sqrt(abs(squares - mean**2))

    def travel_within_threshold(self, later: "GridState[Law]") -> float:
        """Return the largest move of φ's mean to a state on the same cells, in its deviations."""
        travel, both = 0.0, self.threshold and later.threshold
        for law, moved in zip(self.patches, later.patches, strict=True) if both else ():
            masses = cast(Patch, law).masses, cast(Patch, moved).masses
            move, spread = move_of_phi(law.grid.axes[0].faces, *masses)
            travel = max(travel, move / (spread + LEAST_WIDTH))
        return travel

    def squares_beyond(self, radius: float) -> Floats:
        out = np.zeros(self.by_atom.shape[:2])
        for atom, patch in enumerate(self.patches):
            for i, axis in enumerate(patch.grid.axes):
                x = (axis.faces[1:] + axis.faces[:-1]) / 2
                out[atom, i] = patch.marginal(i) @ (x**2 * (abs(x) > radius))
        return out
