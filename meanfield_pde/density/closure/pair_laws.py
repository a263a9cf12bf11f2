"""The joint laws of all pairs on output bins."""

from collections.abc import Mapping, Sequence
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
from meanfield_pde.density.method import PairLaws
from meanfield_pde.equations.protocol import InitialLaw

_START_ERROR = 1e-2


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
) -> PairLaws:
    """Every pair's masses add up to the two `marginals`."""
    margins, _ = marginals_on_bins(marginals, edges, weights)
    k, _, bins = margins.shape
    pairs = list(combinations(range(k), 2))
    masses, errors = (
        np.empty((len(pairs), len(atoms), bins, bins)),
        np.empty((len(pairs), len(atoms))),
    )
    for atom, (lines, binned) in enumerate(atoms):
        copulas = Copulas(lines)
        rho, missed = copulas.correlations, copulas.errors()
        largest = max((abs(rho[pair]) for pair in pairs if pair not in binned), default=0.0)
        series = hermite_masses(margins[:, atom], largest)
        for index, (i, j) in enumerate(pairs):
            out = masses[index, atom]
            if (i, j) in binned:
                out[...] = binned[i, j]
                errors[index, atom] = remove_undershoot(out)
                rake(out, [margins[i, atom], margins[j, atom]])
            else:  # the series' last term may leave −1e-11 in a bin
                np.maximum(joined(series[i], series[j], rho[i, j]), 0, out=out)
                errors[index, atom] = missed[i, j]
    return PairLaws(masses, float((errors @ weights).max()))


def pair_laws_at_start(
    start: InitialLaw, marginals: Marginals, weights: Floats, edges: Floats, tol: float
) -> PairLaws:
    margins, _ = marginals_on_bins(marginals, edges, weights)
    k, atoms, bins = margins.shape
    pairs, error = list(combinations(range(k), 2)), 0.0
    masses = np.empty((len(pairs), atoms, bins, bins))
    for out, pair in zip(masses, pairs, strict=True):
        out[...], own = start_on_bins(start.along(pair), weights, edges, tol)
        error = max(error, own + weights @ list(map(remove_undershoot, out)))
        for atom, plane in enumerate(out):
            rake(plane, list(margins[pair, atom]))
    return PairLaws(masses, float(error))
