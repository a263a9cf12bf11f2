"""A rule's expectations to a given accuracy, by the least cubature rule that attains it.

    J = E[g zᵀ] L⁻¹        Ψᵀ = E[g cᵀ] − J Q        C = E[g gᵀ]

J comes from Stein's lemma, so g needs no derivative. A cubature rule is checked against finer ones
along each of its axes, and then serves all the moments nearby. So the expectations are smooth in
the moments, but for jumps of the size of their error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde._support.interrupts import poll
from meanfield_pde.algorithms.cubature.family import Family, Frame, Levels, raised
from meanfield_pde.algorithms.cubature.lines import LineRules
from meanfield_pde.algorithms.cubature.sobol import Coordinates, SobolRules
from meanfield_pde.algorithms.cubature.switches import Switches
from meanfield_pde.algorithms.cubature.tensor import TensorRules
from meanfield_pde.model.sources import Source

Integrand = Callable[[Floats], Floats]  # from the rows v, c and ε to a row for each component

MOST_POINTS = 2**18
_AIM, _POINTS = 3e-4, 2**11  # at resolution 1, where the grids' error is 70 times as large
_NEARBY = 0.1  # in the `_features` of the moments
_SMALL = 0.01  # a variance below which v is taken to see nothing new of g
_LEAST_VARIANCE = 1e-13  # of z, relative to S; Stein's lemma divides by its root
_NO_UPDATE = 1e-5  # a size of g below which its errors count as absolute
_USUAL = 0.9  # the share of the calls whose error `error` bounds; a few are at wild moments


class Effort(NamedTuple):
    aim: float = 1e-10  # for the errors, relative to the root mean square of g
    most_points: float = 2**16
    seed: int = 0

    @classmethod
    def at(cls, resolution: float) -> "Effort":
        """Return an effort that grows with the grids', so that two runs never share an error."""
        points = min(_POINTS * resolution**4, MOST_POINTS)
        return cls(_AIM * resolution**-6, points, round(1000 * resolution))


@dataclass
class _Choice:
    """A cubature rule, and its error at the moments where it was checked."""

    features: Floats
    family: Family
    levels: Levels
    error: float
    calls: int = 0


class Cubature:
    def __init__(
        self,
        g: Integrand,
        sources: Sequence[Source],
        reads_noise: bool,
        switches: Switches | None = None,
        effort: Effort = Effort(),  # noqa: B008 (it is immutable)
    ) -> None:
        self._g, self._sample, self.switches = g, (sources, reads_noise), switches
        self.effort, self.points = effort, 0  # the latter of the last call
        self._families: list[Family] = []
        self._choices: list[_Choice] = []
        self._last: _Choice | None = None
        self._by_resolution: dict[float, Cubature] = {}

    def at_resolution(self, resolution: float) -> "Cubature":
        if resolution not in self._by_resolution:
            cubature = Cubature(self._g, *self._sample, self.switches, Effort.at(resolution))
            self._by_resolution[resolution] = cubature
        return self._by_resolution[resolution]

    @property
    def error(self) -> float:
        """The relative error of nearly all the calls so far."""
        errors, calls = [each.error for each in self._choices], [c.calls for c in self._choices]
        if not any(calls):
            return 0.0
        return float(np.quantile(errors, _USUAL, weights=calls, method="inverted_cdf"))

    def error_left(self, resolution: float) -> float:
        """Return the error of the run below this resolution, if that had all the points allowed."""
        coarser = [each for r, each in sorted(self._by_resolution.items()) if r < resolution]
        is_spent = coarser and coarser[-1].effort.most_points == MOST_POINTS
        return coarser[-1].error if is_spent else 0.0

    def expectations(self, Q: Floats, S: Floats) -> tuple[Floats, Floats, Floats]:
        """Return J, Ψᵀ and C."""
        k, p = Q.shape
        sums, inverse_root = self._sums_at(Q, S)
        J = sums[:, :k] @ inverse_root
        return J, sums[:, k : k + p] - J @ Q, sums[:, k + p : -1].copy()

    def means(self, Q: Floats, S: Floats) -> Floats:
        """Return E[g] (…, component), for stacks of moments."""
        mean = np.vectorize(lambda *at: self._sums_at(*at)[0][:, -1], signature="(k,p),(k,k)->(m)")
        return np.asarray(mean(Q, S))

    def _sums_at(self, Q: Floats, S: Floats) -> tuple[Floats, Floats]:
        """Return the `_sums`, and L⁻¹. They are NaN at the moments of a step that blew up."""
        if not np.isfinite(covariance := S - Q @ Q.T).all():
            rows = len(self._g(np.zeros((sum(Q.shape) + 1, 1))))
            return np.full((rows, sum(Q.shape) + rows + 1), np.nan), covariance
        variances, axes = np.linalg.eigh(covariance)
        roots = np.sqrt(np.maximum(variances, _LEAST_VARIANCE * (1 + abs(S).max())))
        frame = Frame(Q, (axes * roots) @ axes.T)
        choice = self._last = self._choice_for(frame)
        choice.calls += 1
        return self._sums(choice.family, choice.levels, frame), (axes / roots) @ axes.T

    def _sums(self, family: Family, levels: Levels, frame: Frame) -> Floats:
        """Return E[g zᵀ], E[g cᵀ], E[g gᵀ] and E[g], side by side."""
        samples, weights = family.rule(levels, frame)
        self.points = len(weights)
        with np.errstate(all="ignore"):  # it may overflow at the moments of a failing step
            g = self._g(frame.arguments(samples))
            weighted = g * weights
            return np.column_stack([weighted @ samples[:-1].T, weighted @ g.T, weighted.sum(1)])

    def _choice_for(self, frame: Frame) -> _Choice:
        features = _features(frame)
        if self._last and abs(self._last.features - features).max() < _NEARBY:
            return self._last
        distances = [abs(each.features - features).max() for each in self._choices]
        if nearby := [c for c, far in zip(self._choices, distances, strict=True) if far < _NEARBY]:
            return nearby[0]
        choice = None
        if self._choices:
            nearest = self._choices[int(np.argmin(distances))]
            choice = self._refined(nearest.family, nearest.levels, frame)
        # Where a family falls short for the first time, the other may do better.
        if choice is None or nearest.error <= self.effort.aim < choice.error:
            for family in self._families_for(len(frame.Q)):
                if choice is None or (choice.error > self.effort.aim and family != choice.family):
                    other = self._refined(family, family.lowest, frame)
                    choice = other if choice is None or other.error < choice.error else choice
        assert choice is not None
        self._choices.append(choice)
        return choice

    def _families_for(self, k: int) -> list[Family]:
        if not self._families:
            coordinates, effort = Coordinates(k, *self._sample), self.effort
            tensor = TensorRules(k, *self._sample)
            if self.switches:
                self._families = [LineRules(coordinates, self.switches, effort.seed)]
            else:
                self._families = [tensor] * (tensor.size(tensor.lowest) <= effort.most_points)
                self._families.append(SobolRules(k, coordinates, effort.seed))
        return self._families

    def _refined(self, family: Family, levels: Levels, frame: Frame) -> _Choice:
        """Raise the levels along the axes that miss the aim, worst first, while points are left."""
        aim, sums = self.effort.aim, partial(self._sums, family, frame=frame)
        while True:
            poll()
            here, before = sums(levels), levels
            gaps = np.array([_gap(here, sums(finer)) for finer in family.finer(levels)])
            for axis in np.argsort(-gaps).tolist():
                higher = raised(levels, axis, levels[axis] + 1)
                is_worth_it = gaps[axis] > max(aim, gaps.max() / 10)
                if is_worth_it and family.size(higher) <= self.effort.most_points:
                    levels = higher
            if levels == before:
                return _Choice(_features(frame), family, levels, float(gaps.max()))


def _features(frame: Frame) -> Floats:
    """Return numbers that change by about 1 where the law of v changes its size or shape."""
    Q, L = frame
    variances = (L * L).sum(axis=1) + _SMALL
    squares = variances + (Q * Q).sum(axis=1)
    shape = np.hstack([Q, L]) / np.sqrt(squares)[:, None]
    return np.concatenate([np.log(squares) / 2, np.log(variances) / 4, shape.ravel()])


def _gap(sums: Floats, finer: Floats) -> float:
    """Return the distance between two rules' sums, relative to the size of g. NaN counts as 0."""
    products = slice(-1 - len(sums), -1)
    size = np.sqrt(abs(finer[:, products]).max()) + _NO_UPDATE
    with np.errstate(all="ignore"):
        gaps = abs(sums - finer) / size
        gaps[:, products] /= size
    return float(np.nan_to_num(gaps, posinf=0).max())
