"""Solutions for priors with many rows, which need no nodes and no interpolation in u."""

from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.polynomial.legendre import leggauss
from scipy import stats

import meanfield_pde as mf
from meanfield_pde.model.entries import LEVELS
from validation.reference.gaussian import gaussian_masses, overlaps
from validation.reference.solution import STORED, Array

PRIORS = STORED / "priors"
LAWS = {
    "gaussian": stats.norm(),
    "laplace": stats.laplace(scale=0.5**0.5),
    "uniform": stats.uniform(-(3**0.5), 2 * 3**0.5),
    "exponential": stats.expon(-1),
}


class Classes(NamedTuple):
    """Masses that are weighted already, so that a sum over `class` pools them."""

    Q: Array
    R: Array
    marginal: Array  # (time, estimate, class, bin)
    joint: Array  # (time, class, bin, ...)

    @classmethod
    def of(cls, result: xr.Dataset, labels: Array | None = None) -> "Classes":
        """`labels` gives each atom's class; by default each is its own."""
        labels = np.arange(result.sizes["atom"]) if labels is None else labels
        widths, k = np.diff(result.edge), result.sizes["estimate"]
        members = (labels == np.arange(labels.max() + 1)[:, None]) * result.weight.values
        marginal = np.einsum("ca,tiab->ticb", members, result.marginal.values) * widths
        joint = np.einsum("ca,ta...->tc...", members, result.density.values)
        volumes = reduce(np.multiply.outer, [widths] * k)
        return cls(result.Q.values, result.R.values, marginal, joint * volumes)

    @classmethod
    def pooled(cls, result: xr.Dataset) -> "Classes":
        return cls.of(result, np.zeros(result.sizes["atom"], int))

    def errors(self, other: "Classes") -> tuple[Array, Array]:
        """At each time: that of the marginals, Q and R, and that of the joint density."""
        moments = [abs(gap).max(axis=(1, 2)) for gap in (self.Q - other.Q, self.R - other.R)]
        marginals = abs(self.marginal - other.marginal).sum(axis=(2, 3)).max(axis=1)
        joint = abs(self.joint - other.joint).reshape(len(self.Q), -1).sum(axis=1)
        return np.max([marginals, *moments], axis=0), joint


def exact_spike_and_slab(keys: dict[str, Any], times: Array, edges: Array) -> Classes:
    """Pooled, without a penalty: given which entries are non-zero, x is normal."""
    Q, marginal, joint = overlaps(keys, np.array(times, float)), [], []
    k, p = Q.shape[1:]
    rho = np.array(keys["prior"].get("sparsity", np.ones(p)))
    for q in Q:
        marginal.append(np.zeros((k, 1, len(edges) - 1)))
        joint.append(0.0)
        for on in map(np.array, product([0, 1], repeat=p)):
            chance = np.where(on, rho, 1 - rho).prod()
            covariance = np.eye(k) + (q * (on / rho - 1)) @ q.T
            deviations = np.sqrt(covariance.diagonal())[:, None, None]
            marginal[-1] += chance * np.diff(stats.norm.cdf(edges / deviations))
            joint[-1] += chance * gaussian_masses(np.zeros(k), covariance, [edges] * k, 12)[None]
    return Classes(Q, np.zeros((len(Q), k, k)), np.array(marginal), np.array(joint))


def as_atoms(problem: mf.Problem, spacing: float = 0.2) -> tuple[mf.Problem, Array]:
    """The problem with an atom for every row, and the class of each.

    A named law gets four Gauss–Legendre points on each panel of about this length.
    """
    prior = problem.prior
    if prior.matrix is not None:
        u, first, counts = np.unique(prior.matrix, True, False, True, axis=0)
        weights, labels = counts / counts.sum(), prior.labels[first]
    else:
        rules = [_box(prior.law.entries, box, spacing) for box in prior.law.boxes]
        u = np.vstack([points for points, _ in rules])
        weights = np.concatenate(
            [w * own for w, (_, own) in zip(prior.weights, rules, strict=True)]
        )
        labels = np.repeat(np.arange(len(rules)), [len(own) for _, own in rules])
    return problem.replace(prior={"atoms": u, "weights": weights}), labels


def _box(entries: Any, box: Any, spacing: float) -> tuple[Array, Array]:
    sides = []
    for entry, (low, high) in zip(entries, box, strict=True):
        if not high:
            sides.append((np.zeros(1), np.ones(1)))
            continue
        assert low >= 0, "a class that mixes zeros with other entries"
        law, scale = LAWS[entry.kind], entry.sparsity**-0.5
        ends = law.ppf(np.clip(np.array([low, high]) / LEVELS, 1e-9, 1 - 1e-9))
        cuts = np.linspace(*ends, int(np.ptp(ends) * scale / spacing) + 2)
        cuts = np.union1d(cuts, np.clip(0, *ends))
        cuts = cuts[
            (np.minimum(law.cdf(cuts), law.sf(cuts)) > 1e-6) | (np.arange(len(cuts)) % 8 == 0)
        ]
        cuts = np.union1d(cuts, ends)
        nodes, weights = leggauss(4)
        radii = np.diff(cuts)[:, None] / 2
        z = (cuts[:-1, None] + radii * (1 + nodes)).ravel()
        mass = (radii * weights).ravel() * law.pdf(z)
        sides.append((scale * z, mass / mass.sum()))
    points = np.stack(np.meshgrid(*(z for z, _ in sides), indexing="ij"), -1)
    return points.reshape(-1, len(sides)), reduce(np.multiply.outer, (w for _, w in sides)).ravel()
