"""A run's joint law on the output bins. It is the bulk of a result, and so is held only once."""

from copy import copy
from functools import reduce

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers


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

    def put(self, row: int, masses: Floats) -> None:
        np.divide(masses[self._inner], self._volumes, out=self.density[row])
        self.beyond[row], axes = masses[:, self._rim], tuple(range(1, masses.ndim))
        self.marginal[row] = [masses.sum(axes[:i] + axes[i + 1 :]) for i in range(len(axes))]

    def at(self, rows: Integers) -> "JointRecord":
        part = copy(self)
        part.density, part.beyond = self.density[rows], self.beyond[rows]
        part.marginal = self.marginal[rows]
        return part

    def gaps(self, row: int, other: "JointRecord", its_row: int) -> Floats:
        """Return for each atom Σ |mass − the other's mass| over all bins."""
        inside = abs(self.density[row] - other.density[its_row]) * self._volumes
        outside = abs(self.beyond[row] - other.beyond[its_row])
        return np.asarray(inside.reshape(len(inside), -1).sum(1) + outside.sum(1))
