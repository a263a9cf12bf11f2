"""The discrete solution at one time."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from meanfield_pde._arrays import Floats
from meanfield_pde.fokker_planck.grid import Grid
from meanfield_pde.fokker_planck.moments import Moments, atom_moments
from meanfield_pde.model.priors import Prior

# Runs a function over the atoms, on threads or not.
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Patch(NamedTuple):
    """One atom's grid, and the probability of each of its cells."""

    grid: Grid
    masses: Floats


class State(NamedTuple):
    time: float
    patches: Sequence[Patch]
    moments: Moments

    @classmethod
    def of(cls, time: float, patches: Sequence[Patch], prior: Prior) -> "State":
        tables = [atom_moments(g.shape, g.integrals, masses.ravel()) for g, masses in patches]
        return cls(time, patches, Moments.pool(prior, tables))

    @property
    def cells(self) -> int:
        return sum(patch.masses.size for patch in self.patches)
