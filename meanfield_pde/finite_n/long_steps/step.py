"""One step of dX = b(X) dt + noise, with b = A X + B U − c φ(X), by Hermite and Simpson's rule:

    X* = orthogonalize(X + dt b(X + dt b₀/2 + ξ/2) + ξ)        b₀ = b(X),  b₁ = b(X*)
    X½ = (X + X*)/2 + dt (b₀ − b₁)/8
    X  ← orthogonalize(X + dt (b₀ + 4 b(X½) + b₁)/6 + ξ)

Only φ needs a pass over the coordinates, so it is evaluated at X and X* alone. The coordinates' law
is then of third order in dt without a penalty, and of second order in the penalty.

ξ is drawn at the overlaps that the drift alone would give halfway. They are known before the draw,
so they cannot bias it.
"""

from typing import NamedTuple

import numpy as np

from meanfield_pde._support.arrays import Floats, Integers
from meanfield_pde.finite_n.long_steps.field import Dynamics, Field
from meanfield_pde.finite_n.long_steps.noise import Halfway, Noise
from meanfield_pde.finite_n.long_steps.span import (
    ESTIMATES,
    PENALTY,
    PREDICTED_PENALTY,
    Span,
)


class SampleRange(NamedTuple):
    """Each run's step: its first sample, how many it has, and their time (run, 1, 1)."""

    first: Integers
    samples: Integers
    dt: Floats

    @classmethod
    def of(cls, first: Integers, samples: Integers, n: int) -> "SampleRange":
        return cls(first, samples, (samples / n)[:, None, None])

    @property
    def middle(self) -> Integers:
        return self.first + (self.samples - 1) // 2


class Stepped(NamedTuple):
    after: Field  # at the new X, for the next sample
    bend: Floats  # of Q: how far it lies halfway from the line between its ends
    slopes: Floats  # (run, k): |φ(X*) − φ(X)| / |X* − X|


def drifted(dynamics: Dynamics, span: Span, here: Field, interval: SampleRange) -> Halfway:
    X, phi = (span.space.weights[block] for block in (ESTIMATES, PENALTY))
    X = X + interval.dt / 2 * drift(here, X, phi)
    Q = X @ span.gram[..., : span.space.p]
    return Halfway(X, dynamics.field(Q, here.R, interval.middle))


def long_step(
    dynamics: Dynamics,
    span: Span,
    here: Field,
    halfway: Halfway,
    noise: Noise,
    interval: SampleRange,
) -> Stepped:
    """Move the span's X, whose field is `here`."""
    space, dt, end = span.space, interval.dt, interval.first + interval.samples
    X, phi, predicted_phi = (space.weights[b] for b in (ESTIMATES, PENALTY, PREDICTED_PENALTY))
    first, xi = drift(here, X, phi), noise.weights()
    predictor = X + xi + dt * drift(halfway.field, halfway.X + xi / 2, phi)
    predictor = span.orthogonalized(predictor)
    there = dynamics.field(*span.predict(predictor), end - 1)
    last = drift(there, predictor, predicted_phi)

    bend = dt / 8 * (first - last)
    Q_bend = bend @ span.gram[..., : space.p]
    middle = dynamics.field(
        (here.Q + there.Q) / 2 + Q_bend, (here.R + there.R) / 2, interval.middle
    )
    between = drift(middle, (X + predictor) / 2 + bend, (phi + predicted_phi) / 2)
    xi = noise.weights(2 * dt * (_effective_diffusion(here, middle, there, dt) - halfway.field.D))
    moved = X + dt / 6 * (first + 4 * between + last) + xi

    slopes = penalty_slopes(span, predicted_phi - phi, predictor - X)
    span.move_to(span.orthogonalized(moved))
    return Stepped(dynamics.field(*span.moments(), end), Q_bend, slopes)


def drift(field: Field, X: Floats, phi: Floats) -> Floats:
    """Return the weights of b, from those of X and φ(X)."""
    b = field.A @ X - field.c[..., None] * phi
    b[..., : field.B.shape[2]] += field.B
    return np.asarray(b)


def _effective_diffusion(here: Field, middle: Field, there: Field, dt: Floats) -> Floats:
    """The D at which noise that is spread evenly over the step leaves the true covariance.

    That is ∫ exp(A (dt − s)) 2 D(s) exp(Aᵀ (dt − s)) ds, matched to third order. It depends on the
    shared noise, so it may change only the coordinates' own.
    """
    Z = dt * middle.A
    skew = Z @ (middle.D @ Z.mT / 2 + here.D - there.D)
    return np.asarray((here.D + 4 * middle.D + there.D) / 6 + (skew + skew.mT) / 12)


def penalty_slopes(span: Span, rise: Floats, run: Floats) -> Floats:
    """Return |rise| / |run| for each estimate, from the weights of the changes in φ and in X."""
    if not span.space.problem.regularizer:
        return np.zeros(run.shape[:2])
    rise, run = (((gap @ span.gram) * gap).sum(2) for gap in (rise, run))
    return np.asarray(np.sqrt(np.maximum(rise, 0) / np.maximum(run, np.finfo(float).eps)))
