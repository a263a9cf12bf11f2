"""The joint laws of all pairs on output bins."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.algorithms.equation import InitialLaw
from meanfield_pde.density.closure.copula import Copulas, hermite_masses, joined
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.grid.binned_start import start_on_bins
from meanfield_pde.density.grid.marginals import Marginals, marginals_on_bins
from meanfield_pde.density.grid.positivity import remove_undershoot
from meanfield_pde.density.grid.raking import rake


class Dependence(NamedTuple):
    """What an output keeps of one atom's pairs. It is far smaller than their laws on bins."""

    correlations: Floats  # (i, j): those of the copulas, and 0 for a pair with a grid
    errors: Floats  # (i, j)
    binned: Mapping[Pair, Floats]  # the masses of the pairs with a grid

    @classmethod
    def of(cls, law: ReducedLaw, edges: Floats, on_grids: float) -> "Dependence":
        """`on_grids` is the error that a pair's law had when it got one."""
        copulas, has_copula = Copulas(law), law.has_no_grid()
        binned = {pair: patch.on_bins(edges) for pair, patch in law.pairs.items()}
        return cls(
            copulas.correlations * has_copula,
            np.where(has_copula, copulas.errors(), on_grids),
            binned,
        )


def pair_laws(
    atoms: Sequence[Dependence], marginals: Marginals, weights: Floats, edges: Floats
) -> Iterator[tuple[Floats, float]]:
    """As `PairLaws`. Every pair's masses add up to the two `marginals`."""
    margins, _ = marginals_on_bins(marginals, edges, weights)
    k, _, bins = margins.shape
    series = [
        hermite_masses(margins[:, a], abs(own.correlations).max()) for a, own in enumerate(atoms)
    ]
    masses, errors = np.empty((len(atoms), bins, bins)), np.empty(len(atoms))
    for i, j in combinations(range(k), 2):
        for atom, (out, (rho, missed, binned)) in enumerate(zip(masses, atoms, strict=True)):
            if (i, j) in binned:
                out[...] = binned[i, j]
                errors[atom] = missed[i, j] + remove_undershoot(out)
                rake(out, [margins[i, atom], margins[j, atom]])
            else:  # the series' last term may leave −1e-9 in a bin
                np.maximum(joined(series[atom][i], series[atom][j], rho[i, j]), 0, out=out)
                errors[atom] = missed[i, j]
        yield masses, float(weights @ errors)


def pair_laws_at_start(
    start: InitialLaw, marginals: Marginals, weights: Floats, edges: Floats, tol: float
) -> Iterator[tuple[Floats, float]]:
    margins, _ = marginals_on_bins(marginals, edges, weights)
    for pair in combinations(range(len(margins)), 2):
        masses, error = start_on_bins(start.along(pair), weights, edges, tol)
        error += float(weights @ list(map(remove_undershoot, masses)))
        for atom, plane in enumerate(masses):
            rake(plane, list(margins[pair, atom]))
        yield masses, error
