"""The form of equation that the density methods solve.

Each atom u_a, of weight w_a, has a probability density P_a(x, t) on ℝᵏ, and

    ∂P_a/∂t = −∇·[(A x + B u_a − c ∘ φ(x)) P_a] + Σ_ij D_ij ∂_i ∂_j P_a

φ acts entry by entry, and c holds its weight along each axis. A, B, D and c may depend on the time
and on the moments of all the densities together, which is what makes the equation nonlinear.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from meanfield_pde._support.arrays import Floats, largest
from meanfield_pde._support.features import Features, narrow_features
from meanfield_pde._support.parity import is_odd

NO_ENTRY = 1e-12  # of a start's spread, where it is only rounding
LEAST_WIDTH = 1e-6  # that a density is given, where the true one is a point
LEAST_GRID_WIDTH = 3e-5  # the same on a grid, where the rounding of S − Q² must not show in a step
LEAST_BLUR = 2e-4  # the same where a class of rows mixes many such points


class Moments(NamedTuple):
    """Expectations over x and the atoms."""

    Q: Floats  # (k, p): E[x uᵀ]
    R: Floats  # (k, k): E[x φ(x)ᵀ]
    second: Floats  # (k, k): E[x xᵀ]


class Coefficients(NamedTuple):
    A: Floats  # (k, k)
    B: Floats  # (k, p)
    D: Floats  # (k, k)
    penalty_weight: Floats  # (k,): c

    @property
    def stiffness(self) -> Floats:
        """The slope c/D of log P for a unit of φ, along each axis; 0 without diffusion."""
        D = self.D.diagonal()
        return np.divide(self.penalty_weight, D, np.zeros(len(D)), where=D > 0)


@dataclass(frozen=True)
class PenaltyGradient:
    """φ, at unit strength."""

    function: Callable[[Floats], Floats]
    kinks: Sequence[float] = ()  # the increasing x at which φ or its slope jumps
    is_cumulative: bool = False  # whether its argument is the coordinate w of `cumulative`

    def __call__(self, x: Floats) -> Floats:
        return self.function(x)

    @cached_property
    def features(self) -> Features:
        return narrow_features(self.function, self.kinks)

    @cached_property
    def is_odd(self) -> bool:
        return is_odd(self.function, np.append(self.kinks, self.features.places))


class InitialLaw(NamedTuple):
    """Given the atom a, x = means[a] + spread z, where z has independent entries of `shape`."""

    means: Floats  # (atom, k)
    spread: Floats  # (k, entry of z), of rank k
    shape: str = "gaussian"  # or "uniform" or "laplace", each with variance 1

    def widened(self, width: float) -> "InitialLaw":
        """Return the law, with at least this `width` in every direction."""
        if np.linalg.norm(self.spread, -2) >= width:
            return self
        variances, directions = np.linalg.eigh(self.spread @ self.spread.T)
        spread = directions * np.sqrt(np.maximum(variances, width**2)) @ directions.T
        return self._replace(spread=spread)

    def along(self, axes: Sequence[int]) -> "InitialLaw":
        """Return the law of these coordinates alone, with as few entries of z as will do."""
        rows = self.spread[list(axes)]
        if self.shape == "gaussian":
            rows = np.asarray(np.linalg.cholesky(rows @ rows.T), float)
        return InitialLaw(
            self.means[:, list(axes)], rows[:, abs(rows).max(0) > NO_ENTRY], self.shape
        )


class Equation(Protocol):
    """Lengths are such that x is of order 1, or of the order that `squared_length` gives."""

    atoms: Floats  # (atom, p)
    weights: Floats  # (atom,), with sum 1; those of a quadrature rule may be negative
    initial: InitialLaw
    initial_overlap: Floats  # (k, p): Q at the start, exactly
    is_free: bool  # whether E[x xᵀ] may move, or is held at I
    keeps_zero_overlap: bool  # whether B is 0 at Q = 0, so that an overlap may fade away
    phi: PenaltyGradient | None
    # The increasing times at which a coefficient or its slope jumps. No step crosses one, and at
    # such a time `coefficients` gives the values that hold from then on.
    breakpoints: Sequence[float]
    time_scale: float  # of the fastest change to expect; it sets the first step

    @property
    def work(self) -> float:
        """The cost of the last call of `coefficients` in cell updates, or 0 if that is small."""

    def coefficients(self, time: float, moments: Moments) -> Coefficients: ...

    def threshold(self, time: float) -> float:
        """Return θ, if φ is cumulative."""

    def constant_since(self, time: float) -> float:
        """Return from when until `time` the coefficients depend on the moments alone."""

    def observed(self, time: float, moments: Moments) -> Moments:
        """Return the moments as a result reports them, and as a tolerance bounds them."""

    def invariant_error(self, moments: Moments) -> float:
        """Return the error of what the exact solution conserves. At 1, a run has blown up."""


def squared_length(equation: Equation, moments: Moments) -> float:
    """Return the unit of x² in which errors are measured: E[x²], where that is free and above 1."""
    return max(1.0, largest(moments.second)) if equation.is_free else 1.0


def moment_gaps(ours: Sequence[Floats], theirs: Sequence[Floats]) -> Floats:
    """Return the distance (time,) that `tol` bounds, between two series of Q and R.

    A free E[x xᵀ] comes third. The gaps are then relative, where the moments are large.
    """
    gaps = np.array([abs(a - b).max(axis=(1, 2)) for a, b in zip(ours, theirs, strict=True)])
    if len(gaps) == 3:
        _, R, square = (abs(each).max(axis=(1, 2), initial=1) for each in ours)
        gaps /= [square**0.5, np.maximum(square**0.5, R), square]
    return np.asarray(gaps.max(axis=0))
