"""A run's joint law on the output bins. It is the bulk of a result, and so is held only once."""

from collections.abc import Callable
from copy import copy
from functools import reduce

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.density.method import Binned

Mix = Callable[[], Floats]

_COMPARED = 5  # times, spread evenly, beside the first after the start


class JointRecord:
    """The joint law at each time. The first and last bin of `edges` hold all beyond the others.

    Attributes
    ----------
    density : (time, atom, bin, ...)
        On the inner bins, as a result has it.
    beyond : (time, atom, bin)
        The masses of all the others.
    marginal : (time, estimate, atom, bin)
        Masses, with the two outer bins.
    """

    def __init__(self, times: int, atoms: int, k: int, edges: Floats) -> None:
        self._inner = (slice(None), *[slice(1, -1)] * k)
        self._volumes = reduce(np.multiply.outer, [np.diff(edges[1:-1])] * k)
        self._rim = np.pad(np.zeros(self._volumes.shape, bool), 1, constant_values=True)
        self.density = np.zeros((times, atoms, *self._volumes.shape))
        self.beyond = np.zeros((times, atoms, self._rim.size - self._volumes.size))
        self.marginal = np.zeros((times, k, atoms, len(edges) - 1))

    def put(self, row: int, binned: Binned) -> None:
        self.put_masses(row, binned.masses)

    def put_masses(self, row: int, masses: Floats) -> None:
        np.divide(masses[self._inner], self._volumes, out=self.density[row])
        self.beyond[row], axes = masses[:, self._rim], tuple(range(1, masses.ndim))
        self.marginal[row] = [masses.sum(axes[:i] + axes[i + 1 :]) for i in range(len(axes))]

    def at(self, rows: Integers) -> "JointRecord":
        part = copy(self)
        part.density, part.beyond = self.density[rows], self.beyond[rows]
        part.marginal = self.marginal[rows]
        return part

    def whole(self) -> "JointRecord":
        return self

    def compared(self, times: int) -> Integers:
        """Return the rows at which to compare two runs."""
        return np.arange(times)

    def gaps(self, row: int, other: "AnyJointRecord", its_row: int) -> Floats:
        """Return for each atom Σ |mass − the other's mass| over all bins."""
        assert isinstance(other, JointRecord)
        inside = abs(self.density[row] - other.density[its_row]) * self._volumes
        outside = abs(self.beyond[row] - other.beyond[its_row])
        return np.asarray(inside.reshape(len(inside), -1).sum(1) + outside.sum(1))


class MixedJointRecord:
    """A joint law that is mixed from many points. That waits until it is wanted.

    Runs are compared at a few times, and only the best is mixed at all the others.
    """

    def __init__(self, times: int, atoms: int, k: int, edges: Floats) -> None:
        self._layout = atoms, k, edges
        self._rows: list[Mix] = []
        self._kept: dict[Mix, Floats] = {}  # from one comparison to their next use

    def put(self, row: int, binned: Binned) -> None:
        masses = binned.masses
        self._rows[row:] = [binned.mix or (lambda: masses)]

    def at(self, rows: Integers) -> "MixedJointRecord":
        part = copy(self)
        part._rows = [self._rows[row] for row in rows]  # noqa: SLF001
        return part

    def whole(self) -> JointRecord:
        record = JointRecord(len(self._rows), *self._layout)
        for row in range(len(self._rows)):
            record.put_masses(row, self.take(row))
        return record

    def compared(self, times: int) -> Integers:
        even = np.linspace(0, times - 1, _COMPARED).round().astype(np.int64)
        return np.union1d(even, [min(1, times - 1)])

    def gaps(self, row: int, other: "AnyJointRecord", its_row: int) -> Floats:
        assert isinstance(other, MixedJointRecord)
        self._kept[self._rows[row]] = ours = self.take(row)
        gaps = ours - other.take(its_row)
        return np.asarray(np.abs(gaps, out=gaps).reshape(len(gaps), -1).sum(axis=1))

    def take(self, row: int) -> Floats:
        """Return the masses at one time, and keep them no longer."""
        mix = self._rows[row]
        return self._kept.pop(mix) if mix in self._kept else mix()


AnyJointRecord = JointRecord | MixedJointRecord
