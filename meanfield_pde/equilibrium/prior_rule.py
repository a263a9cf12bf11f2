"""The atoms over which a Gibbs state is summed: the prior's own, or a rule for its law.

That rule is `projected` on the field h = b·u, with cuts at h = 0.3 rms(h) sinh(j · spacing) for
whole j. They widen with |h|, since the penalty bends x(h) most sharply at a small field.
"""

from functools import partial

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.equilibrium.projection import Atoms, projected
from meanfield_pde.model.priors import Prior

_GRADING = 0.3
_SCATTER_SPACING = 0.02  # with the scatter, each cut has one atom in place of three


class PriorRule:
    """Under an odd φ, u stands for −u too."""

    def __init__(self, prior: Prior, spacing: float, is_odd: bool) -> None:
        self.spacing, self._is_odd = spacing, is_odd
        self._terms = prior.law.terms(round(12 / spacing)) if prior.law else None
        # Fresh copies have one layout and are writable, so that the kernel compiles once.
        self._own = Atoms(np.array(prior.atoms, order="C"), prior.weights.copy())
        self._last: dict[bool, tuple[Floats, Atoms]] = {}

    def __call__(self, b: Floats, *, scatter: bool = False) -> Atoms:
        """They depend on the direction of b alone, and a search mostly keeps to one ray."""
        if self._terms is None:
            return self._own
        ray = (b / (abs(b).max() or 1)).round(15)
        if scatter not in self._last or (self._last[scatter][0] != ray).any():
            spacing = min(self.spacing, _SCATTER_SPACING) if scatter else self.spacing
            cuts_for, folded = partial(_graded_cuts, spacing), self._is_odd and not scatter
            atoms = projected(self._terms, ray, cuts_for, scatter=scatter, folded=folded)
            self._last[scatter] = ray, atoms._replace(u=np.ascontiguousarray(atoms.u))
        return self._last[scatter][1]


def _graded_cuts(spacing: float, fields: Floats, weights: Floats) -> Floats:
    unit = _GRADING * float(np.average(fields**2, weights=weights)) ** 0.5 or 1.0
    count = int(np.arcsinh(abs(fields).max() / unit) / spacing) + 1
    return np.asarray(unit * np.sinh(spacing * np.arange(-count, count + 1)))
