"""The Gibbs density of a stored steady state, from the result alone."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from meanfield_pde._support.arrays import Floats, unbounded
from meanfield_pde.equilibrium.gibbs_kernels import gibbs_rule, workspace
from meanfield_pde.equilibrium.potential import Potential, potential
from meanfield_pde.errors import RunError
from meanfield_pde.storage.branches import StoredGibbs, stored_gibbs
from meanfield_pde.storage.fine_axis import Cells, fine_edges

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_TAIL, _EVEN_CELLS, _ROUNDS = 1e-14, 128, 4


class GibbsForm(NamedTuple):
    """P(x | u) ∝ exp(a x²/2 + b·u x − t Φ(x))."""

    a: float
    b: Floats  # (p,)
    t: float
    potential: Potential  # Φ, at unit strength
    kinks: tuple[float, ...]

    @classmethod
    def of(cls, stored: StoredGibbs) -> "GibbsForm":
        a, b, t, penalty = stored
        return cls(a, b, t, potential(penalty), penalty.kinks if penalty else ())


def gibbs_form(branch: xr.Dataset) -> GibbsForm | None:
    """Return the density of one branch of one estimate, or None if the result lacks it."""
    stored = stored_gibbs(branch)
    return GibbsForm.of(stored) if stored else None


class GibbsDensity:
    """The density of a form, given one row u."""

    def __init__(self, form: GibbsForm, u: Floats) -> None:
        self._form, self._field = form, float(form.b @ u)
        panels, rule = workspace(cuts := form.potential.cuts)
        count = gibbs_rule(form.a, self._field, form.t, *form.potential[:3], panels, rule)
        if not count:
            raise RunError(f"The steady density given u = {u.tolist()} cannot be integrated.")
        x, weights = rule[:2, rule[0, :count].argsort()]
        # Between the nodes of so fine a rule, a short one is exact.
        self._panels = np.union1d(x, cuts[(x[0] < cuts) & (cuts < x[-1])])
        self._mode, below = x[weights.argmax()], np.cumsum(weights) / weights.sum()
        self._ends = x[
            (below.searchsorted([_TAIL, 1 - _TAIL]) + np.array([-1, 1])).clip(0, count - 1)
        ]

    def masses(self, edges: Floats) -> Floats:
        """Return the probability between each two of the increasing `edges`."""
        (a, _, t, Phi, _), mode = self._form, self._mode
        panels = np.union1d(self._panels, edges.clip(self._panels[0], self._panels[-1]))
        radii = np.diff(panels)[:, None] / 2
        x = (panels[:-1, None] + radii * (1 + _NODES)).ravel()
        exponent = (x - mode) * (a / 2 * (x + mode) + self._field) - t * Phi(x)
        weights = (radii * _WEIGHTS).ravel() * np.exp(exponent - exponent.max())
        masses = np.bincount(edges.searchsorted(x), weights, len(edges) + 1)
        return np.asarray(masses[1:-1] / weights.sum())

    def distance(self, other: "GibbsDensity") -> float:
        """Return the L1 distance between the two densities."""
        edges = unbounded(self._panels)
        return float(abs(self.masses(edges) - other.masses(edges)).sum())

    def even_faces(self) -> Floats:
        """Return cells that hold the mass, as many and even between each two kinks."""
        low, high = self._ends
        breaks = np.array([low, *(x for x in self._form.kinks if low < x < high), high])
        return np.append(np.linspace(breaks[:-1], breaks[1:], _EVEN_CELLS, False).T, high)

    def cells(self) -> Cells:
        """Return the density on cells that resolve its peaks."""
        faces = self.even_faces()
        for _ in range(_ROUNDS):
            kinks = np.flatnonzero(np.isin(faces[1:-1], self._form.kinks)) + 1
            cells = Cells(faces, self.masses(faces)[None], kinks.tolist())
            finer = fine_edges([cells])
            if np.bincount(faces.searchsorted(finer)).max() <= 8:
                break
            faces = finer
        return cells
