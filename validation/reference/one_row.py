"""Regression and logistic regression under L1, plain or cumulative, by finite differences.

    python -m validation.reference.one_row FILE.toml...

writes each problem's solution beside its file. The grid is even and fixed, and the steps are by the
implicit midpoint rule, so two resolutions are extrapolated. Under the cumulative penalty the
density is that of z, and the threshold cuts through the cells.
"""

import sys
import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss
from scipy.linalg import solve_banded
from scipy.special import expit, ndtr

from validation.reference.schedules import knots, value_at
from validation.reference.solution import STORED, Array, atoms_and_weights

Keys = dict[str, Any]

PROBLEMS = [
    STORED / folder / f"{name}.toml"
    for folder in ("supervised", "cumulative")
    for name in ("lasso", "logistic-l1")
]

_NODES, _WEIGHTS = hermegauss(96)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_FIRST_INSTANT = 1e-4  # in units of 1/τ, up to which the law from X = 0 is taken to be normal


class RowSolution(NamedTuple):
    """The variables of `solve`, along time. The `marginal` is the probability of each bin."""

    Q: Array
    second_moment: Array
    R: Array
    zero_mass: Array
    marginal: Array

    @classmethod
    def stored(cls, problem_file: Path) -> "RowSolution":
        with np.load(problem_file.with_suffix(".npz")) as file:
            return cls(*(file[name] for name in cls._fields))

    @classmethod
    def of(cls, result: xr.Dataset) -> "RowSolution":
        masses = result.marginal.values * np.diff(result.edge)
        zeros = result.zero_mass.values if "zero_mass" in result else 0 * masses[..., 0]
        return cls(result.Q.values, result.second_moment.values, result.R.values, zeros, masses)

    def gaps(self, other: "RowSolution", weights: Array) -> Array:
        """Return the largest gap in a moment and the weighted L1 distance, (2, time)."""
        Q, S, R, zeros, masses = (abs(a - b) for a, b in zip(self, other, strict=True))
        return np.array(
            [np.max([Q, S, R], axis=0).ravel(), (zeros + masses.sum(-1))[:, 0] @ weights]
        )

    def merged(self, shares: Array) -> "RowSolution":
        """Return the solution for classes, each of which has these `shares` (class, atom)."""
        return self._replace(zero_mass=self.zero_mass @ shares.T, marginal=shares @ self.marginal)


def row_error(problem_file: Path, result: xr.Dataset) -> Array:
    """Return the distance (time,) that `tol` bounds, from the solution of one of the `PROBLEMS`."""
    gaps = RowSolution.of(result).gaps(RowSolution.stored(problem_file), result.weight.values)
    return gaps.max(axis=0)


def _update_moments(rule: Keys, Q: float, S: float) -> list[float]:
    """Return E[∂g/∂v], E[g c] and E[g²]."""
    if rule["kind"] == "regression":
        return [-1.0, 1 - Q, 1 - 2 * Q + S + rule.get("noise", 0) ** 2]
    c = _NODES[:, None]
    teacher = expit(rule.get("gain", 1) * c)
    student = expit(Q * c + max(S - Q * Q, 0) ** 0.5 * _NODES)
    square = teacher - 2 * teacher * student + student**2
    terms = -student * (1 - student), (teacher - student) * c, square
    return [_WEIGHTS @ term @ _WEIGHTS for term in terms]


class _EvenGrid:
    """One run, whose state is the masses (atom, cell) and the threshold."""

    def __init__(self, keys: Keys, u: Array, weights: Array, reach: float, h: float) -> None:
        self._keys, self._u, self._weights, self._h = keys, u, weights, h
        self._faces = h * np.arange(-round(reach / h), round(reach / h) + 1)
        self._is_cumulative = keys["regularizer"].get("cumulative", False)

    def _rates(self, time: float) -> list[float]:
        entries = self._keys["tau"], self._keys["regularizer"]["strength"]
        return [value_at(entry, time, 1)[0] for entry in entries]

    def _x(self, threshold: float) -> Array:
        return np.sign(self._faces) * np.maximum(abs(self._faces) - threshold, 0)

    def _moments(self, masses: Array, threshold: float) -> list[float]:
        """Return Q, E[x²] and E|x|, with the density even on each cell."""
        x = self._x(threshold)
        means = np.diff([x * x / 2, x**3 / 3, x * abs(x) / 2]) / self._h
        return [self._weights * self._u @ masses @ means[0], *means[1:] @ (self._weights @ masses)]

    def start(self) -> tuple[float, Array, float]:
        """Return the first time, the masses and the threshold."""
        if initial := self._keys.get("initial"):
            time, threshold, Q = 0.0, 0.0, initial["overlap"][0][0]
            variance = initial.get("second_moment", [[1]])[0][0] - Q**2
        else:
            (tau, strength), (_, gc, gg) = self._rates(0), _update_moments(self._keys["rule"], 0, 0)
            time, threshold = _FIRST_INSTANT / tau, self._is_cumulative * _FIRST_INSTANT * strength
            Q, variance = _FIRST_INSTANT * gc, _FIRST_INSTANT * tau * gg
        scores = (self._faces - Q * self._u[:, None]) / variance**0.5
        return time, np.diff(ndtr(scores)), threshold

    def _bands(self, time: float, masses: Array, threshold: float) -> Array:
        """Return the three bands of the masses' rate, with the atoms laid end to end."""
        (Q, S, _), (tau, strength), h = self._moments(masses, threshold), self._rates(time), self._h
        J, gc, gg = _update_moments(self._keys["rule"], Q, S)
        pull = 0 if self._is_cumulative else strength * np.sign(self._faces)
        drift = tau * (J * self._x(threshold) + (gc - J * Q) * self._u[:, None] - pull)[:, 1:-1]
        # The flux through a face is `left` times the mass below it, plus `right` times that above.
        left, right = (drift / (2 * h) + side * tau**2 * gg / (2 * h**2) for side in (1, -1))
        bands = np.zeros((3, *masses.shape))
        bands[0, :, 1:], bands[2, :, :-1] = -right, left
        bands[1, :, :-1] -= left
        bands[1, :, 1:] += right
        return bands.reshape(3, -1)

    def step(self, time: float, dt: float, masses: Array, threshold: float) -> tuple[Array, float]:
        half, middle = masses, threshold
        for _ in range(2):
            matrix = np.array([[0], [1], [0]]) - dt / 2 * self._bands(time + dt / 2, half, middle)
            half = solve_banded((1, 1), matrix, masses.ravel()).reshape(masses.shape)
            middle = threshold + self._is_cumulative * dt / 2 * np.prod(self._rates(time + dt / 2))
        return 2 * half - masses, 2 * middle - threshold

    def output(self, time: float, masses: Array, threshold: float, edges: Array) -> tuple[Any, ...]:
        def below(z: Array) -> Array:
            sums = np.pad(masses.cumsum(axis=1), ((0, 0), (1, 0)))
            return np.array([np.interp(z, self._faces, row) for row in sums])

        zeros, is_above = np.diff(below(np.array([-threshold, threshold]))), edges > 1e-12
        on_bins = np.diff(below(edges + np.where(is_above, 1, -1) * threshold) - zeros * is_above)
        Q, S, size = self._moments(masses, threshold)
        return [[Q]], [[S]], [[self._rates(time)[1] * size]], zeros.T, on_bins[None]


def _run(keys: Keys, grid: _EvenGrid, times: Array, edges: Array, steps: int) -> list[Array]:
    first, masses, threshold = grid.start()
    stops = first + (times[-1] - first) * np.linspace(0, 1, steps + 1)[:-1] ** 2
    stops, outputs = np.unique([*stops, *times, *np.clip(knots(keys), first, times[-1])]), []
    for time, later in pairwise(stops):
        masses, threshold = grid.step(time, later - time, masses, threshold)
        if later in times:
            outputs.append(grid.output(later, masses, threshold, edges))
    return [np.array(each) for each in zip(*outputs, strict=True)]


def solve_by_differences(
    keys: Keys,
    times: Array,
    edges: Array,
    rule: tuple[Array, Array] | None = None,
    *,
    h: float = 0.005,
    steps: int = 250,
    room: float = 4.0,
) -> tuple[RowSolution, Array]:
    """Return the solution, and the uncertainty of its moments and of its masses.

    `rule` has values of u and their weights, in place of the prior's atoms. `h` and `steps` are the
    coarsest of three runs', and the grid reaches by `room` beyond the `edges`.
    """
    u, weights = rule or atoms_and_weights(keys)
    runs = [
        _run(
            keys,
            _EvenGrid(keys, u.ravel(), weights, edges[-1] + room, h / r),
            times,
            edges,
            steps * r,
        )
        for r in (1, 2, 4)
    ]
    rough, fine = (
        RowSolution(*((4 * b - a) / 3 for a, b in zip(*pair, strict=True)))
        for pair in pairwise(runs)
    )
    return fine, fine.gaps(rough, weights).max(axis=1)


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        keys = tomllib.loads(path.read_text())
        times, output = np.array(keys["output"]["times"], float), keys["output"]
        edges = np.linspace(*output["limits"], output["bins"] + 1)
        solution, uncertainty = solve_by_differences(keys, times, edges)
        given = {"times": times, "edges": edges, "weights": atoms_and_weights(keys)[1]}
        np.savez_compressed(
            path.with_suffix(".npz"), uncertainty=uncertainty, **given, **solution._asdict()
        )
        print(f"{path}: moments to {uncertainty[0]:.1e}, masses to {uncertainty[1]:.1e}")


if __name__ == "__main__":
    main()
