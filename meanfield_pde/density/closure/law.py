"""What a closure keeps of the law of x given one atom."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Booleans, Floats, off_diagonal
from meanfield_pde.density.closure.lines import tabulate
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.density.grid.state import Patch, blended

Pair = tuple[int, int]  # in increasing order

CRUDE_INTERACTION = -1.0  # the factor of the pairs' interaction under a `Weakening`
# With no grids at all, a bend may be wrong by more than its size. It is then weakened by so many
# times less than that, and the distance counts so many times over.
MARGIN_WITHOUT_GRIDS = 2.5
# A law that is not normal ties three estimates together in ways that the interaction does not know.
# So the bends on grids are weakened too, by this times a power of the pair's correlation with the
# others: the first if the start has such ties, and else the second, as a penalty makes none itself.
_ON_GRIDS = 0.9


def uncertain_share(correlation: Floats) -> Floats:
    """Return the share by which a bend that follows its equation may be wrong."""
    return 0.6 + 6 * correlation**2


class Weakening(NamedTuple):
    """The cruder closure, whose distance from the closure in use estimates that one's error.

    A closure leaves out terms of the size of the last ones that it keeps. So the cruder one gets
    those wrong on purpose: it reverses the interaction on the pairs' grids, and weakens the bends
    of the pairs that have none. It is solved in full, so that the dynamics magnify or forget the
    difference as they do the error. Its constants leave a margin on the problems they were fit to.
    """

    margin: float
    had_rough_start: bool

    def shares(self, correlation: Floats, has_grid: Booleans) -> Floats:
        """Return the share that is taken off each bend, (i, l)."""
        squares = correlation**2 * off_diagonal(len(correlation))
        with_others = np.sqrt(abs(squares.sum(axis=0) + squares.sum(axis=1)[:, None] - 2 * squares))
        on_grids = _ON_GRIDS * with_others ** (1 if self.had_rough_start else 2)
        without_grids = uncertain_share(correlation) / self.margin
        return np.minimum(np.where(has_grid, on_grids, without_grids), 1)


def split(values: Floats, k: int) -> tuple[Floats, Floats]:
    """Return views of the lines and of the covariance, which lie end to end in `values`."""
    return values[: -k * k].reshape(k, k, -1), values[-k * k :].reshape(k, k)


class ReducedLaw(NamedTuple):
    """The marginals, bends and covariance, and the joint laws of the pairs that have a grid.

    A pair's grid is the product of the two marginals' axes.
    """

    grid: Grid
    values: Floats  # for `split`
    pairs: Mapping[Pair, Patch]
    weakening: Weakening | None = None  # in the cruder closure only

    @classmethod
    def of(
        cls, grid: Grid, lines: Sequence[Floats], covariance: Floats, pairs: Mapping[Pair, Floats]
    ) -> "ReducedLaw":
        """Return the law with these lines (l, cell) along each axis, and these pairs' masses."""
        padded = np.zeros((*covariance.shape, grid.geometry.shape[2]))
        for out, given in zip(padded, lines, strict=True):
            out[:, : given.shape[1]] = given
        return cls(grid, np.append(padded, covariance), {}).with_pairs(pairs)

    @property
    def cells(self) -> int:
        shape = self.grid.shape.tolist()
        return sum(shape) * len(shape) + sum(patch.cells for patch in self.pairs.values())

    @property
    def pair_grids(self) -> int:
        return len(self.pairs)

    @property
    def covariance(self) -> Floats:
        k = len(self.grid.axes)
        return self.values[-k * k :].reshape(k, k)

    @property
    def correlation(self) -> Floats:
        spread = np.sqrt(self.covariance.diagonal())
        return np.asarray(self.covariance / (spread * spread[:, None]))

    @property
    def padded_lines(self) -> Floats:
        return split(self.values, len(self.grid.axes))[0]

    def lines(self, axis: int) -> Floats:
        return self.padded_lines[axis, :, : self.grid.shape[axis]]

    def marginal(self, axis: int) -> Floats:
        return np.asarray(self.padded_lines[axis, axis, : self.grid.shape[axis]])

    def moments(self) -> Floats:
        return self.tabulated()[1]

    def tabulated(self) -> tuple[Floats, Floats]:
        """Return the arrays that the module `lines` calls `linear` and `table`."""
        grid, (k, _, size) = self.grid, self.grid.integrals.shape
        out = np.empty((k, size)), np.empty((k, 1 + 2 * k))
        views, work = split(self.values.copy(), k), np.empty((1, size))
        tabulate(grid.stencils, grid.integrals, self.bend_weights(), *views, work, *out)
        return out

    def mirror_image(self) -> "ReducedLaw":
        signs = 2 * np.eye(len(self.grid.axes)) - 1
        lines = [self.lines(i)[:, ::-1] * sign[:, None] for i, sign in enumerate(signs)]
        pairs = {pair: np.flip(patch.masses).copy() for pair, patch in self.pairs.items()}
        image = self.of(self.grid.mirror_image(), lines, self.covariance, pairs)
        return image._replace(weakening=self.weakening)

    def on_grid(self, grid: Grid) -> "ReducedLaw":
        pairs = {pair: patch.masses for pair, patch in self.pairs.items()}
        return self._replace(grid=grid, pairs={}).with_pairs(pairs)

    def blend(self, others: Sequence["ReducedLaw"], weights: Floats) -> "ReducedLaw":
        pairs = {
            pair: patch.blend([each.pairs[pair] for each in others], weights)
            for pair, patch in self.pairs.items()
        }
        values = blended(self.values, [each.values for each in others], weights)
        return self._replace(values=values, pairs=pairs)

    def like(self, model: "ReducedLaw") -> "ReducedLaw":
        """Return this law on the cells of `model`. It borrows the pairs that only `model` has."""
        axes = zip(self.grid.axes, model.grid.axes, strict=True)
        law = self.on_axes({i: new for i, (old, new) in enumerate(axes) if new is not old})
        pairs = {pair: law.pairs.get(pair, theirs) for pair, theirs in model.pairs.items()}
        return law._replace(pairs=pairs)

    def with_pairs(self, masses: Mapping[Pair, Floats]) -> "ReducedLaw":
        """Return this law with grids for these pairs too."""
        axes = self.grid.axes
        new = {(i, j): Patch(Grid([axes[i], axes[j]]), each) for (i, j), each in masses.items()}
        return self._replace(pairs=dict(sorted({**self.pairs, **new}.items())))

    def on_axes(self, new: Mapping[int, Axis]) -> "ReducedLaw":
        """Return this law with some axes replaced, and all along them moved conservatively."""
        old, kept, moved = self.grid.axes, {}, {}
        grid = Grid([new.get(i, axis) for i, axis in enumerate(old)])
        k, _, size = grid.integrals.shape
        values = np.zeros(k * k * (size + 1))
        (lines, S), (before, covariance) = split(values, k), split(self.values, k)
        lines[..., : before.shape[2]], S[:] = before[..., :size], covariance
        for i, axis in new.items():
            rebinned = old[i].rebin(before[i, :, : len(old[i].faces) - 1].T, 0, axis.faces)
            lines[i, :, : len(rebinned)], lines[i, :, len(rebinned) :] = rebinned.T, 0
        for pair, patch in self.pairs.items():
            masses = patch.masses
            for side, i in enumerate(pair):
                masses = old[i].rebin(masses, side, new[i].faces) if i in new else masses
            if masses is patch.masses:
                kept[pair] = patch
            else:
                moved[pair] = masses
        law = ReducedLaw(grid, values, kept, self.weakening)
        return law.with_pairs(moved) if moved else law

    def bend_weights(self) -> Floats:
        """Return the share of each bend that acts on the other unknowns, (i, l)."""
        weights = off_diagonal(len(self.grid.axes))
        if self.weakening:
            return weights * (1 - self.weakening.shares(self.correlation, self.has_grid()))
        return weights

    def has_grid(self) -> Booleans:
        """Return whether each pair (i, l) has a grid."""
        out = np.zeros((len(self.grid.axes),) * 2, bool)
        for i, j in self.pairs:
            out[i, j] = out[j, i] = True
        return out
