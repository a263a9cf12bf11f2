"""The start x = mean + S z, as a closure keeps it."""

from functools import cache

import numpy as np

from meanfield_pde._support.arrays import Floats
from meanfield_pde.density.closure.law import Pair, ReducedLaw
from meanfield_pde.density.grid.blurred_start import BlurredStart
from meanfield_pde.density.grid.grading import Grading
from meanfield_pde.density.grid.mesh import Axis, Grid
from meanfield_pde.equations.protocol import Coefficients


class ReducedStart:
    def __init__(self, grading: Grading, blur: Floats) -> None:
        self._grading, self._blur, self._start = grading, blur, grading.equation.initial
        self._along = cache(self._blurred)

    def _blurred(self, *axes: int) -> BlurredStart:
        blur = self._blur[list(axes)] / self._grading.resolution
        return BlurredStart(self._start.along(axes), blur, self._grading.tail)

    def laws(self, coefficients: Coefficients) -> list[ReducedLaw]:
        """For each atom, on axes that suit its marginals. No pair has a grid yet."""
        (means, S, shape), grading, laws = self._start, self._grading, []
        covariance, features = S @ S.T, grading.features(coefficients)
        spread = np.tile(np.sqrt(covariance.diagonal()), (len(means), 1))
        cusps = grading.cusps(coefficients, means, spread)
        for atom, weight in enumerate(grading.importance):
            axes, lines = [], []
            for i, mean in enumerate(means[atom, :, None]):
                law, wanted = self._along(i), (weight, cusps[atom, i], features[i], self._blur[i])
                axis = Axis(mean + law.reach * np.linspace(-1, 1, 41))
                for _ in range(2):
                    masses = law.masses([axis.faces], mean)[None, :, None]
                    faces = grading.plan_axis(axis, masses, *wanted, afresh=True)
                    assert faces is not None
                    axis = Axis(faces, grading.equation.phi)
                own = np.zeros((len(S), len(axis.faces) - 1))
                if shape != "gaussian":
                    residuals = S - np.outer(covariance[i] / covariance[i, i], S[i])
                    own = law.partial_means(axis.faces, mean[0], residuals[:, self._entries(i)])
                own[i] = law.masses([axis.faces], mean)
                axes.append(axis)
                lines.append(own)
            laws.append(ReducedLaw.of(Grid(axes), lines, covariance, {}))
            grading.admit(len(means) * laws[0].cells)
        return laws

    def _entries(self, i: int) -> np.ndarray:
        return np.asarray(abs(self._start.spread[i]) > 1e-12)

    def pair_masses(self, atom: int, law: ReducedLaw, pair: Pair) -> Floats:
        faces = [law.grid.axes[i].faces for i in pair]
        return self._along(*pair).masses(faces, self._start.means[atom, list(pair)])
