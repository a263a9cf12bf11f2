"""Which nodes a run takes: those that the runs before it show to matter.

A node's size is by how much it corrects the law at its u, in the measure of `tol`. Times the
mass under its basis function, that is what leaving it out would cost. The size of a node that was
never solved for is predicted from those on the level before.
"""

from collections.abc import Iterator

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.ladder import ORDER
from meanfield_pde.density.mixture.basis import END, FIRST, Node, stride
from meanfield_pde.density.mixture.nodes import EveryRow, Integrals, Nodes, SparseGrid, with_signs
from meanfield_pde.density.stops import OverBudget
from meanfield_pde.model.row_laws import MatrixRows, RowLaw

# By the axes of a grid. A discrete law may take more, since its rows leave no error at all.
_MOST_ATOMS, _MOST_ROWS = {1: 600, 2: 300, 3: 100}, {1: 2500, 2: 400, 3: 100}
_TARGET = 0.08  # for the cost of all that is left out, at resolution 1
_NOISE = 0.02  # the size that the grids' error gives a node, at resolution 1
_FALL = 6  # of the size from one level to the next; 16 where the law is smooth
_FIRST_FALL = 3  # that fall, before any run has shown the sizes
_SECOND_NEIGHBOUR = 3  # says so much less about a node than the first
_TOLERATED = 2  # times the target, before a run is made again
_LARGEST_SIZE = 2.0
_CORRELATION = 0.1  # of one column of a matrix with a basis function of another
_FIRST_ATOMS = 10  # for one source, while all is guesswork
_LEAST_GAIN = 2.5  # from one resolution to the next, so that their distance shows the error
# For a light node's cells. On coarser ones its quantiles ring, and that asks for ever more nodes.
_LEAST_FINENESS, _LEAST_RESOLUTION = 0.7, 1.25
_HEAVY = 0.05  # the importance from which a node's cells are finer than the run's


def importance_of(nodes: Nodes) -> Floats:
    """Return each atom's share in the error."""
    # A light node still stands for the tail, and a weight may be small by cancellation.
    importance = abs(nodes.weights) + 0.2 / len(nodes.weights)
    return np.asarray(importance / importance.sum())


class NodeChoice:
    """The choice of nodes in one solve. It keeps those of a `start`, and learns from each run."""

    def __init__(
        self,
        law: RowLaw,
        integrals: Integrals,
        overlap: Floats,
        tol: float,
        *,
        axes: int,
        linear: bool,
        folded: bool,
        start: Nodes | None = None,
        aim: float | None = None,
    ) -> None:
        """`overlap` is Q₀, and most of a node's grids have so many `axes`.

        If the law's quantiles are `linear` in u, level 1 is exact. An `aim` is the cost to leave
        out in runs whose moments alone are wanted.
        """
        self._aim = aim
        self._integrals, self._linear, self._folded = integrals, linear, folded
        self._axes, self._most, self._tol = axes, _MOST_ATOMS[axes], tol
        self._first_level: set[Node] = {(), *(((i, FIRST),) for i in range(overlap.shape[1]))}
        self._base = self._first_level
        self._sizes: dict[Node, float] = {
            ((axis, FIRST),): min(3 * size, _LARGEST_SIZE)
            for axis, size in enumerate(abs(overlap).max(axis=0))
        }
        self._fall, self._resolutions = _FIRST_FALL, set[float]()
        self._rows = start if isinstance(start, EveryRow) else None
        self._takes_rows = self._rows is not None
        if isinstance(start, SparseGrid):
            self._base, self._sizes = set(start.orbits), {}
            self._linear &= self._base == self._first_level
            self._folded &= start.folded
        if self._rows is None and (rows := law.rows(_MOST_ROWS[axes])):
            self._rows = EveryRow(*rows)
        self._is_matrix = isinstance(law, MatrixRows)
        self._is_capped, self._error = False, np.inf
        self._kept: Nodes | None = None

    def keep(self, nodes: Nodes) -> None:
        """Give every run the `nodes` of another problem, or their counterparts under this law."""
        if not isinstance(nodes, SparseGrid):
            self._kept = self._rows
        elif (nodes.law_integrals, nodes.folded) == (self._integrals, self._folded):
            self._kept = nodes
        else:
            self._kept = SparseGrid(nodes.orbits, self._integrals, self._folded)

    def nodes(self, resolution: float) -> Nodes:
        if self._kept:
            return self._kept
        if self._is_capped and len(self._resolutions) > 1 and resolution > max(self._resolutions):
            raise OverBudget(f"the prior would need over {self._most:,} nodes in u")
        if not self._takes_rows:
            orbits = self._base if self._linear else self._grown(resolution)
            rows = len(self._rows.atoms) if self._rows else np.inf
            if self._count(orbits) < 0.7 * rows and not (self._rows and self._is_capped):
                return SparseGrid(orbits, self._integrals, self._folded)
        assert self._rows is not None
        self._takes_rows, self._is_capped = True, False
        return self._rows

    def fewest_nodes(self) -> SparseGrid:
        """Return the grid of level 1, which is exact at the start."""
        return SparseGrid(self._first_level, self._integrals, self._folded)

    def has_room(self, nodes: Nodes) -> bool:
        """Return whether the grids are costly, and their error is small beside the nodes'."""
        is_refined = isinstance(nodes, SparseGrid) and len(nodes.orbits) > len(self._first_level)
        return is_refined and self._axes > 1

    def fineness(self, nodes: Nodes, resolution: float) -> Floats:
        """Return the resolution of each atom's cells, over the run's.

        The cost Σ r^axes is least, for the error Σ w r^−ORDER, with r ∝ w^(1/(ORDER + axes)).
        """
        importance = importance_of(nodes)
        if not self.has_room(nodes):
            return np.ones(len(importance))
        best = (importance / min(importance.max(), _HEAVY)) ** (1 / (ORDER + self._axes))
        return np.asarray(best.clip(max(_LEAST_FINENESS, _LEAST_RESOLUTION / resolution)))

    def review(self, grid: SparseGrid, sizes: Floats, resolution: float) -> float:
        """Learn the orbits' `sizes` from a run. Return its error: ∞ if it must be made again."""
        if self._linear:
            return 0.0
        sizes = self._above_noise(grid, sizes, resolution)
        has_new_orbits = not self._sizes.keys() >= {*grid.orbits}
        self._sizes.update(zip(grid.orbits, sizes.tolist(), strict=True))
        self._fall = _FALL
        error = sum(cost for _, cost in self._candidates(self._sizes_of(grid.orbits)).values())
        is_short = error > max(_TOLERATED * self._target(resolution), self._tol)
        if is_short and has_new_orbits and not self._is_capped:
            return np.inf
        self._resolutions.add(resolution)
        self._base, self._error = set(grid.orbits), error
        return min(error, _LARGEST_SIZE)

    def left_out(self, grid: SparseGrid, sizes: Floats, resolution: float) -> float:
        """Return the cost of the orbits that `grid` lacks, by these `sizes` of its own."""
        sizes = self._above_noise(grid, sizes, resolution)
        taken = dict(zip(grid.orbits, sizes.tolist(), strict=True))
        return 0.0 if self._linear else sum(cost for _, cost in self._candidates(taken).values())

    def _above_noise(self, grid: SparseGrid, sizes: Floats, resolution: float) -> Floats:
        noise, of_nodes = np.zeros(len(sizes)), self.fineness(grid, resolution)[grid.atom]
        np.maximum.at(noise, grid.orbit, _NOISE * (resolution * of_nodes) ** -ORDER)
        return np.asarray(np.maximum(sizes - noise, sizes / 8).clip(max=_LARGEST_SIZE))

    def _target(self, resolution: float) -> float:
        """Return the cost to leave out: like the grids' error, but falling slowly below `tol`."""
        if self._aim is not None:
            return self._aim
        target = _TARGET * resolution**-ORDER  # it must go on falling, to show in a distance
        return max(target, (target * self._tol) ** 0.5)

    def _sizes_of(self, orbits: set[Node] | list[Node]) -> dict[Node, float]:
        return {orbit: self._sizes.get(orbit, 0.0) for orbit in orbits}

    def _count(self, orbits: set[Node] | dict[Node, float]) -> int:
        return 1 + sum(2 ** (len(orbit) - self._folded) for orbit in orbits if orbit)

    def _grown(self, resolution: float) -> set[Node]:
        """Return the orbits, after taking the costliest candidates until the rest cost little."""
        taken, target, most = self._sizes_of(self._base), self._target(resolution), self._most
        if self._aim is None and resolution > max(self._resolutions, default=np.inf):
            target = min(target, self._error / _LEAST_GAIN)
        if self._fall == _FIRST_FALL:
            most = min(most, _FIRST_ATOMS * (len(self._first_level) - 1) ** 1.5)
        count, self._is_capped = self._count(taken), False
        while True:
            candidates = self._candidates(taken)
            ranked = sorted(candidates.items(), key=lambda item: (-item[1][1], item[0]))
            left = sum(cost for _, cost in candidates.values())
            if left <= target:
                return set(taken)
            for orbit, (size, cost) in ranked:
                new = {older for older in _ancestry(orbit) if older not in taken}
                if (count := count + self._count(new) - 1) > most:
                    self._is_capped = most == self._most
                    return set(taken)
                taken |= {older: self._sizes.get(older, size) for older in new}
                left -= cost * (1 - 1 / self._fall)
                if left <= target or cost < ranked[0][1][1] / 8:
                    break

    def _candidates(self, taken: dict[Node, float]) -> dict[Node, tuple[float, float]]:
        """Return the size and the cost of each orbit that may follow the `taken` ones."""
        by_axis: dict[Node, dict[int, float]] = {}
        for orbit, size in taken.items():
            for axis, child, fall in self._children(orbit):
                if child not in taken:
                    sizes = by_axis.setdefault(child, {})
                    sizes[axis] = max(sizes.get(axis, 0.0), size / fall)
        sizes_of = {
            child: max(self._sizes.get(child, predicted), predicted / _FALL)
            for child, sizes in by_axis.items()
            if (predicted := self._predicted(child, sizes))
        }
        masses = self._integrals([node for orbit in sizes_of for node in with_signs(orbit)])[:, 1]
        orbit_of = np.repeat(np.arange(len(sizes_of)), [2 ** len(orbit) for orbit in sizes_of])
        pairs = zip(sizes_of.items(), np.bincount(orbit_of, masses), strict=True)
        return {orbit: (size, size * mass) for (orbit, size), mass in pairs if mass > 1e-12}

    def _predicted(self, orbit: Node, by_axis: dict[int, float]) -> float:
        """Return the least size that an orbit's predecessors foretell, if each axis has one."""
        size = min(by_axis.values()) if len(by_axis) == len(orbit) else 0.0
        if self._is_matrix and len(orbit) == 2:
            # Even where x ignores an entry, Q needs its chance correlation with x's correction.
            across = [by_axis.get(axis, 0.0) for axis, place in orbit if place == FIRST]
            size = max(size, _CORRELATION * max(across, default=0.0))
        return size

    def _children(self, orbit: Node) -> Iterator[tuple[int, Node, float]]:
        """Yield the orbits one level on: each one's axis, itself, and the expected fall in size."""
        for axis in self._integrals.partners([axis for axis, _ in orbit]):
            yield axis, tuple(sorted([*orbit, (axis, FIRST)])), 1.0
        for i, (axis, place) in enumerate(orbit):
            for steps in (-3, -1, 1, 3) if stride(place) > 1 else ():
                if 0 < (child := place + steps * stride(place) // 2) < END:
                    fall = self._fall * (_SECOND_NEIGHBOUR if abs(steps) > 1 else 1)
                    yield axis, (*orbit[:i], (axis, child), *orbit[i + 1 :]), fall


def _ancestry(orbit: Node) -> set[Node]:
    """Return the orbit, and all that it takes to reach it from the origin."""
    found: set[Node] = {()}
    for axis, place in orbit:
        places = [place]
        while (step := stride(places[-1])) < FIRST:
            places.append(places[-1] + (-step if places[-1] & 2 * step else step))
        found |= {(*older, (axis, place)) for older in found for place in places}
    return found
