"""The joint laws of all pairs on output bins."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.closure.copula import Copulas, hermite_masses, joined
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.grid.binned_start import start_on_bins
from meanfield_pde.density.grid.marginals import Marginals, marginals_on_bins
from meanfield_pde.density.grid.positivity import remove_undershoot
from meanfield_pde.density.grid.raking import rake
from meanfield_pde.equations.protocol import InitialLaw


class Dependence(NamedTuple):
    """What an output keeps of one atom's pairs. It is far smaller than their laws on bins."""

    lines: ReducedLaw  # with no grids
    binned: Mapping[Pair, Floats]  # the masses of the pairs that had one

    @classmethod
    def of(cls, law: ReducedLaw, edges: Floats) -> "Dependence":
        binned = {pair: patch.on_bins(edges) for pair, patch in law.pairs.items()}
        return cls(law._replace(pairs={}), binned)


def pair_laws(
    atoms: Sequence[Dependence], marginals: Marginals, weights: Floats, edges: Floats
) -> Iterator[tuple[Floats, float]]:
    """As `PairLaws`. Every pair's masses add up to the two `marginals`."""
    margins, _ = marginals_on_bins(marginals, edges, weights)
    k, _, bins = margins.shape
    rho, missed, series = [], [], []
    for atom, (lines, binned) in enumerate(atoms):
        copulas = Copulas(lines)
        rho.append(np.triu(copulas.correlations))
        for pair in binned:
            rho[-1][pair] = 0
        missed.append(copulas.errors())
        series.append(hermite_masses(margins[:, atom], abs(rho[-1]).max()))
    masses, errors = np.empty((len(atoms), bins, bins)), np.empty(len(atoms))
    for i, j in combinations(range(k), 2):
        for atom, (out, (_, binned)) in enumerate(zip(masses, atoms, strict=True)):
            if (i, j) in binned:
                out[...] = binned[i, j]
                errors[atom] = remove_undershoot(out)
                rake(out, [margins[i, atom], margins[j, atom]])
            else:  # the series' last term may leave −1e-9 in a bin
                np.maximum(joined(series[atom][i], series[atom][j], rho[atom][i, j]), 0, out=out)
                errors[atom] = missed[atom][i, j]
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
